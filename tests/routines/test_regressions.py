"""Ordinary NumPy code that GPU array libraries and fusing compilers have got wrong.

Floats may differ from NumPy's by 4 ULP, unless the case sets its own ``ulps`` or ``atol``. A case named ``*_exact``
allows no difference, not even in the sign of a zero. One named ``*_raises`` must raise NumPy's exception.
"""

import numpy as np
import pytest

from tests.compare import compare, noise

nan, inf = np.nan, np.inf
f16, f32 = np.float16, np.float32

# Promotion


def case_copyto_casts_python_numbers_as_arrays_exact(xp):
    real, whole = xp.zeros(2, f32), xp.zeros(2, np.int32)
    xp.copyto(real, 1 + 2j, casting="unsafe")
    xp.copyto(whole, 3 - 2j, casting="unsafe", where=xp.asarray([True, False]))
    return real, whole


def case_a_sum_that_starts_from_minus_zero_exact(xp):
    x = xp.asarray([[-0.0] * 40, [-0.0] * 39 + [0.0], [-1.0, 1.0] * 20, [-2.0] * 40], f32)
    z = xp.asarray([complex(-0.0, -0.0), complex(-0.0, 0.0)])
    sums = [x.sum(axis=1, initial=start) for start in (-0.0, 0.0, None, x[0, 0])]
    return *sums, x.sum(axis=1, initial=-0.0, where=xp.signbit(x) & (x == 0)), z.sum(initial=complex(-0.0, -0.0))


def case_python_scalars_are_weak(xp):
    """Python scalars take the array's dtype; NumPy scalars and 0-d arrays promote it."""
    x = xp.asarray([0.5, 3.25], dtype=f32)
    u = xp.asarray([7, 250], dtype=np.uint8)
    return x + 0.1, x + np.float64(0.1), x * 2j, u + 9, u + np.int16(9), u + xp.asarray(9)


def case_python_int_out_of_range_raises(xp):
    """Adding a Python int that the dtype cannot hold neither wraps nor promotes."""
    return xp.asarray([4, 5], dtype=np.int8) + 200


def case_compare_with_out_of_range_python_int(xp):
    """Comparisons use the Python int's true value, even outside the dtype's range."""
    u = xp.asarray([0, 44, 255], dtype=np.uint8)
    return u < 300, u == 300, u > -1, u != -1


def case_floor_and_ceil_keep_integers(xp):
    """Rounding an integer array keeps its dtype and every digit."""
    x = xp.asarray([2**60 + 1, -9], dtype=np.int64)
    return xp.floor(x), xp.ceil(x), xp.trunc(x)


# Integer arithmetic


def case_integer_division_floors(xp):
    """Quotients round down and remainders take the divisor's sign, with no overflow."""
    a = xp.asarray([-11, 11, -11, -12, 125, -128], dtype=np.int8)
    b = xp.asarray([4, -4, -4, 4, -50, 127], dtype=np.int8)
    return a // b, a % b, *xp.divmod(a, b), xp.fmod(a, b)


def case_integer_division_by_zero(xp):
    """An integer quotient or remainder by zero is zero."""
    a = xp.asarray([17, -6, 0, 9], dtype=np.int32)
    b = xp.asarray([0, 0, 0, 2], dtype=np.int32)
    return a // b, a % b, a.astype(np.uint64) // 0


def case_shift_past_bit_width(xp):
    """Shift counts of the dtype's width or more shift every bit out."""
    x = xp.asarray([[93], [-93]], dtype=np.int32)
    n = xp.asarray([3, 31, 32, 34, 65], dtype=np.int32)
    return x << n, x >> n, xp.asarray([201], dtype=np.uint8) >> 33


def case_integer_power_keeps_every_digit(xp):
    """Integer powers beyond 2**53 are exact, and wrap on overflow."""
    base = xp.asarray([3, -7, 1000003, 3], dtype=np.int64)
    return base ** xp.asarray([39, 21, 3, 41]), base**3


