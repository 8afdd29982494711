import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda import dnn, errors
from baracuda.dnn._losses import ctc_walk
from tests.conftest import open_device
from tests.dnn.support import FLOATS, assert_close, check, normal, pytorch

REDUCTIONS = ("none", "mean", "sum")
WEIGHT = np.array([0.5, 2, 1, 0, 3])


def labels(shape, classes=5, least=0):
    return np.random.default_rng(1).integers(least, classes, shape)


def check_weighted(name, x, target, weight, **options):
    """Class weights have no gradient, so PyTorch gets them as a constant."""
    torch = pytorch()

    def theirs(x, target, **options):
        return getattr(torch.nn.functional, name)(
            x, target, None if weight is None else torch.tensor(weight), **options
        )

    ours = {"weight": None if weight is None else weight.astype(x.dtype)}
    check(name, x, target, theirs=theirs, ours=ours, save=name == "cross_entropy", **options)


def test_cross_entropy_with_every_option(device):
    x, classes = 3 * normal((6, 5, 2)), labels((6, 2))
    classes[0, 1] = -100
    probabilities = np.exp(normal(x.shape, seed=1)) / 5
    for reduction, weight in itertools.product(REDUCTIONS, (None, WEIGHT)):
        check_weighted("nll_loss", x, classes, weight, reduction=reduction)
        for smoothing, target in itertools.product((0.0, 0.25), (classes, probabilities)):
            check_weighted("cross_entropy", x, target, weight, reduction=reduction, label_smoothing=smoothing)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_cross_entropy_of_each_dtype(device, dtype):
    check("cross_entropy", normal((7, 50), dtype), labels(7, 50), label_smoothing=0.1, save=True)


def test_cross_entropy_of_awkward_inputs(device):
    x = normal((4, 5))
    x[0] += 1e6
    x[1, 0], x[2, :4] = -np.inf, -1e4
    for target in [1, 2, 4, 0], [1, 0, 0, 3]:
        check("cross_entropy", x, np.array(target), reduction="none", save=True)
    check("cross_entropy", x, np.array([1, 0, 2, 0], np.uint8), ignore_index=0)
    for reduction in REDUCTIONS:
        check("cross_entropy", x, np.full(4, 7), ignore_index=7, reduction=reduction)
        check("cross_entropy", x[:0], labels(0), reduction=reduction, save=True)
        check("cross_entropy", x[3], np.array(2), reduction=reduction, save=True)
    x, target = normal((2, 3, 5)), labels((2, 3))
    flat = dnn.cross_entropy_backward(1, x.reshape(6, 5), target.ravel()).get()
    assert_close(dnn.cross_entropy_backward(1, x, target, channels_last=True), flat.reshape(x.shape))


def test_a_class_out_of_range_is_refused(device):
    x = bc.ones((3, 5))
    for target, place in itertools.product(([0, 5, 1], [0, -1, 1], [-100, -7, 1], [-100, 9, -200]), (list, bc.array)):
        for function in dnn.cross_entropy, dnn.nll_loss, lambda *each: dnn.cross_entropy_backward(1, *each):
            with pytest.raises(errors.IndexingError, match="out of bounds for 5 classes"):
                function(x, place(target))
    target = bc.asarray([0, 1, 2])
    for _ in range(3):
        assert float(dnn.cross_entropy(x, target)) == pytest.approx(np.log(5))
    target[1] = 5
    with pytest.raises(errors.IndexingError):
        dnn.cross_entropy(x, target)


def log_probabilities(shape, dtype=np.float64):
    x = normal(shape, float)
    return (x - np.log(np.exp(x).sum(-1, keepdims=True))).astype(dtype)


@pytest.mark.parametrize("classes", [4, 30])
def test_ctc_with_every_option(device, classes):
    x, targets = log_probabilities((12, 5, classes)), labels((5, 6), 4, 1)
    steps, lengths = [12, 9, 3, 7, 12], [5, 3, 4, 0, 6]  # the third cannot be aligned
    joined = np.concatenate([row[:n] for row, n in zip(targets, lengths, strict=True)])
    for reduction, zeroed in itertools.product(REDUCTIONS, (False, True)):
        for each in targets, joined:
            check("ctc_loss", x, each, steps, lengths, 0, reduction, zeroed, save=True, ulps=64)
    check("ctc_loss", x, targets - 1, np.array(steps), np.array(lengths), blank=3, zero_infinity=True, ulps=64)
    check("ctc_loss", x[:, 0], targets[0, :4], np.array(11), np.array(4), reduction="none", ulps=64)
    all_blank = dnn.ctc_loss_backward(1, x, targets[:, :0], [12] * 5, [0] * 5, reduction="sum")
    assert_close(all_blank, np.exp(x) - (np.arange(classes) == 0))


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_ctc_of_each_dtype(device, dtype):
    check("ctc_loss", log_probabilities((10, 2, 6), dtype), labels((2, 3), 6, 1), [10, 8], [3, 2], save=True)


def test_ctc_sums_over_every_alignment(device):
    x, total = log_probabilities((5, 3)), 0
    x[1, 2] = -np.inf
    for path in itertools.product(range(3), repeat=5):
        if [label for label, _ in itertools.groupby(path) if label] == [1, 1, 2]:
            total += np.exp(x[range(5), path].sum())
    assert float(dnn.ctc_loss(x, [1, 1, 2], 5, 3, reduction="sum")) == pytest.approx(-np.log(total))
    assert bc.isfinite(dnn.ctc_loss_backward(1, x, [1, 1, 2], 5, 3)).all()


def test_ctc_of_nothing_and_of_bad_labels(device):
    for steps in 0, 3:
        x = log_probabilities((steps, 2, 3))
        assert dnn.ctc_loss(x, [[-1], [1]], [0, 0], [0, 1], reduction="none").tolist() == [0, np.inf]
        assert not dnn.ctc_loss_backward(1, x, [[-1], [1]], [0, 0], [0, 1]).any()
    assert float(dnn.ctc_loss(x[:, :0], [], [], [], reduction="sum")) == 0
    for label, place in itertools.product((-1, 3), (list, bc.array)):
        assert bc.isfinite(dnn.ctc_loss(x, place([[1, label], [2, 1]]), [3, 3], [1, 2]))  # padding may be anything
        for targets in [[1], [label]], [1, label]:
            with pytest.raises(errors.IndexingError):
                dnn.ctc_loss(x, place(targets), [3, 3], [1, 1])


@pytest.mark.parametrize("name", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("states", "steps"), [(9, 7), (1101, 600), (2201, 20)])
def test_the_kernel_walks_as_numpy_does(name, states, steps):
    steps = steps if name == "cuda" else min(steps, 20)
    lengths = np.array([[steps, steps - 2, 0], [states // 2, 2, 1]])
    classes = np.where(np.arange(states) % 2, labels((3, states), 4, 1), 0)
    arrays = normal((3, steps, states), float), classes, lengths
    got, want = (
        ctc_walk.walk(*[bc.asarray(each, device=device) for each in arrays], both_ways=True).get()
        for device in (open_device(name), "cpu")
    )
    for sequence, (rows, count) in enumerate(lengths.T):
        for way in 0, 1:
            part = way, sequence, slice(rows + 1 - way), slice(2 * count + 1)
            np.testing.assert_allclose(got[part], want[part], rtol=1e-12, atol=1e-12)
