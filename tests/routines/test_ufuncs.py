import copy
import pickle

import numpy as np
import pytest

import baracuda as bc
from baracuda._routines.ufunc import Ufunc
from tests.compare import cases, compare, noise, sample

pytestmark = pytest.mark.usefixtures("device")

NAMES = [name for name in bc.__all__ if isinstance(ours := getattr(bc, name), Ufunc) and not ours.signature]


@pytest.mark.parametrize("name", [name for name in NAMES if getattr(np, name).__name__ == name])
def test_each_ufunc_is_the_one_that_it_is_named_for(name):
    twin = getattr(np, name)
    if any(loop.startswith("d" * twin.nin + "-") for loop in twin.types):
        inputs = [noise(7, seed=seed) - (name != "arccosh") for seed in range(twin.nin)]
    else:
        inputs = [abs(sample(7, np.int32, seed)) for seed in range(twin.nin)]
    # The second call takes the short path.
    compare(lambda xp, *args: [getattr(xp, name)(*args) for _ in range(2)], *inputs, ulps=4)


def test_every_elementwise_ufunc_and_alias_of_numpy_is_here():
    theirs = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc) and not each.signature}
    del theirs["isnat"]
    assert sorted(theirs) == sorted(NAMES)
    for name, twin in theirs.items():
        ours = getattr(bc, name)
        assert ours is getattr(bc, twin.__name__)
        assert (ours.nin, ours.nout, ours.identity, repr(ours)) == (twin.nin, twin.nout, twin.identity, repr(twin))


def test_a_ufunc_pickles_by_name():
    assert pickle.loads(pickle.dumps(bc.sin)) is bc.sin is copy.deepcopy(bc.sin)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, b: (xp.add(1, 2), xp.sqrt(4.0), xp.add([1, 2], 3), xp.maximum(0, a), xp.add(a, [a[0], a[1]])),
        lambda xp, a, b: (xp.add(np.ones(3), a), xp.multiply(a, np.float32(2)), xp.negative(a[0, 0])),
        lambda xp, a, b: [xp.add(a, b, a) is a, xp.add(a, b, out=(a,)) is a, xp.negative(b, out=a) is a],
        lambda xp, a, b: (xp.add(1, 2, out=a), xp.add(a, b, out=None), xp.add(a, b, out=(None,))),
        lambda xp, a, b: xp.add(a[:, :2], a[:, 1:], out=a[:, 1:]),
        lambda xp, a, b: xp.multiply(a, 1.5, out=b, casting="unsafe"),
        lambda xp, a, b: (xp.add(b, b, dtype=np.float32), xp.add(a, a, dtype=np.int8, casting="unsafe")),
        lambda xp, a, b: [xp.add(a.T, 1, order=order) for order in "CFAK"] + [xp.negative(a, order="F")],
        lambda xp, a, b: xp.divide(1, a, out=xp.zeros_like(a), where=a != 0),
        lambda xp, a, b: xp.add(b, 1, out=a, where=[True, False, True]),
        lambda xp, a, b: xp.add(a, 1, out=a, where=False),
        lambda xp, a, b: xp.power(2, b, out=b, where=b >= 0),
        lambda xp, a, b: xp.add(a[0], 1, out=None, where=xp.ones((2, 3), bool)),
        lambda xp, a, b: (xp.divmod(b, 3), xp.modf(a / 4), xp.frexp(a), xp.divmod(7, 2)),
        lambda xp, a, b: (xp.divmod(a, 3, a, None), xp.frexp(a, out=(a, b))),
        lambda xp, a, b: xp.divmod(b, 3, out=(b, a), where=b > 0),
    ),
)
def test_keywords(function):
    compare(function, sample((2, 3)), sample((2, 3), np.int32, 1))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, b: xp.add(a, b, out=b),
        lambda xp, a, b: xp.add(a, b, out=b, where=a > 0),
        lambda xp, a, b: xp.add(a, b, out=a[0]),
        lambda xp, a, b: xp.add(a, b, out=(a, a)),
        lambda xp, a, b: xp.add(a, b, out=[1]),
        lambda xp, a, b: xp.add(a, b, out=xp.broadcast_to(a, (2, 3))),
        lambda xp, a, b: xp.add(a, b, out=a, where=b),
        lambda xp, a, b: xp.add(a[0], 1, out=a[0], where=a > 0),
        lambda xp, a, b: xp.add(a, b, casting="no"),
        lambda xp, a, b: xp.add(a, b, casting="never"),
        lambda xp, a, b: xp.add(a, b, dtype=int),
        lambda xp, a, b: xp.add(a, b, order="Z"),
        lambda xp, a, b: xp.add(a, b, axis=0),
        lambda xp, a, b: xp.add(a, b.T),
        lambda xp, a, b: xp.add(a, None),
        lambda xp, a, b: xp.add(a, "text"),
        lambda xp, a, b: xp.invert(a),
        lambda xp, a, b: xp.divmod(a),
        lambda xp, a, b: xp.modf(a, out=a),
        lambda xp, a, b: xp.modf(a, out=(a,)),
        lambda xp, a, b: xp.modf(a, a, out=(a, a)),
    ),
)
def test_errors(function):
    compare(function, sample((2, 3)), sample((2, 3), np.int32, 1), raises=True)
