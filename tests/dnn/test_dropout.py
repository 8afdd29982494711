import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn, errors
from tests.dnn.support import FLOATS, assert_close, normal


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_mask_is_a_uniform_draw_and_the_gradient_has_it_too(device, dtype):
    x, grad = normal((7, 30), dtype), normal((7, 30), dtype, 1)
    factors = (bc.random.default_rng(5, device="cpu").random(x.shape, np.float32).get() >= np.float32(0.3)) / 0.7
    y, saved = dnn.dropout(x, 0.3, seed=5, save=True)
    assert_close(y, x.astype(float) * factors, dtype)
    for way in {"saved": saved}, {"seed": 5}:
        assert_close(dnn.dropout_backward(np.asfortranarray(grad), x, 0.3, **way), grad.astype(float) * factors, dtype)


def test_streams_advance_and_can_be_seeded(device):
    x = bc.ones(4000)

    def two_masks(seed):
        return [dnn.dropout(x, 0.25, seed=seed).tolist() for _ in range(2)]

    first, second = two_masks(bc.random.default_rng(1))
    assert first != second and [first, second] == two_masks(bc.random.default_rng(1))
    assert abs(first.count(0) - 1000) < 120
    bc.random.seed(3)
    shared = two_masks(None)
    bc.random.seed(3)
    assert shared[0] != shared[1] and shared == two_masks(None)
    for seed in None, bc.random.default_rng(1):
        with pytest.raises(errors.ArgumentError, match="which mask"):
            dnn.dropout_backward(1, x, seed=seed)


def test_extreme_probabilities_and_inference(device):
    x = bc.asarray([1.0, 2.0])
    for options in {"p": 0}, {"training": False}:
        y = dnn.dropout(x, **options)
        assert y.tolist() == dnn.dropout_backward(x, x, **options).tolist() == [1, 2] and not bc.shares_memory(x, y)
    assert dnn.dropout(x[:0]).shape == (0,)
    assert dnn.dropout(x, 1, inplace=True) is x and x.tolist() == [0, 0]


def test_whole_channels(device):
    for rank, (forward, backward) in enumerate(
        [(getattr(dnn, f"dropout{n}d"), getattr(dnn, f"dropout{n}d_backward")) for n in (1, 2, 3)], 1
    ):
        x = bc.ones((5, 6) + (2,) * rank)
        y, saved = forward(x, seed=rank, save=True)
        channels = y.get().reshape(30, -1)
        assert (channels == channels[:, :1]).all() and set(channels.flat) == {0, 2}
        assert backward(1, x, saved=saved).tolist() == y.tolist()
        assert forward(bc.moveaxis(x, 1, -1), seed=rank, channels_last=True).tolist() == bc.moveaxis(y, 1, -1).tolist()
