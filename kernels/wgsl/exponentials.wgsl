// Exponentials, logarithms, powers and the hyperbolic functions. WGSL has none in float64, and its float32 ones may be
// wrong by hundreds of ULP, so float32 rounds these. Each reduces its argument and sums a Taylor series.

#once
const ln2 = 0x1.62e42fefa39efp-1;
const ln2_tail = 0x1.abc9e3b39803fp-56;
const log2e = 0x1.71547652b82fep+0;
const log10e = 0x1.bcb7b1526e50ep-2;
const log10e_tail = 0x1.95355baaafad3p-57;
// The first has 40 bits, so that its product with an exponent is exact.
const ln2_short = 0x1.62e42fefa2p-1;
const ln2_rest = 0x1.9ef35793c7673p-41;

// Four more steps of Horner's rule.
fn horner(x: f64, sum: f64, a: f64, b: f64, c: f64, d: f64) -> f64 { return (((sum * x + a) * x + b) * x + c) * x + d; }

// e^x = 2^doublings * (1 + excess)
struct Exponential { doublings: i32, excess: f64 }

fn exponential(x: f64, tail: f64) -> Exponential {
    let near = abs(x) < 1100.0;
    let high = select(copysign_f64(1100.0, x), x, near);
    let k = rint_f64(high * log2e);
    let r = add_f64(subtract_f64(high, k * ln2_short), select(0.0lf, tail, near) - k * ln2_rest);
    var sum = horner(r, 1.0 / 87178291200.0, 1.0 / 6227020800.0, 1.0 / 479001600.0, 1.0 / 39916800.0, 1.0 / 3628800.0);
    sum = horner(r, sum, 1.0 / 362880.0, 1.0 / 40320.0, 1.0 / 5040.0, 1.0 / 720.0);
    sum = horner(r, sum, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5);
    return Exponential(i32(k), add_f64(r, multiply_f64(r * r, sum)));
}

// 2^shift * e^(x + tail)
fn scaled_exp(x: f64, tail: f64, shift: i32) -> f64 {
    let e = exponential(x, tail);
    return select(ldexp_f64_i32(1.0 + e.excess, e.doublings + shift), x, isnan_f64(x));
}

fn exp_f64(x: f64) -> f64 { return scaled_exp(x, 0.0, 0); }

fn exp2_f64(x: f64) -> f64 {
    let near = clip_f64(x, -1100.0, 1100.0);
    let whole = rint_f64(near);
    return scaled_exp(subtract_f64(near, whole) * ln2, 0.0, i32(whole));
}

fn expm1_f64(x: f64) -> f64 {
    let e = exponential(x, 0.0);
    let one = two_to_f64(-clamp(e.doublings, -60, 60));
    let result = ldexp_f64_i32(e.excess + subtract_f64(1.0, one), max(e.doublings, -60));
    return select(result, x, isnan_f64(x) | iszero_f64(x));
}

// x = 2^doublings * (1 + excess), where the last factor is within a factor of the square root of two from 1.
fn near_one(x: f64) -> Exponential {
    let mantissa = frexp_mantissa_f64(x);
    let low = mantissa < 0.7071067811865476;
    return Exponential(frexp_exponent_f64(x) - i32(low), subtract_f64(select(mantissa, mantissa * 2.0, low), 1.0));
}

// With s = f / (2 + f), log(1 + f) = 2 s + 2 s^3 / 3 + s^5 * log_series(s^2).
fn log_series(z: f64) -> f64 {
    var sum = horner(z, 2.0 / 27.0, 2.0 / 25.0, 2.0 / 23.0, 2.0 / 21.0, 2.0 / 19.0);
    sum = horner(z, sum, 2.0 / 17.0, 2.0 / 15.0, 2.0 / 13.0, 2.0 / 11.0);
    return ((sum * z + 2.0 / 9.0) * z + 2.0 / 7.0) * z + 2.0 / 5.0;
}

fn log_near_one(f: f64) -> f64 {
    let s = f / (2.0 + f);
    let z = s * s;
    return subtract_f64(f, multiply_f64(s, f - z * (2.0 / 3.0 + z * log_series(z))));
}

// The logarithm of a positive, finite number, to about 65 bits.
fn log_pair(x: f64) -> vec2<f64> {
    let parts = near_one(x);
    let f = parts.excess;
    let divisor = two_sum(2.0, f);
    let high = divide_f64(f, divisor.x);
    let back = two_product(high, divisor.x);
    let s = vec2(high, (subtract_f64(subtract_f64(f, back.x), back.y) - high * divisor.y) / divisor.x);
    let z = pair_product(s, s);
    let series = pair_sum(vec2<f64>(2.0 / 3.0, 0x1.5555555555555p-55), vec2(z.x * log_series(z.x), 0.0));
    let k = f64(parts.doublings);
    return pair_sum(two_sum(k * ln2_short, k * ln2_rest), pair_sum(s * 2.0, pair_product(pair_product(z, s), series)));
}

fn log_or_special(x: f64, result: f64) -> f64 {
    let special = select(select(x, nan_f64(), signbit_f64(x)), negative_f64(infinity_f64()), iszero_f64(x));
    return select(special, result, bits_f64(x) - 1 < exponent_mask_f64 - 1);
}

fn log_f64(x: f64) -> f64 {
    let parts = near_one(x);
    let k = f64(parts.doublings);
    return log_or_special(x, add_f64(k * ln2_short, add_f64(log_near_one(parts.excess), k * ln2_rest)));
}

fn log2_f64(x: f64) -> f64 {
    let parts = near_one(x);
    return log_or_special(x, f64(parts.doublings) + log_near_one(parts.excess) * log2e);
}