# Special floating-point values


def case_float32_subnormals_exact(xp):
    """Subnormal float32 values survive as both operands and results."""
    x = xp.asarray([3e-38, -7e-41, 4e-45], dtype=f32)
    return x * 0.125, x + x, x / 3, x != 0


def case_sign_of_special_values_exact(xp):
    """The sign of NaN is NaN; negation and abs treat zeros by their sign bit."""
    x = xp.asarray([-inf, -2.5, -0.0, 0.0, nan, inf])
    return xp.sign(x), -x, abs(x), 1 / x


def case_float_floor_divide_exact(xp):
    """Floor division of floats is not floor(a / b), at infinity or near a whole quotient."""
    a = xp.asarray([5.0, -5.0, inf, 2.0, -6.0])
    b = xp.asarray([-inf, inf, 7.0, 0.2, 3.0])
    return a // b, a % b


def case_complex_branch_cut(xp):
    """The sign of a zero imaginary part picks the side of the cut for sqrt and log."""
    z = xp.asarray([complex(-9, 0.0), complex(-9, -0.0), complex(-0.3, -0.0)], dtype=np.complex64)
    return xp.sqrt(z), xp.log(z), xp.angle(z)


# Empty arrays, strides and overlap


def case_scan_of_empty_and_0d(xp):
    """Scans accept an axis of length zero and a 0-d array, and widen small integers."""
    empty = xp.zeros((4, 0, 2), dtype=np.int16)
    point = xp.asarray(6, dtype=np.uint8)
    return xp.cumsum(empty, axis=1), xp.cumprod(empty, axis=1), xp.cumsum(point)


def case_expression_between_reversed_views(xp):
    """An expression can read from and be stored to views with negative strides."""
    x = xp.asarray(np.arange(35.0).reshape(5, 7))
    out = xp.zeros((5, 7))
    out[::-1, ::-2] = x[::-1, 3::-1] * 3 + 1
    return out


def case_in_place_with_own_transpose(xp):
    """An in-place update reads its overlapping operand as it was beforehand."""
    x = xp.asarray(np.arange(700 * 700).reshape(700, 700))
    x -= x.T
    return x


def case_write_to_broadcast_view_raises(xp):
    """A broadcast view is read-only."""
    view = xp.broadcast_to(xp.asarray([2.0, 3.0]), (500, 2))
    view *= 2
    return view


# Advanced indexing


def case_repeated_index_keeps_last_value(xp):
    """When a 1-D index repeats in an assignment, the last value stays."""
    x = xp.zeros(9, dtype=np.int64)
    x[xp.asarray(np.arange(50_000) % 7)] = xp.arange(50_000)
    return x


def case_index_out_of_bounds_raises(xp):
    """An index array past the end is an error; it does not wrap or clamp."""
    return xp.asarray([10, 20, 30])[xp.asarray([1, 3])]


def case_mask_of_wrong_length_raises(xp):
    """A boolean mask beside an index array must match its axis."""
    return xp.ones((4, 5))[xp.asarray([3, 0]), xp.asarray([True, False, True])]


# Reductions


def case_reduce_with_where_and_initial(xp):
    """Reductions take where= and initial=, here over a tuple of axes."""
    x = xp.asarray(np.arange(24).reshape(2, 3, 4) - 9)
    keep = xp.asarray([[True], [False], [True]]) & (x % 3 != 0)
    return (
        xp.max(x, axis=(0, 2), where=keep, initial=-50),
        xp.min(x, axis=(0, -1), where=keep, initial=-4, keepdims=True),
        xp.sum(x, axis=(1, 2), where=keep),
    )


def case_argmax_finds_first_nan(xp):
    """Extremes propagate NaN, and their arg forms point at the first one."""
    host = noise((2, 3000), f32)
    host[0, [1700, 2900]] = nan
    x = xp.asarray(host)
    return x.argmax(axis=1), x.argmin(axis=1), x.max(axis=1), xp.nanmin(x, axis=1)


