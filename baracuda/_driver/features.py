"""Refusing a feature that the driver, the bindings or the device lack, with what it needs."""

from collections.abc import Sequence

from baracuda._driver import device, status
from baracuda.errors import UnavailableError


def lacking(
    *,
    cuda: tuple[int, int] | None = None,
    names: Sequence[str] = (),
    ordinal: int = 0,
    capability: tuple[int, int] | None = None,
    attribute: str | None = None,
) -> str | None:
    """Return the first of these that is missing, as words that follow "needs", or None if all are there.

    ``cuda`` is the driver's least version, and ``names`` are what ``cuda.bindings.driver`` must define. Device
    ``ordinal`` must have at least that compute ``capability``, and a nonzero ``CU_DEVICE_ATTRIBUTE_<attribute>``.
    """
    bindings = status.driver()
    if cuda is not None and (supported := device.driver_version()) < cuda:
        return f"a driver for CUDA {_dotted(cuda)} or later, but this one is for {_dotted(supported)}; update it"
    absent = [name for name in names if not hasattr(bindings, name)]
    if attribute is not None and not hasattr(bindings.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}"):
        absent.append(f"CU_DEVICE_ATTRIBUTE_{attribute}")
    if absent:
        return f"a cuda-bindings that has {absent[0]}; run `pip install --upgrade cuda-bindings`"
    if capability is not None and (actual := device.capability(ordinal)) < capability:
        return f"compute capability {_dotted(capability)} or later, but cuda:{ordinal} has {_dotted(actual)}"
    if attribute is not None and not device.optional_attribute(ordinal, attribute):
        return f"a device with the attribute {attribute.lower()!r}, which cuda:{ordinal} lacks"
    return None


def require(
    feature: str,
    *,
    cuda: tuple[int, int] | None = None,
    names: Sequence[str] = (),
    ordinal: int = 0,
    capability: tuple[int, int] | None = None,
    attribute: str | None = None,
) -> None:
    """Raise ``UnavailableError("<feature> needs ...")`` if anything is ``lacking``."""
    if missing := lacking(cuda=cuda, names=names, ordinal=ordinal, capability=capability, attribute=attribute):
        raise UnavailableError(f"{feature} needs {missing}")


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
