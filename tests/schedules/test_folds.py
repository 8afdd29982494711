"""Reductions short enough to be a plain loop inside a map."""

import numpy as np

from tests.compare import sample
from tests.schedules.support import check, check_tiers, on_cases, on_devices, on_dtypes, signed_noise

f32 = np.float32


@on_dtypes("float32")
def test_every_reduction(compiled_device, dtype):
    def reductions(xp, a):
        return [each(a, axis=1) for each in (xp.sum, xp.max, xp.min, xp.argmax, xp.argmin, xp.any, xp.all)]

    for rows in (2, 255, 1031):
        check(compiled_device, reductions, sample((rows, 4), dtype))


@on_devices("length", [3, 32], [1, 2, 5, 8, 12, 16, 31])
def test_lengths(compiled_device, length):
    for rows in (40, 1500):
        check(compiled_device, lambda xp, a: (a * a).sum(axis=1), sample((rows, length), f32))


def _heavy(xp, a):
    for step in range(8):
        a = (a * 3 + step) % 7
    return a


def _centre_in_place(xp, a):
    a -= a.max(axis=2, keepdims=True)
    return ()


FOLDS = {
    "rolled": lambda xp, a: (_heavy(xp, a).sum(axis=(1, 2)), _heavy(xp, a).reshape(len(a), -1).argmax(axis=1)),
    "nested": lambda xp, a: a.sum(axis=2).argmin(axis=1),
    "nested_rolled": lambda xp, a: _heavy(xp, a).sum(axis=2).max(axis=1),
    "nested_shared": lambda xp, a: ((a[:, :1, :] - a[0]) ** 2).sum(axis=2).argmin(axis=1),
    "separate_axes": lambda xp, a: a.transpose(1, 0, 2)[::-1].sum(axis=(0, 2)),
    "middle_axis": lambda xp, a: a.max(axis=1),
    "first_axis": lambda xp, a: xp.ascontiguousarray(a.T).sum(axis=0),
    "inner_store": lambda xp, a: a - a.sum(axis=2, keepdims=True),
    "inner_and_outer_store": lambda xp, a: (total := a.sum(axis=2), a * total[..., None]),
    "rolled_inner_store": lambda xp, a: _heavy(xp, a - a.sum(axis=(1, 2), keepdims=True)),
    "in_place": _centre_in_place,
    "to_one_value": lambda xp, a: a[0].sum(),
    "of_a_broadcast": lambda xp, a: xp.broadcast_to(a[:, :1, 0], (len(a), 7)).sum(axis=1),
    "of_a_gather": lambda xp, a: a[:, 0, :][:, a[0, :, 0] % 4].sum(axis=1),
    "product": lambda xp, a: a[..., :3] @ a[0, :3],
    "inside_a_long_one": lambda xp, a: a.max(axis=2).sum(axis=0),
    "after_a_long_one": lambda xp, a: a.max(axis=0).sum(axis=1),
}


@on_cases(FOLDS, "rolled", "nested_shared", "separate_axes", "inner_and_outer_store", "rolled_inner_store", "in_place")
def test_shapes_of_loop(compiled_device, case):
    for rows in (41, 1027):
        check(compiled_device, FOLDS[case], sample((rows, 6, 4), np.int32))


@on_dtypes("float32", kinds="fc")
def test_tiers_give_the_same_bits(compiled_device, dtype):
    def sums(xp, a):
        return (a * a).transpose(2, 0, 1).sum(axis=(0, 2))

    check_tiers(compiled_device, sums, signed_noise((301, 7, 4), dtype))
