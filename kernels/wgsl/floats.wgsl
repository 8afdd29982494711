// The operations on real floats that have exact answers, and those made of a few of them.
// Signs and classes are read from the bits, since WGSL need not honour NaN, infinity or the sign of zero.

#for T in floats
fn isnan_T(x: T) -> bool { return size_bits_T(x) > exponent_mask_T; }
fn isinf_T(x: T) -> bool { return size_bits_T(x) == exponent_mask_T; }
fn isfinite_T(x: T) -> bool { return size_bits_T(x) < exponent_mask_T; }
fn iszero_T(x: T) -> bool { return size_bits_T(x) == 0; }
fn signbit_T(x: T) -> bool { return bits_T(x) >= sign_mask_T; }
fn copysign_T(x: T, y: T) -> T { return from_bits_T(size_bits_T(x) | (bits_T(y) & sign_mask_T)); }
fn negative_T(x: T) -> T { return from_bits_T(bits_T(x) ^ sign_mask_T); }
fn absolute_T(x: T) -> T { return from_bits_T(size_bits_T(x)); }
fn sign_T(x: T) -> T { return select(select(copysign_T(1.0, x), T(0), iszero_T(x)), x, isnan_T(x)); }

fn heaviside_T(x: T, at_zero: T) -> T {
    return select(select(select(T(1), T(0), signbit_T(x)), at_zero, iszero_T(x)), x, isnan_T(x));
}

fn ordered_T(a: T, b: T) -> bool { return max(size_bits_T(a), size_bits_T(b)) <= exponent_mask_T; }
fn equal_T(a: T, b: T) -> bool { return (a == b) & ordered_T(a, b); }
fn less_T(a: T, b: T) -> bool { return (a < b) & ordered_T(a, b); }
fn less_equal_T(a: T, b: T) -> bool { return (a <= b) & ordered_T(a, b); }

// Between 0.0 and -0.0, NumPy on x86-64 returns the second operand, except in float16.
fn maximum_T(a: T, b: T) -> T { return select(b, a, less_T(b, a) | isnan_T(a)); }
fn minimum_T(a: T, b: T) -> T { return select(b, a, less_T(a, b) | isnan_T(a)); }
fn fmax_T(a: T, b: T) -> T { return select(b, a, less_T(b, a) | isnan_T(b)); }
fn fmin_T(a: T, b: T) -> T { return select(b, a, less_T(a, b) | isnan_T(b)); }

fn clip_T(x: T, low: T, high: T) -> T {
    let raised = select(x, low, less_T(x, low) | isnan_T(low));
    return select(raised, high, less_T(high, raised) | isnan_T(high));
}

fn add_T(a: T, b: T) -> T { return keep_T(a + b); }
fn subtract_T(a: T, b: T) -> T { return keep_T(a - twin_T(b)); }
fn multiply_T(a: T, b: T) -> T { return keep_T(a * b); }
fn reciprocal_T(x: T) -> T { return divide_T(1.0, x); }

fn deg2rad_T(x: T) -> T { return multiply_T(x, T(pi) / 180.0); }
fn rad2deg_T(x: T) -> T { return multiply_T(x, 180.0 / T(pi)); }

// Some drivers build their float64 roundings of other steps, and lose a sign or a large number on the way.
fn rint_T(x: T) -> T {
    let anchor = two_to_T(i32(fraction_bits_T));
    let rounded = subtract_T(add_T(absolute_T(x), anchor), anchor);
    return select(x, copysign_T(rounded, x), size_bits_T(x) < bits_T(anchor));
}

fn floor_T(x: T) -> T {
    let nearest = rint_T(x);
    return select(nearest, nearest - 1.0, less_T(x, nearest));
}

fn ceil_T(x: T) -> T { return negative_T(floor_T(negative_T(x))); }
fn trunc_T(x: T) -> T { return copysign_T(floor_T(absolute_T(x)), x); }
fn modf_whole_T(x: T) -> T { return trunc_T(x); }
fn modf_fraction_T(x: T) -> T { return copysign_T(select(x - trunc_T(x), T(0), isinf_T(x)), x); }

fn is_subnormal_T(x: T) -> bool { return (bits_T(x) & exponent_mask_T) == 0; }

// The bits of |x|, times 2^64 if it is subnormal. That goes by way of an integer, since a driver may flush x.
fn normal_bits_T(x: T) -> U {
    let scaled = bits_T(T(size_bits_T(x))) - (U(bias_T + i32(fraction_bits_T) - 65) << fraction_bits_T);
    return select(size_bits_T(x), scaled, is_subnormal_T(x));
}

fn significand_T(x: T) -> U {
    let unit = U(1) << fraction_bits_T;
    return (normal_bits_T(x) & (unit - 1)) | unit;
}

fn frexp_mantissa_T(x: T) -> T {
    let size = from_bits_T((normal_bits_T(x) & ~exponent_mask_T) | bits_T(0.5));
    return select(copysign_T(size, x), x, iszero_T(x) | !isfinite_T(x));
}

fn frexp_exponent_T(x: T) -> i32 {
    let stored = i32(normal_bits_T(x) >> fraction_bits_T);
    return select(stored - bias_T + 1 - select(0, 64, is_subnormal_T(x)), 0, iszero_T(x) | !isfinite_T(x));
}

