"""Every public name of NumPy's is ours too, with its signature, unless it is listed here with a reason."""

import functools
import inspect
import re

import numpy as np
import pytest

import baracuda as bc


def _listed(reasons):
    return {name: reason for reason, names in reasons.items() for name in names.split()}


ABSENT = _listed(
    {
        "for dates": "busday_count busday_offset busdaycalendar datetime_as_string datetime_data is_busday isnat",
        "for strings": "char strings",
        "for structured arrays": "fromregex rec recarray record",
        "for subclasses of ndarray": "asmatrix bmat ma matrix memmap ndarray.__array_finalize__ ndarray.__array_wrap__",
        "for floats wider than a GPU has": "complex192 complex256 float96 float128",
        "hands out host memory": "ctypeslib ndarray.ctypes ndarray.data ndarray.__buffer__ "
        "ndarray.__array_interface__ ndarray.__array_struct__",
        "about NumPy itself": "core f2py get_include info show_config show_runtime test __config__",
        "deprecated, or removed from later NumPy": "in1d trapz typename ndarray.itemset ndarray.newbyteorder "
        "ndarray.ptp ndarray.tostring",
        "our pickles need no state": "ndarray.__setstate__",
        "NumPy's streams in C, for extensions": "random.BitGenerator.cffi "
        "random.BitGenerator.ctypes random.BitGenerator.lock",
    }
)

# Parameters that differ from NumPy's. Ours may also add optional ones at the end.
UNLIKE = _listed(
    {
        "pickles are written only when asked for": "save:allow_pickle savez:allow_pickle savez_compressed:allow_pickle",
        "ignored, and removed from later NumPy": "save:fix_imports array2string:style",
        "deprecated, and removed from later NumPy": "reshape:newshape corrcoef:bias corrcoef:ddof "
        "quantile:interpolation nanquantile:interpolation percentile:interpolation nanpercentile:interpolation",
        "the same default, spelled another way": "arange:step errstate:call fromfile:dtype fromstring:dtype",
        "NumPy declares *args in place of the real ones": "ndarray.view:args random.ranf:args random.sample:args",
    }
)

if np.lib.NumpyVersion(np.__version__) < "2.4.0":
    _AFTER_STYLE = ("formatter", "threshold", "edgeitems", "sign", "floatmode", "suffix")
    UNLIKE |= {f"array2string:{name}": "taken only by name, as in later NumPy" for name in _AFTER_STYLE}
    UNLIKE["reshape:shape"] = "optional only because of newshape"

NAMES = [name for name in np.__all__ if not re.match("_[a-z]", name)]
NAMES += [f"ndarray.{name}" for name in dir(np.ndarray) if name[0] != "_" or name[1] == "_"]
NAMES += [
    f"{module}.{name}"
    for module in ("dtypes", "emath", "fft", "random", "testing")
    for name in getattr(np, module).__all__
]
NAMES += [
    f"random.{kind}.{name}"
    for kind in ("BitGenerator", "Generator", "RandomState")
    for name in dir(getattr(np.random, kind))
    if not name.startswith("_")
]
NAMES += [f"ufunc.{name}" for name in dir(np.ufunc) if not name.startswith("_")]


def find(module, name):
    root, *rest = name.split(".")
    instances = {"ufunc": module.add, "ndarray": module.ones((2, 2))} if rest else {}
    return functools.reduce(getattr, rest, instances[root] if root in instances else getattr(module, root))


def has(module, name):
    try:
        find(module, name)
    except AttributeError:
        return False
    return True


def test_only_listed_names_are_absent():
    assert {name for name in NAMES if not has(bc, name)} == ABSENT.keys() & set(NAMES)


def _signature(function):
    try:
        return inspect.signature(function) if callable(function) else None
    except (TypeError, ValueError):
        return None  # older versions of NumPy give none for functions written in C


def _same_default(ours, theirs):
    if theirs is inspect.Parameter.empty or repr(theirs) == "<no value>":
        return True
    return ours is theirs or (type(ours) is type(theirs) and ours == theirs)


def differences(name, ours, theirs):
    """Yield each way in which a call that NumPy's signature allows would mean something else with ours."""
    mine = list(ours.parameters.values())
    kinds = {each.kind for each in mine}
    wanted = [each for each in theirs.parameters.values() if f"{name}:{each.name}" not in UNLIKE]
    for position, parameter in enumerate(theirs.parameters.values()):
        if parameter not in wanted or parameter.kind is parameter.VAR_KEYWORD or parameter.name == "self":
            continue
        if parameter.kind is parameter.KEYWORD_ONLY:
            twin = ours.parameters.get(parameter.name)
            if twin is None and parameter.VAR_KEYWORD in kinds:
                continue
        else:
            twin = mine[position] if position < len(mine) else None
            if parameter.VAR_POSITIONAL in {each.kind for each in mine[: position + 1]}:
                continue
            if twin is not None and (twin.kind >= twin.KEYWORD_ONLY or parameter.kind is parameter.VAR_POSITIONAL):
                twin = None
        if twin is None:
            yield f"{name} lacks {parameter}"
        elif parameter.kind is not parameter.POSITIONAL_ONLY and (twin.name != parameter.name or not twin.kind):
            yield f"{name} does not take {parameter.name} by name"
        elif parameter.default is not parameter.empty and twin.default is twin.empty:
            yield f"{name} requires {twin.name}"
        elif not _same_default(twin.default, parameter.default):
            yield f"{name} has {twin.name}={twin.default!r}, where NumPy has {parameter.default!r}"
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    for extra in mine[len(theirs.parameters) :]:
        if extra.default is extra.empty and extra.kind not in variable:
            yield f"{name} requires {extra.name}"


def test_signatures_are_numpys():
    found, compared = [], 0
    for name in NAMES:
        if name in ABSENT or "__" in name or not has(bc, name) or name in ("flatiter", "ufunc"):
            continue  # NumPy's flatiter and ufunc cannot be called
        ours, theirs = find(bc, name), find(np, name)
        if ours is not theirs and (signature := _signature(theirs)) is not None:
            compared += 1
            found += differences(name, inspect.signature(ours), signature)
    assert compared > 200
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "ours", [lambda a: 0, lambda a, b=2: 0, lambda a, c=1: 0, lambda a, *, b=1: 0, lambda a, b: 0, lambda a, b=1, /: 0]
)
def test_a_different_signature_is_noticed(ours):
    assert list(differences("f", inspect.signature(ours), inspect.signature(lambda a, b=1: 0)))
