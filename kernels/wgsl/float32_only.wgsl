// float32's elementary functions on an adapter that has no float64. WGSL's own may be wrong in half their bits.

#unless f64
// e^r - 1, for an r of at most half of log 2.
fn near_expm1(r: f32) -> f32 {
    let sum = 0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r / 5040.0))));
    return add_f32(r, multiply_f32(r * r, sum));
}

// e^x = 2^result.y * (1 + result.x)
fn exponential_f32(x: f32) -> vec2<f32> {
    let near = clip_f32(x, -200.0, 200.0);
    let k = rint_f32(near * log2e);
    return vec2(near_expm1(subtract_f32(subtract_f32(near, k * 0x1.62e4p-1), k * (ln2 - 0x1.62e4p-1))), k);
}

fn scaled_exp_f32(x: f32, shift: i32) -> f32 {
    let e = exponential_f32(x);
    return ldexp_f32_i32(1.0 + e.x, i32(e.y) + shift);
}

fn exp_f32(x: f32) -> f32 { return scaled_exp_f32(x, 0); }

fn exp2_f32(x: f32) -> f32 {
    let near = clip_f32(x, -200.0, 200.0);
    return scaled_exp_f32(subtract_f32(near, rint_f32(near)) * ln2, i32(rint_f32(near)));
}

fn expm1_f32(x: f32) -> f32 {
    let e = exponential_f32(x);
    let doublings = max(i32(e.y), -30);
    return select(ldexp_f32_i32(e.x + subtract_f32(1.0, two_to_f32(-min(doublings, 30))), doublings), x, iszero_f32(x));
}

fn log2_f32(x: f32) -> f32 {
    let mantissa = frexp_mantissa_f32(x);
    let low = mantissa < 0.70710678;
    let near = select(mantissa, mantissa * 2.0, low);
    let s = divide_f32(subtract_f32(near, 1.0), near + 1.0);
    let z = s * s;
    let series = s * (2.0 * log2e) * (1.0 + z * (1.0 / 3.0 + z * (1.0 / 5.0 + z * (1.0 / 7.0 + z / 9.0))));
    let special = select(select(x, nan_f32(), signbit_f32(x)), negative_f32(infinity_f32()), iszero_f32(x));
    return select(special, f32(frexp_exponent_f32(x) - i32(low)) + series, bits_f32(x) - 1 < exponent_mask_f32 - 1);
}

fn log_f32(x: f32) -> f32 { return log2_f32(x) * ln2; }
fn log10_f32(x: f32) -> f32 { return log2_f32(x) * (ln2 * log10e); }

fn log1p_f32(x: f32) -> f32 {
    let sum = add_f32(1.0, x);
    let result = log_f32(sum) * divide_f32(x, subtract_f32(sum, 1.0));
    return select(result, x, equal_f32(sum, 1.0) | equal_f32(x, infinity_f32()));
}

// Its error grows with the result's exponent.
fn power_f32(x: f32, y: f32) -> f32 {
    if iszero_f32(y) | equal_f32(x, 1.0) | (equal_f32(x, -1.0) & isinf_f32(y)) { return 1.0; }
    let whole = equal_f32(rint_f32(y), y);
    if signbit_f32(x) & !whole & isfinite_f32(x) & !iszero_f32(x) { return nan_f32(); }
    let result = exp2_f32(multiply_f32(y, log2_f32(absolute_f32(x))));
    return select(result, copysign_f32(result, x), whole & (rint_f32(y * 0.5) != y * 0.5));
}

fn cbrt_f32(x: f32) -> f32 {
    let root = exp2(log2_f32(absolute_f32(x)) / 3.0);
    let better = root + (divide_f32(absolute_f32(x), root * root) - root) / 3.0;
    return select(copysign_f32(better, x), x, iszero_f32(x) | !isfinite_f32(x));
}

fn logaddexp_f32(a: f32, b: f32) -> f32 {
    return maximum_f32(a, b) + select(log1p_f32(exp_f32(-absolute_f32(a - b))), ln2, equal_f32(a, b));
}

fn logaddexp2_f32(a: f32, b: f32) -> f32 {
    return maximum_f32(a, b) + select(log1p_f32(exp2_f32(-absolute_f32(a - b))) * log2e, 1.0, equal_f32(a, b));
}

