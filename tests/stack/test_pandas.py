import warnings

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, noise

pd = pytest.importorskip("pandas")
VERSION = tuple(map(int, pd.__version__.split(".")[:2]))


def both(function):
    return [function(xp.asarray(noise((6, 8))), pd.DataFrame(noise((6, 8), seed=1))) for xp in (bc, np)]


def assigned(a, frame):
    frame.iloc[a[:, 1] > 1.5, 2] = -1
    frame["mean"], frame["first"] = a.mean(), a[:, 0]
    frame.loc[a[:, 0] > 1.5, 1] = 0
    frame.iloc[0, :8] = a[1]
    frame[3] += a[:, 4]
    return frame


@pytest.mark.parametrize(
    "function",
    cases(
        lambda a, frame: pd.Series(a[0], index=a[1].argsort()),
        lambda a, frame: pd.DataFrame(a[::2], columns=list("abcdefgh")),
        lambda a, frame: pd.DataFrame({"x": a[0], "big": a[1] > 1.5, "n": a[2].astype("i2"), "top": a.max()}),
        lambda a, frame: frame[a[:, 0] > 1.5],
        lambda a, frame: frame.iloc[a[:, 0] > 1.5, a[0] > 1.5],
        lambda a, frame: frame[0].iloc[a[:, 0] > 1.5],
        lambda a, frame: frame.iloc[a[:, 0].argsort()],
        lambda a, frame: frame.where(a > 1.5).fillna(a.max()) - a.min(),
        lambda a, frame: a + frame,
        lambda a, frame: np.maximum(frame[0], a[:, 1]) + np.hypot(a.max(), frame[1]),
        lambda a, frame: a[:, 1] / frame[0] + a.max() * frame[1] + (a[:, 2] < frame[3]),
        lambda a, frame: a[:, 0] @ frame,
        lambda a, frame: frame @ a.T,
        lambda a, frame: pd.crosstab(a[0] > 1.5, a[1] > 1.5),
        assigned,
    ),
)
def test_pandas_takes_device_arrays_as_it_takes_numpys(device, function):
    got, want = both(function)
    (pd.testing.assert_series_equal if want.ndim == 1 else pd.testing.assert_frame_equal)(got, want)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda a, frame: pd.DataFrame([a[0], a[1]]),
        lambda a, frame: frame * a[0],
    ),
)
def test_where_an_older_pandas_makes_objects_their_values_are_right(device, function):
    got, want = both(function)
    pd.testing.assert_frame_equal(got if VERSION >= (3, 1) else got.astype(float), want)


def test_its_objects_are_operands_of_functions_and_updates(device):
    series = pd.Series([1.0, 2.0])
    x = bc.add(bc.ones(2), series)
    x *= series
    assert isinstance(x, bc.DeviceArray) and x.tolist() == [2, 6]
    assert np.subtract(x, series, out=x) is x and x.tolist() == [1, 4]


def test_a_masked_array_keeps_its_mask_on_either_side(device):
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    x = bc.full(2, 3.0)
    for got, want in ((x - masked, 2), (masked - x, -2), (x > masked, True), (x**masked, 3), (x.max() / masked, 3)):
        assert got.tolist() == [want, None]


@pytest.mark.parametrize("function", [bc.asarray, bc.mean, bc.sqrt, bc.sort, lambda x: bc.concatenate([x, x])])
def test_a_function_warns_that_it_drops_a_mask(device, function):
    with pytest.warns(UserWarning, match="no mask") as caught:
        got = function(np.ma.array([1.0, 4.0], mask=[False, True]))
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert bc.array_equal(got, function(np.ma.array([1.0, 4.0], mask=False)))


def test_a_container_that_declines_is_converted(device):
    class Declining:
        def __array__(self, dtype=None, copy=None):
            return np.ones(2)

        def __array_ufunc__(self, *arguments):
            return NotImplemented

    assert (bc.ones(2) + Declining()).tolist() == [2, 2]