fn log10_f64(x: f64) -> f64 { return log_or_special(x, pair_product(log_pair(x), vec2<f64>(log10e, log10e_tail)).x); }

fn log1p_f64(x: f64) -> f64 {
    let sum = two_sum(1.0, x);
    let result = log_or_special(sum.x, log_f64(sum.x) + sum.y / sum.x);
    return select(result, x, size_bits_f64(x) < bits_f64(0x1p-54));
}

fn power_f64(x: f64, y: f64) -> f64 {
    let size = absolute_f64(x);
    if iszero_f64(y) | equal_f64(x, 1.0) { return 1.0; }
    if !ordered_f64(x, y) { return nan_f64(); }
    let whole = rint_f64(y) == y;
    if signbit_f64(x) & !whole & isfinite_f64(x) & !iszero_f64(x) { return nan_f64(); }
    // Past 2^80, the power of anything but 1 has overflowed or vanished.
    let product = pair_product(log_pair(size), vec2(clip_f64(y, -0x1p80, 0x1p80), 0.0));
    let at_end = select(infinity_f64(), 0.0, iszero_f64(x) != signbit_f64(y));
    let result = select(scaled_exp(product.x, product.y, 0), at_end, iszero_f64(x) | isinf_f64(x));
    let odd = whole & (rint_f64(y * 0.5) != y * 0.5);
    return select(result, copysign_f64(result, x), odd);
}

fn float_power_f64(x: f64, y: f64) -> f64 { return power_f64(x, y); }

fn cbrt_f64(x: f64) -> f64 {
    let third = (frexp_exponent_f64(x) + 1200) / 3 - 400;
    let size = ldexp_f64_i32(absolute_f64(x), -3 * third);
    var root = 0.62 + size * (0.42 - 0.045 * size);
    root *= (root * root * root + 2.0 * size) / (2.0 * root * root * root + size);
    root *= (root * root * root + 2.0 * size) / (2.0 * root * root * root + size);
    root = keep_f64(root);
    // Newton's last step takes an exact residual, so that the root of a cube is exact.
    let cube = pair_product(two_product(root, root), vec2(root, 0.0));
    root += (subtract_f64(size, cube.x) - cube.y) / (3.0 * root * root);
    return select(copysign_f64(root * two_to_f64(third), x), x, iszero_f64(x) | !isfinite_f64(x));
}

fn sinh_f64(x: f64) -> f64 {
    let size = absolute_f64(x);
    let excess = expm1_f64(size);
    let near = 0.5 * (excess + excess / (excess + 1.0));
    return copysign_f64(select(scaled_exp(size, 0.0, -1), near, less_f64(size, 20.0)), x);
}

fn cosh_f64(x: f64) -> f64 {
    let half = scaled_exp(absolute_f64(x), 0.0, -1);
    return half + 0.25 / half;
}

fn tanh_f64(x: f64) -> f64 {
    let excess = expm1_f64(2.0 * minimum_f64(absolute_f64(x), 20.0));
    return copysign_f64(select(1.0 - 2.0 / (excess + 2.0), excess / (excess + 2.0), excess < 2.0), x);
}

// Past this, 1 is nothing beside a square.
const far_from_one = 0x1p28;

fn arcsinh_f64(x: f64) -> f64 {
    let size = absolute_f64(x);
    let near = less_f64(size, far_from_one);
    let excess = size + size * size / (1.0 + sqrt(1.0 + size * size));
    return copysign_f64(log1p_f64(select(size - 1.0, excess, near)) + select(ln2, 0.0lf, near), x);
}

fn arccosh_f64(x: f64) -> f64 {
    let over = subtract_f64(x, 1.0);
    let near = less_f64(x, far_from_one);
    let result = log1p_f64(select(over, over + sqrt(over * (x + 1.0)), near)) + select(ln2, 0.0lf, near);
    return select(result, nan_f64(), less_f64(x, 1.0));
}

fn arctanh_f64(x: f64) -> f64 {
    let size = absolute_f64(x);
    let result = 0.5 * log1p_f64(divide_f64(size + size, subtract_f64(1.0, size)));
    return select(copysign_f64(result, x), nan_f64(), less_f64(1.0, size));
}

#for T in floats
fn hypot_T(x: T, y: T) -> T {
    // Scaling by a power of two is exact.
    let doublings = clamp(frexp_exponent_T(from_bits_T(max(size_bits_T(x), size_bits_T(y)))), 2 - bias_T, bias_T - 2);
    let a = multiply_T(x, two_to_T(-doublings));
    let b = multiply_T(y, two_to_T(-doublings));
    return select(sqrt_T(a * a + b * b) * two_to_T(doublings), infinity_T(), isinf_T(x) | isinf_T(y));
}

// The difference of two like infinities would be NaN. The exponential magnifies what the subtraction rounded away.
#once
fn logaddexp_f64(a: f64, b: f64) -> f64 {
    let large = maximum_f64(a, b);
    let gap = two_sum(minimum_f64(a, b), negative_f64(large));
    return large + select(log1p_f64(scaled_exp(gap.x, gap.y, 0)), ln2, equal_f64(a, b));
}

fn logaddexp2_f64(a: f64, b: f64) -> f64 {
    let large = maximum_f64(a, b);
    let gap = two_sum(minimum_f64(a, b), negative_f64(large));
    let ratio = exp2_f64(gap.x) * select(1.0 + gap.y * ln2, 1.0, less_f64(gap.x, -1100.0));
    return large + select(log1p_f64(ratio) * log2e, 1.0, equal_f64(a, b));
}
