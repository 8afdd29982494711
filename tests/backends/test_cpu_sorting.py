import numpy as np
import pytest

from baracuda._backends.cpu import sorting


def _samples(rng, shape):
    specials = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.5, -1.5, 5e-324], shape)
    # Their leading bits are equal, beside a few that stretch the range.
    close = np.where(rng.random(shape) < 0.05, -1e300, 1 + rng.integers(0, 9, shape) * 2.0**-52)
    yield from (rng.standard_normal(shape), rng.standard_normal(shape, "f4"), specials, specials.astype("f4"), close)
    yield rng.integers(0, 20, shape) + rng.integers(-2, 2, shape) * 2**61
    yield rng.standard_normal(shape) + 1j * rng.integers(0, 2, shape)
    yield rng.random(shape) < 0.5
    for dtype in "i2", "i4", "u4", "i8", "u8":
        yield rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        yield rng.integers(0, 5, shape, dtype)


@pytest.mark.parametrize("cores", [1, 2, 5])
def test_sorts_are_numpys_stable_ones_on_any_number_of_cores(monkeypatch, cores):
    monkeypatch.setattr(sorting, "usable_cores", lambda: cores)
    monkeypatch.setattr(sorting, "_LEAST_PER_CORE", 16)
    for shape in (1,), (777,), (2, 256), (3, 3, 65), (40, 3):
        for values in _samples(np.random.default_rng(0), shape):
            kept, ordered, order = values.copy(), np.empty_like(values), np.empty(shape, np.int64)
            sorting.sort(ordered, values)
            sorting.argsort(order, values)
            np.testing.assert_array_equal(ordered, np.sort(values))
            np.testing.assert_array_equal(order, np.argsort(values, kind="stable"))
            row = np.sort(values.ravel()[::3])
            sorting.search(order, row, values, right=True)
            np.testing.assert_array_equal(order, np.searchsorted(row, values, "right"))
            assert values.tobytes() == kept.tobytes()
