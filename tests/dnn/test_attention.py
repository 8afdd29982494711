import itertools
import math

import numpy as np
import pytest

import baracuda as bc
from baracuda.dnn import scaled_dot_product_attention as attention
from baracuda.dnn import scaled_dot_product_attention_backward as attention_backward
from baracuda.dnn._attention import blocks, fused
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError
from tests.dnn.support import FLOATS, assert_close, check, normal, on_device, pytorch, reference

HALVES = FLOATS[:2]
BFLOAT16 = HALVES[1]


def ulps(dtype):
    """A GPU rounds half-precision weights before it multiplies by them, as PyTorch's kernels do."""
    return 16 if np.dtype(dtype).itemsize > 2 else 2


def operands(batch, heads, length, key_length, width, dtype=np.float32, key_heads=None, value_width=None):
    keys = (batch, key_heads or heads, key_length)
    shapes = (batch, heads, length, width), (*keys, width), (*keys, value_width or width)
    return [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def allowed(shape, seed=5):
    return np.random.default_rng(seed).random(shape) < 0.7


def theirs(query, key, value, attn_mask=None, is_causal=False, **options):
    """PyTorch's plain implementation, which takes any shapes, but not a mask together with ``is_causal``."""
    torch = pytorch()
    if attn_mask is not None and is_causal:
        seen = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril()
        attn_mask = attn_mask & seen if attn_mask.dtype == torch.bool else torch.where(seen, attn_mask, -math.inf)
        is_causal = False
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        function = torch.nn.functional.scaled_dot_product_attention
        return function(query, key, value, attn_mask, is_causal=is_causal, **options)


def agree(*arrays, **options):
    check("scaled_dot_product_attention", *arrays, theirs=theirs, ulps=ulps(arrays[0].dtype), save=True, **options)


@pytest.fixture
def only_fused(monkeypatch):
    """Make CUDA the default device, and the array code an error."""

    def refuse(*arguments):
        raise AssertionError("attention fell back to array code")

    monkeypatch.setattr(bc._engine.devices, "_default", "cuda:0")
    monkeypatch.setattr(blocks, "forward", refuse)
    monkeypatch.setattr(blocks, "backward", refuse)


@pytest.fixture
def small_blocks(monkeypatch):
    def limit(scores):
        monkeypatch.setattr(blocks, "SCORES_ON_CPU", scores)
        monkeypatch.setattr(blocks, "SCORES_ON_GPU", scores)

    return limit


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_values_and_gradients(device, dtype):
    agree(*operands(2, 3, 5, 7, 8, dtype, value_width=16), scale=0.2)
    if device == "cpu" or dtype not in HALVES:  # the fused kernels, which are slow to compile, have tests of their own
        agree(*operands(2, 4, 6, 6, 8, dtype, key_heads=2), is_causal=True, enable_gqa=True)
        agree(*operands(2, 3, 5, 7, 8, dtype), normal((3, 5, 7), dtype, 9))


def test_causal_lengths_and_scales(device):
    for length, key_length in (3, 7), (7, 3), (1, 4), (4, 1):
        agree(*operands(1, 2, length, key_length, 4), is_causal=True)
    for scale in 0.0, -0.5, 3:
        agree(*operands(1, 2, 3, 7, 4), scale=scale, is_causal=True)


def test_masks_broadcast(device):
    arrays = operands(2, 3, 4, 5, 6)
    for shape in (), (5,), (4, 1), (4, 5), (3, 1, 5), (2, 1, 1, 5), (2, 3, 4, 5):
        agree(*arrays, allowed(shape) | np.False_ if shape else np.array(True))
        if math.prod(shape[-1:]) > 1:
            agree(*arrays, normal(shape, seed=4), is_causal=True)


def test_leading_axes_broadcast(device):
    for leading in [(), (), ()], [(3,), (), (1,)], [(), (2, 3), (3,)], [(2, 1, 3), (4, 1), (2, 1, 1)]:
        arrays = [normal((*each, 4, 5), seed=seed) for seed, each in enumerate(leading)]
        agree(*arrays)
    agree(*arrays, normal((4, 1, 4, 4)))
    agree(normal((2, 12, 4, 5)), normal((1, 2, 3, 5), seed=1), normal((2, 3, 3, 2), seed=2), enable_gqa=True)


@pytest.mark.parametrize("dtype", [BFLOAT16, np.float32], ids=["bfloat16", "float32"])
def test_a_query_that_sees_no_key_gives_zeros(device, dtype):
    arrays, mask = operands(2, 3, 70, 131, 64, dtype), allowed((2, 1, 70, 131))
    mask[0, 0, 2] = mask[1, 0, :, :129] = False
    agree(*arrays, mask)
    agree(*arrays, mask, is_causal=True)
    agree(*arrays, np.where(mask, normal(mask.shape), -np.inf).astype(dtype))
    assert not attention(*arrays, mask)[0, :, 2].any()


def test_large_scores_do_not_overflow(device):
    query, key, value = operands(1, 2, 4, 6, 8, np.float64)
    out = attention(query * 1e4, key, value).get()
    np.testing.assert_array_equal(out, np.take_along_axis(value, (query @ key.mT).argmax(-1)[..., None], 2))
    query[0, 0, 1, 0] = np.nan
    assert bc.isnan(attention(query, key, value)).any(-1).tolist() == [[[False, True, False, False], [False] * 4]]


def test_every_way_of_cutting_blocks(device, small_blocks, monkeypatch):
    monkeypatch.setattr(blocks, "_CAUSAL_ROWS", 3)
    arrays = operands(3, 6, 5, 4, 3, np.float64, key_heads=3)
    for scores, is_causal in (1, False), (24, True), (80, False), (250, True):
        small_blocks(scores)
        agree(*arrays, normal((6, 1, 4), np.float64), is_causal=is_causal, enable_gqa=True)


def test_memory_does_not_grow_with_the_square_of_the_length(device, small_blocks):
    length = 512 if device == "cpu" else 2048  # enough to dwarf cuBLAS's workspace
    small_blocks(length * 16)
    arrays = on_device(operands(1, 1, length, length, 4))
    with bc.profile() as profile:
        results = attention(*arrays), attention_backward(1, *arrays)
    assert profile.peak_bytes < length**2 * 4 // 2
    assert_close(results[1][2].sum(), np.float32(length * 4))


def test_any_strides(device):
    for dtype in BFLOAT16, np.float32:
        packed = normal((2, 6, 3, 2, 8), dtype)
        for take in (
            lambda x, part: x[:, :, part].transpose(0, 2, 1, 3),
            lambda x, part: x[::-1, ::2, part, :, 1:].transpose(0, 2, 1, 3),
            lambda x, part: x[:, :, part].transpose(0, 2, 3, 1),
        ):
            host, ours = ([take(x, part) for part in range(3)] for x in (packed, bc.asarray(packed)))
            (want,), backward = reference(theirs, *host)
            assert_close(attention(*ours), want, dtype, ulps(dtype))
            for got, expected in zip(attention_backward(ours[0], *ours), backward(host[0]), strict=False):
                assert_close(got, expected, dtype, ulps(dtype))
        heads_first = bc.asarray(packed)[:, :, 0].transpose(0, 2, 1, 3)
        assert attention(heads_first, heads_first, heads_first).transpose(0, 2, 1, 3).flags.c_contiguous


def test_empty_axes(device):
    for sizes in (0, 2, 3, 4, 8), (2, 0, 3, 4, 8), (2, 2, 0, 4, 8), (2, 2, 3, 0, 8):
        agree(*operands(*sizes, BFLOAT16))
    agree(*operands(2, 2, 3, 4, 0, BFLOAT16, value_width=8))


def weights_kept(shape, dtype, p, seed):
    """Return dropout's factors. With no scores and the identity for values, the result is those over the length."""
    key_length = shape[-1]
    value = bc.broadcast_to(bc.eye(key_length, dtype=dtype), (*shape[:2], key_length, key_length))
    out = attention(bc.zeros(shape, dtype), value, value, dropout_p=p, seed=seed)
    return out.get().astype(np.float64) * key_length


def check_dropout(shape, dtype, p):
    factors = weights_kept(shape, dtype, p, 3)
    kept = factors > 0
    assert abs(kept.mean() - (1 - p)) < 5 * math.sqrt(p * (1 - p) / kept.size)
    np.testing.assert_allclose(factors[kept], 1 / (1 - p), rtol=0.01)
    assert len({each.tobytes() for each in kept.reshape(-1, *shape[2:])}) == shape[0] * shape[1]

    def with_that_mask(query, key, value):
        return ((query @ key.mT / math.sqrt(shape[3])).softmax(-1) * pytorch().tensor(kept / (1 - p))) @ value

    arrays, ours = operands(*shape, shape[3], dtype), {"dropout_p": p, "seed": 3}
    check("scaled_dot_product_attention", *arrays, theirs=with_that_mask, ulps=ulps(dtype), save=True, ours=ours)


def test_dropout(device, small_blocks):
    small_blocks(400)
    check_dropout((2, 3, 24, 16), np.float32, 0.3)
    arrays = on_device(operands(1, 2, 4, 8, 8))
    assert not attention(*arrays, dropout_p=1).any()
    assert not any(each.any() for each in attention_backward(1, *arrays, dropout_p=1, seed=0)[:3])

    bc.random.seed(1)
    first, saved = attention(*arrays, dropout_p=0.5, save=True)
    assert not bc.array_equal(first, attention(*arrays, dropout_p=0.5))
    bc.random.seed(1)
    assert bc.array_equal(first, attention(*arrays, dropout_p=0.5))
    # The result is linear in the value, so the two sums are equal only if the masks are.
    value_grad = attention_backward(1, *arrays, dropout_p=0.5, saved=saved)[2]
    assert float((value_grad.astype(float) * arrays[2]).sum()) == pytest.approx(
        first.astype(float).sum().item(), abs=1e-4
    )
    for seed in None, bc.random.default_rng(0):
        with pytest.raises(ArgumentError, match="saved"):
            attention_backward(1, *arrays, dropout_p=0.5, seed=seed)


def test_saved_never_changes_an_answer(device):
    for changed in range(4):
        arrays = on_device(operands(1, 2, 4, 8, 8, BFLOAT16))
        out, saved = attention(*arrays, save=True)
        [*arrays, out][changed][...] *= 3
        for got, want in zip(
            attention_backward(1, *arrays, saved=saved)[:3], attention_backward(1, *arrays), strict=False
        ):
            assert bc.array_equal(got, want)
    with pytest.raises(ArgumentError, match="another call"):
        attention_backward(1, *arrays, is_causal=True, saved=saved)
    with pytest.raises(ArgumentError, match="another call"):
        attention_backward(1, arrays[0][:, :, :2], *arrays[1:], saved=saved)
    with pytest.raises(ArgumentTypeError, match="save=True"):
        attention_backward(1, *arrays, saved=out)


def test_which_masks_have_gradients(device):
    arrays, mask = operands(2, 3, 70, 131, 64, BFLOAT16), normal((70, 131))
    assert attention_backward(1, *arrays, mask)[3].dtype == np.float32
    assert attention_backward(1, *arrays, mask, skip="attn_mask")[3] is None
    assert [each is None for each in attention_backward(1, *arrays, mask, skip=("query", "value"))] == [True, False] * 2
    assert attention_backward(1, *arrays, mask > 0)[3] is None
    assert attention_backward(1, *arrays)[3] is None


def test_bad_arguments():
    q, k, v = operands(2, 4, 3, 5, 8)
    for error, match, arguments, options in (
        (ShapeError, "must end in", (q[0, 0, 0], k, v), {}),
        (ShapeError, "heads, length", (q[0, 0], k, v), {"enable_gqa": True}),
        (ShapeError, "features", (q[..., :4], k, v), {}),
        (ShapeError, "value's length", (q, k, v[:, :, :4]), {}),
        (ShapeError, "enable_gqa", (q, k[:, :2], v[:, :2]), {}),
        (ShapeError, "multiple", (q, k[:, :3], v[:, :3]), {"enable_gqa": True}),
        (ShapeError, "attn_mask", (q, k, v, allowed((5, 3))), {}),
        (ShapeError, "attn_mask", (q, k, v, allowed((1, 2, 4, 3, 5))), {}),
        (DTypeError, "attn_mask", (q, k, v, np.ones((3, 5), int)), {}),
        (DTypeError, "key is float64", (q, k.astype(float), v), {}),
        (DTypeError, "query", (q.astype(int), k, v), {}),
        (ArgumentTypeError, "None", (q, None, v), {}),
        (ArgumentError, "dropout_p", (q, k, v), {"dropout_p": 1.5}),
        (ArgumentError, "scale", (q, k, v), {"scale": math.nan}),
        (ArgumentError, "is_causal", (q, k, v), {"is_causal": "no"}),
    ):
        with pytest.raises(error, match=match):
            attention(*arguments, **options)
    with pytest.raises(ShapeError, match="grad"):
        attention_backward(k, q, k, v)


def test_cudnn_accepts_each_operation_of_the_graphs():
    from baracuda.dnn._attention.graphs import Problem, backward_graph, forward_graph, scalars

    try:
        bc.bindings.cudnn.library()
    except bc.errors.UnavailableError:
        pytest.skip("cuDNN is not installed")
    arrays = *operands(2, 4, 16, 24, 8, BFLOAT16, key_heads=2), normal((1, 4, 16, 24), BFLOAT16)
    q, k, v, bias = (bc.asarray(each)._layout for each in arrays)
    for mask, is_causal, p in itertools.product((None, bias), (False, True), (0.0, 0.25)):
        problem = Problem(q, k, v, mask, q, is_causal, p)
        for graph, backward in (
            (forward_graph(problem, True), False),
            (backward_graph(problem, (q, k, v), True), True),
            (backward_graph(problem, (q, k, v, bias), False), True),
        ):
            assert len(graph.descriptors()) == len(graph.operations)
            assert len(graph.having("scalar")) == len(scalars(problem, 1, backward))


FUSED = {
    "plain": ((2, 3, 128, 256, 64), {}, {}),
    "causal": ((2, 3, 300, 300, 128), {}, {"is_causal": True}),
    "more keys": ((1, 2, 70, 333, 128), {}, {"is_causal": True, "scale": 0.3}),
    "more queries": ((2, 1, 333, 70, 128), {}, {"is_causal": True}),
    "one query": ((3, 4, 1, 517, 64), {"key_heads": 2}, {"enable_gqa": True}),
    "grouped": ((2, 6, 130, 130, 64), {"key_heads": 2}, {"enable_gqa": True, "is_causal": True}),
    "own value width": ((1, 2, 140, 150, 192), {"value_width": 128}, {}),
    "widest": ((1, 2, 140, 150, 256), {}, {}),
    "padded rows": ((2, 2, 33, 47, 21), {"value_width": 3}, {}),
}


@pytest.mark.gpu
@pytest.mark.parametrize(("number", "name"), list(enumerate(FUSED)))
def test_fused_kernels(only_fused, number, name):
    sizes, more, options = FUSED[name]
    arrays = operands(*sizes, np.float16 if name == "plain" else BFLOAT16, **more)
    for deterministic in (True, False) if name in ("causal", "grouped") else (number < 4,):
        with bc.dnn.options(deterministic=deterministic):
            agree(*arrays, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(70, 131), (2, 1, 1, 131), (3, 70, 131), (2, 3, 70, 131)], ids=str)
