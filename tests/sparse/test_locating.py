"""Looking places up, which a GPU does with a kernel."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from baracuda.sparse._locating import locate
from tests.conftest import open_device
from tests.sparse.comparing import assert_same, example, quietly, sp, upload


@pytest.mark.parametrize("name", ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_place_in_rows_that_are_empty_full_or_between(name, monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device(name))
    stored = np.random.default_rng(0).random((7, 50)) < np.array([0, 0.5, 1, 0, 0.05, 0.9, 0])[:, None]
    places = tuple(bc.asarray(each.ravel()) for each in np.indices(stored.shape, np.int32))
    entries, found = (each.get() for each in locate(upload(sp.csr_array(stored))._pattern(), places))
    assert found.tolist() == stored.ravel().tolist()
    assert entries[found].tolist() == list(range(stored.sum()))
    assert 0 <= entries.min() <= entries.max() < stored.sum()


def test_an_entry_of_one_factor_alone_counts_if_it_is_not_finite(device):
    rng = np.random.default_rng(1)
    for format, index in ("csr", "int32"), ("csc", "int64"):
        a, b = example(rng, format, messy=False, index=index), example(rng, "csr", messy=False)
        a.data[::3] = np.inf
        with quietly():
            assert_same((upload(a) * upload(b), upload(b) * upload(a)), (a * b, b * a))
