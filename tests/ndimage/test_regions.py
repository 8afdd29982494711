"""Labelling, binary morphology and measurements."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import ndimage
from baracuda.errors import ConvergenceError
from tests.conftest import open_device
from tests.ndimage.filtering import agree, reference, sample

KERNEL_DEVICES = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


def _check_label(x, structure=None, **options):
    expected, count = reference.label(x, structure, **options)
    labels, found = ndimage.label(x, structure, **options)
    assert type(found) is int and found == count
    np.testing.assert_array_equal(labels.get(), expected, f"with {structure}", strict=True)


def _symmetric(generator, ndim):
    half = generator.random((3,) * ndim) < generator.choice([0.2, 0.5])
    return half | np.flip(half)


@pytest.mark.parametrize("compiled_device", KERNEL_DEVICES, indirect=True)
def test_labels_are_scipys_for_any_structure(compiled_device):
    generator = np.random.default_rng(0)
    for _ in range(40):
        _check_label(generator.random((4, 6, 37)) < generator.choice([0.3, 0.6, 0.9]), _symmetric(generator, 3))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(100003,), (700, 1111), (90, 101, 70), (9, 1, 20, 31, 12), (70000, 2)])
def test_labels_of_large_arrays(shape, monkeypatch):
    monkeypatch.setattr("baracuda._engine.devices._default", "cuda:0")
    generator = np.random.default_rng(0)
    for density in (0.1, 0.31, 0.593, 0.9, 1):
        x = generator.random(shape) < density
        for structure in (None, np.ones((3,) * len(shape)), _symmetric(generator, len(shape))):
            _check_label(x, structure)


def test_labels_of_odd_inputs(device):
    for x in (np.array(3), np.zeros((0, 3)), np.ones((1, 1)), np.zeros((4, 4)), np.array([0, np.nan, -0.0, 0.5, 2])):
        _check_label(x)
    x = sample((9, 12), "?")
    _check_label(x.T[::-1])
    _check_label(x, output=np.uint8)
    output = bc.zeros((12, 9)).T
    assert ndimage.label(x, output=output) == reference.label(x)[1]
    assert np.array_equal(output.get(), reference.label(x)[0])


def test_label_refuses_what_scipy_does(device):
    x = bc.arange(600) % 2
    with pytest.raises(RuntimeError, match="insufficient bit-depth"):
        ndimage.label(x, output=np.uint8)
    with pytest.raises(RuntimeError, match="equal rank"):
        ndimage.label(x, np.ones((3, 3)))
    with pytest.raises(ValueError, match="equal to 3"):
        ndimage.label(x, np.ones(5))
    with pytest.raises(ValueError, match="not symmetric"):
        ndimage.label(x, [1, 1, 0])


def test_structures():
    for rank in range(4):
        for connectivity in range(5):
            expected = reference.generate_binary_structure(rank, connectivity)
            assert np.array_equal(ndimage.generate_binary_structure(rank, connectivity).get(), expected)
    for shape in (3, 3), (2, 4), (5,):
        structure = sample(shape, "?")
        for iterations in (1, 2, 3):
            assert np.array_equal(
                *[bc.asnumpy(m.iterate_structure(structure, iterations)) for m in (ndimage, reference)]
            )
    assert ndimage.iterate_structure(structure, 3, -1)[1] == [-3]


def check_random_morphology(generator, shape):
    x, mask = generator.random(shape) < generator.choice([0.05, 0.5, 0.95]), generator.random(shape) < 0.6
    sizes = generator.integers(1, 5, len(shape))
    structure, origin = generator.random(sizes) < 0.7, [int(generator.integers(-(n // 2), (n + 1) // 2)) for n in sizes]
    if generator.random() < 0.5:
        structure, origin = _symmetric(generator, len(shape)), [0] * len(shape)
    iterations = int(generator.choice([-1, 1, 2, 3]))
    window = {"origin": origin, "border_value": int(generator.integers(2))}
    agree("binary_hit_or_miss", x, structure, origin1=origin)
    if iterations < 1:
        structure[tuple(np.array(structure.shape) // 2 + origin)] = True
        agree("binary_fill_holes", x, structure, origin=origin)
        agree("binary_propagation", x, structure, mask, **window)
    for name in ("binary_erosion", "binary_dilation", "binary_opening", "binary_closing"):
        agree(
            name, x, structure, iterations, mask=mask if generator.random() < 0.5 else None, brute_force=True, **window
        )


def test_random_binary_morphology(device):
    generator = np.random.default_rng(0)
    for shape in [(9, 11), (5, 6, 7)] * 15:
        check_random_morphology(generator, shape)


@pytest.mark.parametrize("compiled_device", KERNEL_DEVICES, indirect=True)
def test_filling_holes_takes_no_iteration(compiled_device):
    x = sample((4, 20, 37), "?")
    with bc.profile() as profile:
        agree("binary_fill_holes", x, axes=(1, 2))
    assert profile.launches < 20


def test_binary_morphology_of_large_and_odd_arrays(device):
    x = reference.gaussian_filter(sample((300, 500), "f4"), 2) > 0
    agree("binary_opening", x * 2.5, np.ones((5, 3)), 2)
    agree("binary_erosion", x, None, 40, view=lambda x: x.T)
    agree("binary_fill_holes", x)
    agree("binary_dilation", x[:0])
    own = bc.asarray(x.astype("i2"))
    assert ndimage.binary_closing(own, output=own) is own
    assert np.array_equal(own.get(), reference.binary_closing(x))


def test_a_cycle_is_an_error_and_no_hang(device):
    with pytest.raises(ConvergenceError):
        ndimage.binary_dilation(bc.arange(9) == 4, [1, 0, 1], 0)


def _host(result):
    if isinstance(result, list | tuple):
        return type(result)(map(_host, result))
    return result.get() if isinstance(result, bc.ndarray) else result


STATISTICS = ["sum", "sum_labels", "mean", "variance", "standard_deviation", "minimum", "maximum", "median"]
PLACES = ["minimum_position", "maximum_position", "center_of_mass"]


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("name", STATISTICS + PLACES)
def test_measurements(device, name, dtype):
    x = np.random.default_rng(0).permutation(240).reshape(12, 20).astype(dtype)
    labels, count = reference.label(sample(x.shape, "?"))
    some = [count, 1, 0, 1] + [count + 5, -2] * (name != "median")
    cases = [(None, None), (labels, None), (labels, 2), (labels, some), (labels, range(1, count + 1))]
    cases += [(labels * 10**6, [2 * 10**6, 10**6]), (labels / 2, [0.5, 1.0]), (labels[0], [1, 0])][
        : 3 - ("pos" in name)
    ]
    for labels, index in cases:
        with np.errstate(all="ignore"):
            expected = getattr(reference, name)(x, labels, index)
        for given in (index, bc.asarray(index)) if isinstance(index, list) else (index,):
            result = getattr(ndimage, name)(bc.asarray(x), labels, given)
            assert isinstance(result, bc.ndarray if name in STATISTICS else type(expected))
            np.testing.assert_allclose(_host(result), expected, rtol=1e-6, strict=name in STATISTICS)


@pytest.mark.parametrize("engine", ["planned", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_measurements_of_many_regions(engine):
    x, index = sample((250, 260), "i2"), np.arange(1, 6600)
    labels = np.arange(x.size).reshape(x.shape) // 10
    on_device = [bc.asarray(each, device=open_device(engine)) for each in (x, labels)]
    for name in ("sum_labels", "minimum", "maximum"):
        assert np.array_equal(
            getattr(ndimage, name)(*on_device, index).get(), getattr(reference, name)(x, labels, index)
        )
    assert ndimage.find_objects(on_device[1]) == reference.find_objects(labels)


def test_ties_nans_and_empty_regions(device):
    x, labels = bc.array([2, 1, 1, 2, np.nan, 5, np.nan]), bc.array([1, 1, 1, 1, 2, 2, 3])
    found = _host(ndimage.extrema(x, labels, [1, 2, 3, 4]))
    np.testing.assert_array_equal(found[:2], [[1, 5, np.nan, 0], [2, np.nan, np.nan, 0]])
    assert found[2:] == ([(1,), (5,), (6,), (0,)], [(0,), (4,), (6,), (0,)])
    np.testing.assert_array_equal(ndimage.median(x, labels, [1, 4]).get(), [1.5, np.nan])
    assert ndimage.mean(x, labels, []).shape == (0,)


def test_find_objects_and_value_indices(device):
    labels = reference.label(sample((5, 9, 11), "f4") > 30)[0]
    labels[labels == 2] = 0
    for max_label in (0, 3, 200):
        assert ndimage.find_objects(labels, max_label) == reference.find_objects(labels, max_label)
    assert ndimage.find_objects(np.ones((3, 4), "u1")) == [(slice(0, 3), slice(0, 4))]
    found, expected = (each.value_indices(labels, ignore_value=0) for each in (ndimage, reference))
    assert list(found) == list(expected)
    assert all(np.array_equal(_host(found[key]), expected[key]) for key in expected)


def test_histograms_and_comprehensions(device):
    x = sample((12, 20), "u1")
    labels = reference.label(sample(x.shape, "?"))[0]
    for index in (None, 1):
        assert np.array_equal(*[bc.asnumpy(m.histogram(x, 0, 100, 7, labels, index)) for m in (ndimage, reference)])
    found, expected = (m.histogram(x, 0, 100, 7, labels, [1, 99, 2]) for m in (ndimage, reference))
    assert found[1] is None and np.array_equal(_host(list(found[::2])), list(expected[::2]))
    arguments = x, labels, [2, 99, 1], lambda values, places: (values * places).max(), float, -1, True
    assert np.array_equal(ndimage.labeled_comprehension(*arguments).get(), reference.labeled_comprehension(*arguments))
