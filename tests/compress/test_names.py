"""``bc.compress`` is both NumPy's function and a package, whichever is used first."""

import pytest

from tests.test_package import python

CHECKS = """
import inspect, pickle, sys, types
import numpy as np
import baracuda as bc

function = bc.compress
assert not [name for name in sys.modules if name.startswith("baracuda.compress")]

def check():
    from baracuda import compress
    everything = {}
    exec("from baracuda import *", everything)
    assert bc.compress is compress is everything["compress"] is function is pickle.loads(pickle.dumps(function))
    assert type(function) is types.FunctionType and type(bc) is types.ModuleType
    assert list(inspect.signature(function).parameters) == ["condition", "a", "axis", "out"]
    assert function.__doc__.startswith("Return the slices")
    x = bc.arange(3, device="cpu")
    assert function([0, 1], x).tolist() == np.compress([0, 1], x).tolist() == x.compress([0, 1]).tolist() == [1]

check()
{first}
check()
import baracuda.compress as named
package = sys.modules["baracuda.compress"]
assert sorted(vars(function)) == package.__all__
for name in package.__all__:
    assert getattr(named, name) is getattr(package, name) is pickle.loads(pickle.dumps(getattr(function, name)))
check()
"""


@pytest.mark.parametrize(
    "first", ["from baracuda.compress import *; decompress", "assert bc.compress.crc32(b'', device='cpu') == 0"]
)
def test_both_meanings(first):
    python("-c", CHECKS.replace("{first}", first))