def case_nanargmax_fills_out(xp):
    """The NaN-skipping arg reductions write to out=, for integer input too."""
    a, b = xp.full(2, -1, dtype=np.intp), xp.full(2, -1, dtype=np.intp)
    xp.nanargmax(xp.asarray([[4, 9, 2], [1, 3, 8]]), axis=1, out=a)
    xp.nanargmin(xp.asarray([[nan, 9, 2], [5, 3, nan]]), axis=1, out=b)
    return a, b


def case_float16_mean_does_not_overflow(xp):
    """A float16 mean accumulates in a wider type."""
    x = xp.full((3, 800), 1536, dtype=f16)
    return x.mean(), x.mean(axis=1)


def case_long_float32_sum_is_accurate(xp):
    """A long float32 sum stays close to the accuracy of pairwise summation."""
    x = xp.full(3_000_000, 0.7, dtype=f32)
    return x.sum(), x.mean()


case_long_float32_sum_is_accurate.ulps = 32


def case_median_propagates_nan(xp):
    """A NaN makes the median or percentile of its row NaN; nanmedian skips it."""
    x = xp.asarray([[8, nan, 2, 6, 4], [9, 1, 7, 3, 5]])
    return xp.median(x, axis=1), xp.percentile(x, 25, axis=1), xp.nanmedian(x, axis=1)


# Sorting, counting and rearranging


def case_nan_sorts_last(xp):
    """NaNs of either sign go last in sort, searchsorted and unique."""
    x = xp.asarray([4, nan, -inf, 1.5, -nan, inf, 1.5, -3])
    ordered = xp.sort(x)
    places = xp.searchsorted(ordered, xp.asarray([nan, inf, 1.5]))
    return ordered, xp.argsort(x, kind="stable"), places, *xp.unique(x, return_counts=True)


def case_pad_wider_than_array(xp):
    """Wrapped padding stays periodic when it is uneven and wider than the array."""
    x = xp.asarray([5, 6, 7])
    return xp.pad(x, (1, 11), mode="wrap"), xp.pad(x, (10, 2), mode="wrap")


def case_repeat_with_array_of_counts(xp):
    """Repeat counts may be an array, and may include zero."""
    x = xp.asarray([[1, 2, 3], [4, 5, 6]])
    return xp.repeat(x, xp.asarray([2, 0, 3]), axis=1)


def case_histogram_with_list_of_edges(xp):
    """Edges may be a plain list, and only the last bin includes its right edge."""
    return xp.histogram(xp.asarray([-1, 0, 2, 2, 4.5, 9, 9, 9.5]), bins=[0, 2, 5, 9])


# Products, linear algebra and FFT


def case_einsum_broadcasts_named_axis(xp):
    """A named axis of length one broadcasts against its namesake."""
    a = xp.asarray([[1, 2, 3, 4], [5, 6, 7, 8]])
    return xp.einsum("ij,jk->ik", a, xp.asarray([[2, -3, 5]]))


def case_matmul_of_integers_and_booleans(xp):
    """Integer products are exact beyond 2**53, and boolean ones stay boolean."""
    a = xp.asarray(np.arange(12).reshape(2, 2, 3) + 2**29 + 1)
    ones = xp.ones((2, 256), dtype=bool)
    return a @ a.transpose(0, 2, 1), ones @ ones.T


def case_inverse_of_singular_matrix_raises(xp):
    """One singular matrix in a batch makes inv raise LinAlgError."""
    return xp.linalg.inv(xp.asarray([[[2.0, 0], [1, 1]], [[4, 8], [1, 2]]]))


def case_determinant_of_singular_and_empty(xp):
    """A singular matrix has determinant zero, and a 0 by 0 one has determinant one."""
    batch = xp.asarray([[[0, 3, 1], [0, 5, 2], [0, 7, 4]], [[2, 0, 0], [0, 0, 1], [0, 1, 0]]])
    return xp.linalg.det(batch.astype(f32)), xp.linalg.det(xp.zeros((2, 0, 0)))