// Only the second product can round.
fn ldexp_T_i32(x: T, n: i32) -> T {
    let total = clamp(frexp_exponent_T(x) + clamp(n, -4096, 4096), 4 - 2 * bias_T, 2 * bias_T);
    return multiply_T(multiply_T(frexp_mantissa_T(x), two_to_T(total >> 1u)), two_to_T(total - (total >> 1u)));
}

fn ldexp_T_i64(x: T, n: i64) -> T { return ldexp_T_i32(x, i32(clip_i64(n, -4096, 4096))); }

// Long division of the significands, as many bits at a time as a word has to spare.
fn fmod_T(a: T, b: T) -> T {
    if !isfinite_T(a) | isnan_T(b) | iszero_T(b) { return nan_T(); }
    if size_bits_T(a) < size_bits_T(b) { return a; }
    let divisor = significand_T(b);
    var rest = significand_T(a);
    var left = u32(frexp_exponent_T(a) - frexp_exponent_T(b));
    loop {
        let bits = min(left, BITS - 1u - fraction_bits_T);
        rest = (rest << bits) % divisor;
        left -= bits;
        if left == 0u { break; }
    }
    return copysign_T(ldexp_T_i32(T(rest), frexp_exponent_T(b) - 1 - i32(fraction_bits_T)), a);
}

fn remainder_T(a: T, b: T) -> T {
    let rest = fmod_T(a, b);
    return select(select(rest, rest + b, signbit_T(rest) != signbit_T(b)), copysign_T(0.0, b), iszero_T(rest));
}

// Python's rule: floor(a / b) would disagree with the remainder when the quotient rounds up.
fn floor_divide_T(a: T, b: T) -> T {
    if iszero_T(b) { return divide_T(a, b); }
    let rest = fmod_T(a, b);
    var quotient = divide_T(subtract_T(a, rest), b);
    if !iszero_T(rest) & (signbit_T(rest) != signbit_T(b)) { quotient = subtract_T(quotient, 1.0); }
    if iszero_T(quotient) { return copysign_T(0.0, divide_T(a, b)); }
    let whole = keep_T(floor_T(quotient));
    return select(whole, whole + 1.0, less_T(0.5, quotient - whole));
}

// Powers whose exponent is known in advance: kernels/fixed_powers.h gives the reasons.
fn towards_one_T(x: T) -> T { return keep_T(select(T(0x1p-64), T(0x1p64), size_bits_T(x) < bits_T(1.0))); }
fn root_base_T(x: T) -> T { return select(x, absolute_T(x), iszero_T(x) | isinf_T(x)); }

fn over_product_T(x: T, second: T, third: T, fourth: T) -> T {
    let scale = towards_one_T(x);
    return divide_T(scale, multiply_T(multiply_T(multiply_T(scale, x), second), third) * fourth);
}

fn power_minus_2_T(x: T) -> T { return over_product_T(x, x, 1.0, 1.0); }
fn power_minus_3_T(x: T) -> T { return over_product_T(x, x, x, 1.0); }
fn power_minus_4_T(x: T) -> T { return over_product_T(x, x, x, x); }
fn power_0_5_T(x: T) -> T { return sqrt_T(root_base_T(x)); }
fn power_1_5_T(x: T) -> T { return multiply_T(power_0_5_T(x), root_base_T(x)); }
fn power_2_5_T(x: T) -> T { return multiply_T(power_1_5_T(x), root_base_T(x)); }
fn power_3_5_T(x: T) -> T { return multiply_T(power_2_5_T(x), root_base_T(x)); }
fn power_minus_0_5_T(x: T) -> T { return reciprocal_T(power_0_5_T(x)); }
fn power_minus_1_5_T(x: T) -> T { return over_product_T(root_base_T(x), power_0_5_T(x), 1.0, 1.0); }
fn power_minus_2_5_T(x: T) -> T { return over_product_T(root_base_T(x), root_base_T(x), power_0_5_T(x), 1.0); }

#for T in f16 bf16 floats
fn nextafter_T(x: T, goal: T) -> T {
    if !ordered_W(x, goal) { return nan_W(); }
    if x == goal { return goal; }
    if iszero_W(x) { return copysign_W(decode_T(1), goal); }
    return decode_T(select(encode_T(x) - 1, encode_T(x) + 1, (x < goal) != signbit_W(x)));
}

fn gap_towards_T(x: T, downward: bool) -> T {
    let next = nextafter_T(x, select(infinity_W(), negative_W(infinity_W()), downward));
    return select(nan_W(), subtract_T(next, x), isfinite_W(x));
}

// NumPy steps away from zero (upward from -0.0), but always upward in float16. ml_dtypes follows the sign bit.
#for T in floats
fn spacing_T(x: T) -> T { return gap_towards_T(x, less_T(x, 0.0)); }

#once
fn spacing_f16(x: f32) -> f32 { return gap_towards_f16(x, false); }
fn spacing_bf16(x: f32) -> f32 { return gap_towards_bf16(x, signbit_f32(x)); }
fn maximum_f16(a: f32, b: f32) -> f32 { return select(b, a, less_equal_f32(b, a) | isnan_f32(a)); }
fn minimum_f16(a: f32, b: f32) -> f32 { return select(b, a, less_equal_f32(a, b) | isnan_f32(a)); }
fn sign_bf16(x: f32) -> f32 { return select(sign_f32(x), x, iszero_f32(x)); }

const pi = 3.14159265358979323846;
