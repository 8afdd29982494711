import importlib
import inspect
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import baracuda as bc
from tests.compare import compare

ROOT = Path(__file__).parents[2]


def test_all_lists_every_public_name():
    public = {name for name, value in vars(bc).items() if not name.startswith("_") and not inspect.ismodule(value)}
    for_ipython = {"load_ipython_extension", "unload_ipython_extension"}
    assert (public ^ for_ipython) | {"dtypes", "errors", "exceptions", "typing"} == set(bc.__all__)
    assert {"cuda", "bindings", "sin"} <= set(dir(bc))
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = bc.no_such_name


def test_a_routine_is_exported_by_the_one_file_that_defines_it():
    for found in pkgutil.iter_modules(bc._routines.__path__, "baracuda._routines."):
        module = importlib.import_module(found.name)
        for name in getattr(module, "__all__", ()):
            value = getattr(module, name)
            assert getattr(bc, name, None) is value, f"baracuda/__init__.py must import {found.name}"
            if inspect.isfunction(value) and value.__module__.startswith("baracuda."):
                assert value.__module__ == found.name, f"list {name} in the __all__ of {value.__module__}"


def test_functions_can_be_sent_to_another_process():
    bases = [getattr(bc.polynomial, name) for name in bc.polynomial.__all__]
    modules = [bc, bc.emath, bc.testing, bc.lib.array_utils, bc.lib.stride_tricks, *filter(inspect.ismodule, bases)]
    for module in modules:
        for function in filter(callable, [getattr(module, name) for name in module.__all__]):
            assert pickle.loads(pickle.dumps(function)) == function


def test_classes_are_still_where_older_pickles_name_them():
    flags = bc.zeros(1, device="cpu").flags
    assert pickle.loads(b"cbaracuda._routines.memory\nFlags\n.") is type(flags)
    with pytest.raises(pickle.loads(b"cbaracuda._routines.memory\nUnknownFlagError\n.")):
        flags["Q"]


def test_importing_loads_nothing_of_cuda():
    program = (
        "import sys; before = set(sys.modules); import baracuda\n"  # some releases of cuda-bindings load at startup
        "heavy = ('cuda', 'baracuda.cuda', 'baracuda.bindings', 'baracuda._driver', 'scipy')\n"
        "assert not (found := [name for name in sys.modules.keys() - before if name.startswith(heavy)]), found\n"
        "assert baracuda.cuda.Stream and baracuda.bindings.__name__ == 'baracuda.bindings'\n"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_questions_about_dtypes(device):
    def ask(xp, a):
        answers = xp.result_type(a, 1.0), xp.result_type(a, np.int32), xp.promote_types("i1", "u1"), xp.dtype("f4")
        return answers, xp.can_cast(a, "f8"), xp.can_cast(a, int), xp.issubdtype(a.dtype, xp.floating)

    compare(ask, np.ones(2, np.float32))
    compare(lambda xp: xp.result_type(), raises=True)
    assert (bc.finfo(bc.bfloat16).eps, bc.finfo(bc.float32).eps, bc.iinfo(bc.int8).max) == (2**-7, 2**-23, 127)


def test_error_states_that_let_work_go_on_are_accepted(device):
    with bc.errstate(all="ignore", divide="warn"):
        assert bc.geterr()["over"] == "ignore"
        assert (bc.ones(1) / 0).tolist() == [np.inf]
    before = bc.seterr(over="ignore")
    assert bc.seterr(**before)["over"] == "ignore"


@pytest.mark.parametrize("setter", [bc.errstate, bc.seterr])
@pytest.mark.parametrize("mode", ["raise", "call", "print", "log"])
def test_other_error_states_are_refused(setter, mode):
    before = np.geterr()
    with pytest.raises(bc.errors.ArgumentError, match=mode):
        setter(divide=mode)
    assert np.geterr() == before