def test_fused_masks(only_fused, shape):
    arrays, mask = operands(2, 3, 70, 131, 64, BFLOAT16), allowed(shape)
    agree(*arrays, mask, is_causal=len(shape) == 4)
    agree(*arrays, np.where(mask, normal(shape), -np.inf).astype(BFLOAT16))


@pytest.mark.gpu
def test_a_fused_row_that_large_numbers_mask_adds_nothing_to_gradients(only_fused):
    arrays, mask = operands(2, 3, 70, 131, 64, BFLOAT16), allowed((70, 131))
    mask[2] = False
    wanted = attention_backward(arrays[0], *arrays, mask)[:3]
    found = attention_backward(arrays[0], *arrays, np.where(mask, 0, -1e9).astype(np.float32), skip="attn_mask")
    for got, want in zip(found, wanted, strict=False):
        assert_close(got, want.get(), BFLOAT16, 1)


@pytest.mark.gpu
def test_one_fused_query_that_sees_no_key(only_fused):
    """cuDNN has another engine for one query."""
    mask = allowed((2, 1, 1, 131))
    mask[0] = False
    agree(*operands(2, 3, 1, 131, 64, BFLOAT16), mask)


@pytest.mark.gpu
def test_fused_dropout(only_fused):
    check_dropout((2, 4, 1000, 128), np.float16, 0.1)


