import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import baracuda as bc
from baracuda._routines import pickling
from baracuda.dtypes import FACTS
from tests.compare import cases, compare, noise
from tests.conftest import open_device

SAMPLE = Path(__file__).with_name("version_1.pickle")  # never to be written again


@pytest.mark.parametrize("protocol", [0, 4, 5])
@pytest.mark.parametrize(
    "view",
    cases(lambda a: a, lambda a: a.T, lambda a: a[::-1, ::2], lambda a: a[:0], lambda a: a[1, 2], lambda a: a[a > 1.5]),
)
def test_a_pickle_keeps_what_numpys_keeps(device, view, protocol):
    compare(lambda xp, a: pickle.loads(pickle.dumps(view(a * 1), protocol)), noise((3, 4)))


@pytest.mark.parametrize("dtype", FACTS, ids=str)
def test_every_dtype_survives(device, dtype):
    host = noise((2, 3)).astype(dtype)
    array = bc.asarray(host)
    for twin in pickle.loads(array.dumps()), copy.deepcopy(array), copy.copy(array):
        assert (twin.dtype, twin.device, twin.tobytes()) == (dtype, device, host.tobytes())
        assert not bc.shares_memory(twin, array)


def test_dump_and_out_of_band_buffers(device, tmp_path):
    bc.arange(3).dump(tmp_path / "dumped")
    assert bc.load(tmp_path / "dumped", allow_pickle=True).tolist() == [0, 1, 2]
    buffers = []
    small = pickle.dumps(bc.ones(10_000), 5, buffer_callback=buffers.append)
    assert len(small) < 1000
    assert pickle.loads(small, buffers=buffers).sum() == 10_000


def test_an_array_returns_to_a_device_that_was_chosen(device):
    chosen = open_device("planned")
    assert pickle.loads(pickle.dumps(bc.ones(2, device=chosen))).device == chosen


def test_version_1_opens_whole_even_without_its_gpu(device):
    stored = pickle.loads(SAMPLE.read_bytes())
    assert {name: (str(each.dtype), each.shape, each.tolist()) for name, each in stored.items()} == {
        "matrix": ("int16", (2, 3), [[0, 1, 2], [3, 4, 5]]),
        "fortran": ("complex64", (3, 2), [[0, 3j], [1j, 4j], [2j, 5j]]),
        "scalar": ("float64", (), 2.5),
        "empty": ("bool", (0, 2), []),
        "from another GPU": ("bfloat16", (2,), [1.5, -np.inf]),
    }
    assert {each.device for each in stored.values()} == {device}
    assert stored["fortran"].flags.f_contiguous
    assert hash(stored["scalar"]) == hash(2.5)


def test_a_later_format_says_to_upgrade():
    with pytest.raises(bc.errors.ArgumentError, match="upgrade"):
        pickling.unpickle(2, {})