def case_inverse_real_fft_keeps_its_input(xp):
    """A complex-to-real transform leaves its input as it was."""
    spectrum = xp.asarray(np.fft.rfftn(noise((8, 16, 16))))
    return xp.fft.irfftn(spectrum), spectrum


case_inverse_real_fft_keeps_its_input.ulps = 64


def case_real_fft_with_odd_length_and_norm(xp):
    """The scale of a padded or cropped transform follows n=, not the input length."""
    spectrum = xp.fft.rfft(xp.asarray(noise(10)), n=15, norm="ortho")
    return spectrum, xp.fft.irfft(spectrum, n=15, norm="ortho"), xp.fft.irfft(spectrum, n=7)


case_real_fft_with_odd_length_and_norm.atol = 1e-13


# Fusion


def case_products_are_rounded_before_subtraction_exact(xp):
    """No fused multiply-add: equal products cancel, so a vector crossed with itself is 0."""
    a, b, c = (xp.asarray(noise((40, 3), f32, seed)) for seed in range(3))
    return a * b - c, a * b - b.copy() * a.copy(), xp.cross(a, a)


def case_add_then_subtract_exact(xp):
    """(a + b) - b keeps the rounding of the sum, as compensated summation needs."""
    results = []
    for dtype, big in (f16, 300), (f32, 3e6), (np.float64, 3e15):
        a, b = xp.asarray(noise(20, dtype)), xp.full(20, big, dtype=dtype)
        results += [a + b - b, a - (a + big - big)]
    return tuple(results)


def case_scalar_constants_keep_every_digit_exact(xp):
    """Python floats reach a fused expression with no digit lost."""
    x, y = xp.asarray(noise(50, f32)), xp.asarray(noise(50))
    return (x + 1) * (1 / 7) * (10 / 9), (y + 1) * (0.1 + 0.2)


def case_float_to_int_and_back_exact(xp):
    """A cast through an integer type truncates toward zero, even mid-expression."""
    x = xp.asarray([-5.75, -0.5, 0.99, 2.5, 16000.7], dtype=f32)
    return (x * 2).astype(np.int16).astype(f32) * 0.5, x.astype(bool).astype(f32)


def case_cast_chain_feeds_matmul(xp):
    """Each cast in a chain from unsigned to signed to float converts values."""
    u = xp.asarray([[3, 200, 129], [255, 1, 77]], dtype=np.uint8)
    wide, wrapped = u.astype(np.int32).astype(f32), u.astype(np.int8).astype(f32)
    return wide @ wrapped.T


def case_outputs_keep_their_own_shapes(xp):
    """Results computed together are not broadcast to a common shape."""
    row = xp.asarray([1.0, 4.0, 9.0]) * 2
    return row + xp.ones((5, 3)), row, row[0] - 1


def case_input_changed_after_use(xp):
    """Copies and expressions see their input as it was when they were written."""
    source, target = xp.asarray([2.0, 4.0, 6.0, 8.0]), xp.zeros(4)
    target[:] = source[:]
    whole, part = source * 10 + 1, source[1:3] - 0.5
    source *= -1
    source[2:][0] = 99
    return source, target, whole, part


def case_same_array_passed_twice(xp):
    """The same statements give the right answer for separate, equal and overlapping inputs."""

    def step(a, b):
        a += 5
        return a * b

    x, y, z = xp.arange(6), xp.arange(6), xp.arange(9)
    return step(x, xp.arange(6)), step(y, y), step(z[3:], z[:6]), x, y, z


CASES = {name.removeprefix("case_"): case for name, case in dict(globals()).items() if name.startswith("case_")}


def check(name):
    case = CASES[name]
    ulps = 0 if name.endswith("_exact") else getattr(case, "ulps", 4)
    compare(case, ulps=ulps, atol=getattr(case, "atol", 0), raises=name.endswith("_raises"))


@pytest.mark.parametrize("name", CASES)
def test_case(name, device):
    check(name)
