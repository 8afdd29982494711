import numpy as np
import pytest

import baracuda as bc
from tests.compare import NUMPY_DTYPES, cases, compare, noise, sample

COPYING = ["edge", "wrap", "reflect", "symmetric"]
MODES = [
    *[(mode, {}) for mode in ("constant", *COPYING, "linear_ramp", "maximum", "minimum", "median")],
    ("constant", {"constant_values": (1, 2)}),
    ("linear_ramp", {"end_values": (3, 0.5)}),
    ("maximum", {"stat_length": (1, 2)}),
    ("mean", {"stat_length": 2}),
    ("reflect", {"reflect_type": "odd"}),
    ("symmetric", {"reflect_type": "odd"}),
]
each_mode = pytest.mark.parametrize(("mode", "keywords"), MODES, ids=str)


@each_mode
def test_modes(device, mode, keywords):
    def pad(xp, a):
        arrays = a, a.T, a[::-1, ::2], a[:1]
        return [xp.pad(each, width, mode, **keywords) for each in arrays for width in (0, 1, ((0, 2), (13, 9)))]

    compare(pad, noise((3, 4)))


@each_mode
def test_modes_when_planned(planned_device, mode, keywords):
    compare(lambda xp, a: xp.pad(a * 2, ((2, 1), (0, 0), (7, 12)), mode, **keywords) + 1, noise((3, 2, 4)))


@each_mode
def test_each_dtype_and_degenerate_shapes(monkeypatch, mode, keywords):
    monkeypatch.setattr("baracuda._engine.devices._default", "cpu")
    for dtype in NUMPY_DTYPES:
        compare(lambda xp, a: xp.pad(a, (2, 7), mode, **keywords), sample(4, dtype))
    compare(lambda xp: (xp.pad(3.0, 2, mode, **keywords), xp.pad(xp.ones((0, 2)), ((0, 0), (1, 2)), mode, **keywords)))


@pytest.mark.parametrize("mode", COPYING)
def test_every_width_about_the_period(planned_device, mode):
    for n in 1, 2, 3:
        widths = [(before, after) for before in range(0, 8, 3) for after in range(6)]
        compare(lambda xp, a, widths: [xp.pad(a, width, mode) for width in widths], np.arange(n), widths)


def _mark_ends(row, widths, axis, keywords):
    row[: widths[0]] = keywords["mark"] + axis
    row[len(row) - widths[1] :] = row.max()


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: [xp.pad(a, width) for width in ((1,), [[1, 2]], [[1], [2]], np.int8(2), xp.asarray([1, 2]))],
        lambda xp, a: [xp.pad(a, 1, constant_values=each) for each in (-0.0, np.nan, (0.0, -0.0), ((1, 2), (3, 4)))],
        lambda xp, a: [xp.pad(a, 1, constant_values=each) for each in (a.max(), a[0, :2], a[:2, :2], [a.min(), 7])],
        lambda xp, a: (xp.pad(a.astype(int), 1, constant_values=2.7), xp.pad(a[:0], 1), xp.pad([1, 2], 1)),
        lambda xp, a: xp.pad(a, 3, "linear_ramp", end_values=a[:2, :2]),
        lambda xp, a: xp.pad(a.astype(np.float32), 7, "linear_ramp", end_values=((0.1, 1), (2, 3))),
        lambda xp, a: (xp.pad(a.astype(int), 2, "mean", stat_length=(2, 99)), xp.pad(a[0], 1, "mean")),
        lambda xp, a: xp.pad(a, 1, "mean", stat_length=(0, 1)),
        lambda xp, a: xp.pad(a, (1, 2), "empty")[1:-2, 1:-2] + 0,
        lambda xp, a: xp.pad(a, ((1, 2), (2, 0)), _mark_ends, mark=7),
    ),
)
def test_arguments(device, function):
    compare(function, sample((3, 4)))


def test_widths_by_axis(device):
    a = sample((2, 3, 4))
    got = bc.pad(a, {0: 1, -1: (2, 3)}, "edge")
    np.testing.assert_array_equal(got.get(), np.pad(a, ((1, 1), (0, 0), (2, 3)), "edge"))
    with pytest.raises(IndexError):
        bc.pad(a, {3: 1})


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.pad(a, -1),
        lambda xp, a: xp.pad(a, 1.0),
        lambda xp, a: xp.pad(a, (1, 2, 3)),
        lambda xp, a: xp.pad(a, [(1, 2)] * 3),
        lambda xp, a: xp.pad(a, [(1, 2), (3,)]),
        lambda xp, a: xp.pad(a, 1 << 26),
        lambda xp, a: xp.pad(a, 1, "mirror"),
        lambda xp, a: xp.pad(a, 1, "edge", constant_values=1),
        lambda xp, a: xp.pad(a, 1, constant_values=(1, 2, 3)),
        lambda xp, a: xp.pad(a, 1, constant_values="one"),
        lambda xp, a: xp.pad(a, 1, "maximum", stat_length=0),
        lambda xp, a: xp.pad(a, 1, "mean", stat_length=-1),
        lambda xp, a: xp.pad(a[:0], 1, "wrap"),
    ),
)
def test_errors(device, function):
    compare(function, sample((3, 4)), raises=True)


def test_compiled_kernels(compiled_device):
    compare(lambda xp, a: sum(xp.pad(a, (2, 3), mode) for mode in COPYING), sample((40, 50), np.float32))


@pytest.mark.parametrize("mode", ["constant", *COPYING])
def test_common_modes_take_one_pass_and_one_small_kernel(planned_device, mode):
    a = bc.asarray(sample((200, 200)))
    for _ in range(3):  # recorded plainly, traced, and replayed
        with bc.profile() as profile:
            padded = bc.pad(a, 1, mode).get()
        assert (profile.launches, profile.transfers) == (2, 1)
        np.testing.assert_array_equal(padded, np.pad(a.get(), 1, mode))


@pytest.mark.parametrize("planned_device", ["planned"], indirect=True)
@pytest.mark.parametrize("mode", COPYING)
def test_a_pad_fuses_with_a_stencil(planned_device, mode):
    def second_difference(a):
        padded = bc.pad(a, 1, mode)
        return padded[2:] - 2 * padded[1:-1] + padded[:-2]

    a = bc.asarray(sample(20_000))
    with bc.profile() as profile:
        second_difference(a).get()
    assert profile.launches == 1