@pytest.mark.gpu
def test_a_fused_pass_is_one_launch_and_repeats_its_bits(only_fused):
    packed = bc.asarray(normal((2, 1024, 3, 4, 64), BFLOAT16))
    arrays = [packed[:, :, part].transpose(0, 2, 1, 3) for part in range(3)]
    grad = attention(*arrays)
    with bc.profile() as profile:
        _, saved = attention(*arrays, is_causal=True, save=True)
        first = attention_backward(grad, *arrays, is_causal=True, saved=saved)[:3]
    assert profile.launches == 2
    for _ in range(5):
        assert all(map(bc.array_equal, first, attention_backward(grad, *arrays, is_causal=True, saved=saved)))


@pytest.mark.gpu
def test_a_repeated_call_follows_its_arguments(only_fused):
    for seed, order in enumerate([(0, 1, 2), (0, 1, 2), (2, 0, 1), (1, 1, 1), (2, 0, 1)]):
        packed = bc.asarray(normal((3, 2, 130, 64), BFLOAT16, seed))
        views, options = [packed[part] for part in order], {"is_causal": True, "scale": 0.1 + seed // 4}
        want, _ = attention(*views, **options, save=True)
        assert_close(attention(*views, **options), want.get(), BFLOAT16, 1)
        assert_close(attention(*map(bc.copy, views), **options), want.get(), BFLOAT16, 1)


@pytest.mark.gpu
def test_what_cudnn_does_not_take_runs_in_array_code(monkeypatch):
    monkeypatch.setattr(bc._engine.devices, "_default", "cuda:0")
    agree(*operands(1, 2, 40, 50, 264, BFLOAT16), is_causal=True)
    agree(*operands(1, 2, 1, 1, 64, BFLOAT16))
    agree(*operands(70000, 1, 2, 2, 8, BFLOAT16))


@pytest.mark.gpu
def test_fused_pieces(only_fused, monkeypatch):
    monkeypatch.setattr(fused, "STORED_SCORES", 2 * 200 * 128)
    arrays = operands(2, 4, 200, 128, 64, BFLOAT16, key_heads=2)
    agree(*arrays, normal((200, 128), BFLOAT16), enable_gqa=True, is_causal=True)
    check_dropout((2, 4, 200, 128), np.float16, 0.1)
    monkeypatch.setattr(fused, "MOST_ELEMENTS", 4 * 130 * 64)
    with bc.dnn.options(deterministic=False):
        agree(*operands(2, 6, 130, 130, 64, BFLOAT16, key_heads=2), enable_gqa=True, is_causal=True)