// The cosine and the sine. The first parts of pi / 2 have 11 bits, so their products are exact up to 2^13 turns.
fn direction_f32(x: f32) -> vec2<f32> {
    let k = rint_f32(x * (2.0 / pi));
    var r = subtract_f32(subtract_f32(x, k * 0x1.92p+0), k * 0x1.fb4p-12);
    r = subtract_f32(subtract_f32(r, k * 0x1.444p-24), k * 0x1.68cp-39 + k * 6.12323399e-17);
    let z = r * r;
    let sine = r + r * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z / 362880.0)));
    let cosine = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 - z / 3628800.0))));
    let turns = u32(i32(k));
    let sizes = select(vec2(cosine, sine), vec2(sine, cosine), (turns & 1u) != 0u);
    let own = select(sizes, -sizes, (vec2(turns + 1u, turns) & vec2(2u)) != vec2(0u));
    return select(vec2(nan_f32()), select(vec2(cos(x), sin(x)), own, abs(k) <= 0x1p13), isfinite_f32(x));
}

fn cos_f32(x: f32) -> f32 { return direction_f32(x).x; }
fn sin_f32(x: f32) -> f32 { return select(direction_f32(x).y, x, iszero_f32(x)); }
fn tan_f32(x: f32) -> f32 { return divide_f32(sin_f32(x), cos_f32(x)); }

fn arctan2_f32(y: f32, x: f32) -> f32 {
    let large = from_bits_f32(max(size_bits_f32(x), size_bits_f32(y)));
    let small = from_bits_f32(min(size_bits_f32(x), size_bits_f32(y)));
    let ratio = select(select(divide_f32(small, large), 1.0, isinf_f32(small)), 0.0, iszero_f32(small));
    let far = ratio > 0.5;
    let u = select(ratio, divide_f32(subtract_f32(ratio, 1.0), ratio + 1.0), far);
    let z = u * u;
    let high = 1.0 / 13.0 + z * (-1.0 / 15.0 + z * (1.0 / 17.0 + z * (-1.0 / 19.0 + z / 21.0)));
    let sum = -1.0 / 3.0 + z * (1.0 / 5.0 + z * (-1.0 / 7.0 + z * (1.0 / 9.0 + z * (-1.0 / 11.0 + z * high))));
    var size = add_f32(u, u * z * sum) + select(0.0, pi / 4.0, far);
    size = select(size, pi / 2.0 - size, size_bits_f32(y) > size_bits_f32(x));
    return select(nan_f32(), copysign_f32(select(size, pi - size, signbit_f32(x)), y), ordered_f32(x, y));
}

fn arctan_f32(x: f32) -> f32 { return arctan2_f32(x, 1.0); }
fn arcsin_f32(x: f32) -> f32 { return arctan2_f32(x, other_leg_f32(x)); }
fn arccos_f32(x: f32) -> f32 { return arctan2_f32(other_leg_f32(x), x); }

fn cosh_f32(x: f32) -> f32 {
    let half = scaled_exp_f32(absolute_f32(x), -1);
    return half + divide_f32(0.25, half);
}

fn sinh_f32(x: f32) -> f32 {
    let excess = expm1_f32(absolute_f32(x));
    let near = 0.5 * (excess + divide_f32(excess, excess + 1.0));
    return copysign_f32(select(cosh_f32(x), near, less_f32(excess, 1e5)), x);
}

fn tanh_f32(x: f32) -> f32 {
    let excess = expm1_f32(2.0 * minimum_f32(absolute_f32(x), 10.0));
    return copysign_f32(divide_f32(excess, excess + 2.0), x);
}

fn arcsinh_f32(x: f32) -> f32 {
    let size = absolute_f32(x);
    let near = log1p_f32(size + divide_f32(size * size, 1.0 + sqrt_f32(1.0 + size * size)));
    return copysign_f32(select(log_f32(size) + ln2, near, less_f32(size, 0x1p14)), x);
}

fn arccosh_f32(x: f32) -> f32 {
    let over = subtract_f32(x, 1.0);
    let near = select(log1p_f32(over + sqrt_f32(over * (x + 1.0))), nan_f32(), signbit_f32(over));
    return select(log_f32(x) + ln2, near, less_f32(x, 0x1p14));
}

fn arctanh_f32(x: f32) -> f32 {
    let size = absolute_f32(x);
    let result = 0.5 * log1p_f32(divide_f32(size + size, subtract_f32(1.0, size)));
    return select(copysign_f32(result, x), nan_f32(), less_f32(1.0, size));
}
