"""The limits and preferences of whichever context is current."""

from typing import Any

from baracuda._driver import status
from baracuda._driver.status import check
from baracuda._routines.arguments import whole_number
from baracuda.cuda._handle import choice
from baracuda.errors import ArgumentError, UnavailableError

CACHE_PREFERENCES = {"none": 0, "shared": 1, "l1": 2, "equal": 3}
SCHEDULING = {"auto": 0, "spin": 1, "yield": 2, "block": 4}
SCHEDULING_MASK = 7

_UNSUPPORTED_LIMIT = 215


def members(enumeration: Any, prefix: str) -> dict[str, Any]:
    """Return the members of one of the bindings' enums, by their lowercase names without the prefix."""
    named = {name.removeprefix(prefix).lower(): member for name, member in enumeration.__members__.items()}
    named.pop("max", None)  # counts the others
    return named


def _which(name: str) -> Any:
    return choice(str(name).lower(), "a limit", members(status.driver().CUlimit, "CU_LIMIT_"))


def _checked(result: tuple[Any, ...], name: str, action: str) -> Any:
    if result[0] == _UNSUPPORTED_LIMIT:
        raise UnavailableError(f"the limit {name!r} needs a device and a driver that have it, and these do not")
    return check(result, action)


def limit(name: str) -> int:
    return int(_checked(status.driver().cuCtxGetLimit(_which(name)), name, f"reading the limit {name!r}"))


def set_limit(name: str, value: int) -> None:
    which, value = _which(name), whole_number(value, name)
    result = status.driver().cuCtxSetLimit(which, value) if value < 1 << 63 else (status.INVALID_VALUE,)
    if result[0] == status.INVALID_VALUE:
        raise ArgumentError(
            f"the limit {name!r} cannot be set to {value}: that is out of its range, or a kernel that uses printf or "
            "malloc has already fixed it"
        )
    _checked(result, name, f"setting the limit {name!r} to {value}")
