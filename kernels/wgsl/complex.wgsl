// The complex operations. They take the steps of kernels/complex.h, which gives the reasons.
// Arithmetic is in the operands' own precision. complex64's elementary functions round complex128's.

#for T in complexes
fn real_T(z: T) -> R { return z.x; }
fn imag_T(z: T) -> R { return z.y; }
fn absolute_T(z: T) -> R { return hypot_R(z.x, z.y); }
fn conjugate_T(z: T) -> T { return T(z.x, negative_R(z.y)); }
fn negative_T(z: T) -> T { return T(negative_R(z.x), negative_R(z.y)); }
fn rint_T(z: T) -> T { return T(rint_R(z.x), rint_R(z.y)); }
fn isnan_T(z: T) -> bool { return isnan_R(z.x) | isnan_R(z.y); }
fn isinf_T(z: T) -> bool { return isinf_R(z.x) | isinf_R(z.y); }
fn isfinite_T(z: T) -> bool { return isfinite_R(z.x) & isfinite_R(z.y); }

fn equal_T(a: T, b: T) -> bool { return equal_R(a.x, b.x) & equal_R(a.y, b.y); }
fn less_equal_T(a: T, b: T) -> bool { return less_T(a, b) | equal_T(a, b); }
fn maximum_T(a: T, b: T) -> T { return select(b, a, less_equal_T(b, a) | isnan_T(a)); }
fn minimum_T(a: T, b: T) -> T { return select(b, a, less_equal_T(a, b) | isnan_T(a)); }
fn fmax_T(a: T, b: T) -> T { return select(b, a, less_equal_T(b, a) | isnan_T(b)); }
fn fmin_T(a: T, b: T) -> T { return select(b, a, less_equal_T(a, b) | isnan_T(b)); }

fn less_T(a: T, b: T) -> bool {
    return (less_R(a.x, b.x) & ordered_R(a.y, b.y)) | (equal_R(a.x, b.x) & less_R(a.y, b.y));
}

fn precedes_T(a: T, b: T) -> bool { return select(less_R(a.x, b.x), less_R(a.y, b.y), equal_R(a.x, b.x)); }

fn clip_T(z: T, low: T, high: T) -> T {
    let raised = select(low, z, precedes_T(low, z) | isnan_T(z));
    return select(high, raised, precedes_T(raised, high) | isnan_T(raised));
}

fn add_T(a: T, b: T) -> T { return keep_T(a + b); }
fn subtract_T(a: T, b: T) -> T { return T(subtract_R(a.x, b.x), subtract_R(a.y, b.y)); }

fn multiply_T(a: T, b: T) -> T {
    return T(subtract_R(multiply_R(a.x, b.x), multiply_R(a.y, b.y)), add_R(multiply_R(a.x, b.y), multiply_R(a.y, b.x)));
}

// Smith's method.
fn divide_T(a: T, b: T) -> T {
    if !cast_bool_T(b) { return T(divide_R(a.x, 0.0), divide_R(a.y, 0.0)); }
    let mostly_real = size_bits_R(b.x) >= size_bits_R(b.y);
    let parts = select(b.yx, b, mostly_real);
    let ratio = divide_R(parts.y, parts.x);
    let divisor = parts.x + multiply_R(parts.y, ratio);
    let scaled = keep_T(a * ratio);
    let sum = select(T(scaled.x + a.y, scaled.y - a.x), T(a.x + scaled.y, a.y - scaled.x), mostly_real);
    return T(divide_R(sum.x, divisor), divide_R(sum.y, divisor));
}

fn reciprocal_T(z: T) -> T {
    let mostly_real = size_bits_R(z.x) >= size_bits_R(z.y);
    let parts = select(z.yx, z, mostly_real);
    let ratio = divide_R(parts.y, parts.x);
    let divisor = parts.x + multiply_R(parts.y, ratio);
    let sum = select(T(ratio, 1.0), T(1.0, ratio), mostly_real);
    return T(divide_R(sum.x, divisor), negative_R(divide_R(sum.y, divisor)));
}

#for T in floats
fn make_complex_T(re: T, im: T) -> vec2<T> { return vec2(re, im); }

#for T in c128
const exp_limit = 709.0;

fn times_i(z: T) -> T { return T(negative_R(z.y), z.x); }
fn over_i(z: T) -> T { return T(z.y, negative_R(z.x)); }
fn larger_part(z: T) -> R { return fmax_R(absolute_R(z.x), absolute_R(z.y)); }

// `large` where the parts are near the top of the range, `small` near the bottom, and otherwise 1.
fn by_size(z: T, large: R, small: R) -> R {
    let size = larger_part(z);
    return keep_R(select(select(1.0, small, less_R(size, 0x1p-1000)), large, less_R(0x1p1000, size)));
}

// scale * exp(x) * direction, for an x whose exponential may overflow although the product does not.
fn huge_exp(x: R, scale: R, direction: T) -> T {
    let root = exp_R(x * 0.5);
    return keep_T(keep_T(direction * root) * scale) * root;
}

fn sign_T(z: T) -> T {
    if isinf_R(z.x) & isinf_R(z.y) { return T(nan_R()); }
    if isinf_R(z.x) { return T(copysign_R(1.0, z.x), 0.0); }
    if isinf_R(z.y) { return T(0.0, copysign_R(1.0, z.y)); }
    if !cast_bool_T(z) { return T(); }
    let scaled = keep_T(z * by_size(z, 0.25, 0x1p100));
    return scaled / T(absolute_T(scaled));
}

fn sqrt_T(z: T) -> T {
    if isinf_R(z.y) { return T(infinity_R(), z.y); }
    if isinf_R(z.x) {
        let nothing = z.y * keep_R(0.0);
        return select(T(z.x, nothing), T(absolute_R(nothing), copysign_R(z.x, z.y)), signbit_R(z.x));
    }
    if !cast_bool_T(z) { return T(0.0, z.y); }
    let scale = by_size(z, 0.5, 0x1p50);
    let scaled = keep_T(z * multiply_R(scale, scale));
    let large = divide_R(sqrt_R((absolute_R(scaled.x) + absolute_T(scaled)) * 0.5), scale);
    let small = divide_R(absolute_R(z.y), 2.0 * large);
    let parts = select(T(large, small), T(small, large), less_R(z.x, 0.0));
    return T(parts.x, copysign_R(parts.y, z.y));
}

fn at_infinity(z: T) -> T { return select(T(z.x, nan_R()), T(0.0, copysign_R(0.0, z.y)), signbit_R(z.x)); }

fn exp_T(z: T) -> T {
    let size = exp_R(z.x);
    if iszero_R(z.y) { return T(size, z.y); }
    if isinf_R(z.x) & !isfinite_R(z.y) { return at_infinity(z); }
    let direction = direction_of(z.y);
    if less_R(exp_limit, z.x) { return huge_exp(z.x, 1.0, direction); }
    return direction * size;
}

fn exp2_T(z: T) -> T {
    if iszero_R(z.y) { return T(exp2_R(z.x), z.y); }
    if isinf_R(z.x) & !isfinite_R(z.y) { return at_infinity(z); }
    let angle = two_product(z.y, ln2);
    let rest = select(0.0, angle.y + z.y * ln2_tail, isfinite_R(angle.y));
    let direction = multiply_T(direction_of(angle.x), direction_of(rest));
    let huge = z.x > 1000.0;
    return keep_T(direction * exp2_R(select(z.x, z.x - 1000.0, huge))) * select(1.0lf, 0x1p1000, huge);
}

fn expm1_T(z: T) -> T {
    if iszero_R(z.y) { return T(expm1_R(z.x), z.y); }
    if !less_R(absolute_R(z.x), 1.0) { return subtract_T(exp_T(z), keep_T(T(1.0, 0.0))); }
    let half_sine = sin_R(z.y * 0.5);
    let direction = direction_of(z.y);
    let versine = select(2.0 * half_sine * half_sine, 1.0 - direction.x, direction.x < 0.5);
    return T(fma_R(expm1_R(z.x), direction.x, negative_R(versine)), exp_R(z.x) * direction.y);
}

fn log_of_size(z: T) -> R {
    let large = larger_part(z);
    if less_R(0.5, large) & less_R(large, 2.0) & !isnan_T(z) {
        let small = fmin_R(absolute_R(z.x), absolute_R(z.y));
        return log1p_R(fma_R(small, small, fma_R(large, large, -1.0))) * 0.5;
    }
    let scale = by_size(z, 0.5, 0x1p64);
    return log_R(absolute_T(keep_T(z * scale))) - R(frexp_exponent_R(scale) - 1) * ln2;
}

fn log_T(z: T) -> T { return T(log_of_size(z), arctan2_R(z.y, z.x)); }
fn log2_T(z: T) -> T { return log_T(z) * log2e; }
fn log10_T(z: T) -> T { return log_T(z) * log10e; }

fn log1p_T(z: T) -> T {
    let moved = log_T(T(add_R(1.0, z.x), z.y));
    if !less_R(larger_part(z), 0.5) | !cast_bool_T(z) { return moved; }
    return T(log1p_R(fma_R(z.y, z.y, fma_R(z.x, z.x, 2.0 * z.x))) * 0.5, moved.y);
}

fn power_T(base: T, exponent: T) -> T {
    if !cast_bool_T(exponent) { return T(1.0, 0.0); }
    if !cast_bool_T(base) { return select(T(nan_R()), T(), less_R(0.0, exponent.x)); }
    if !(iszero_R(exponent.y) & less_R(absolute_R(exponent.x), 100.0) & equal_R(exponent.x, rint_R(exponent.x))) {
        return exp_T(multiply_T(exponent, log_T(base)));
    }
    var factor = base;
    var product = base;
    var begun = false;
    for (var rest = u32(absolute_R(exponent.x)); rest != 0u; rest >>= 1u) {
        if (rest & 1u) != 0u {
            product = select(factor, multiply_T(product, factor), begun);
            begun = true;
        }
        factor = square_T(factor);
    }
    return select(product, divide_T(keep_T(T(1.0, 0.0)), product), signbit_R(exponent.x));
}

fn float_power_T(base: T, exponent: T) -> T { return power_T(base, exponent); }

fn sinh_T(z: T) -> T {
    if iszero_R(z.y) { return T(sinh_R(z.x), z.y); }
    if !isfinite_R(z.y) & (iszero_R(z.x) | isinf_R(z.x)) { return T(absolute_R(z.x), nan_R()); }
    let direction = direction_of(z.y);
    if less_R(exp_limit, absolute_R(z.x)) {
        return huge_exp(absolute_R(z.x), 0.5, direction * T(copysign_R(1.0, z.x), 1.0));
    }
    return T(sinh_R(z.x), cosh_R(z.x)) * direction;
}

fn cosh_T(z: T) -> T {
    if iszero_R(z.y) { return T(cosh_R(z.x), copysign_R(1.0, z.x) * z.y); }
    if !isfinite_R(z.y) & iszero_R(z.x) { return T(nan_R(), 0.0); }
    if !isfinite_R(z.y) & isinf_R(z.x) { return T(infinity_R(), nan_R()); }
    let direction = direction_of(z.y);
    if less_R(exp_limit, absolute_R(z.x)) {
        return huge_exp(absolute_R(z.x), 0.5, direction * T(1.0, copysign_R(1.0, z.x)));
    }
    return T(cosh_R(z.x), sinh_R(z.x)) * direction;
}

fn tanh_T(z: T) -> T {
    let h = tanh_R(z.x);
    if iszero_R(z.y) { return T(h, z.y); }
    if !isfinite_R(z.y) {
        if isinf_R(z.x) { return T(h, copysign_R(0.0, z.y)); }
        return T(select(nan_R(), z.x, iszero_R(z.x)), nan_R());
    }
    let t = keep_R(tan_R(z.y));
    let both = multiply_R(h, t);
    let divisor = fma_R(both, both, 1.0);
    let secant = reciprocal_R(cosh_R(z.x));
    let flatness = select(secant * secant, 1.0 - h * h, less_R(absolute_R(h), 0.75));
    let re = select(copysign_R(fma_R(both, t, h) / divisor, h), h, less_R(20.0, absolute_R(z.x)));
    return T(re, multiply_R(t, flatness) / divisor);
}

fn sin_T(z: T) -> T {
    let w = over_i(sinh_T(times_i(z)));
    return T(w.x, select(w.y, absolute_R(w.y), isnan_R(w.x)));
}

fn cos_T(z: T) -> T { return cosh_T(times_i(z)); }
fn tan_T(z: T) -> T { return over_i(tanh_T(times_i(z))); }

// The leg and depth for which arcsin z = atan2(x, leg) + i depth, and arccos z = atan2(leg, x) - i depth.
fn measure_arc(z: T) -> T {
    let x = absolute_R(z.x);
    let y = absolute_R(z.y);
    if !less_R(larger_part(z), far_from_one) | isnan_T(z) { return T(y, copysign_R(log_of_size(z) + ln2, z.y)); }
    if y < 0x1p-200 {
        if x == 1.0 { return T(sqrt(y), copysign_R(sqrt(y), z.y)); }
        let root = sqrt(absolute_R(fma_R(x, x, -1.0)));
        if x < 1.0 { return T(root, z.y / root); }
        return T(multiply_R(x, y) / root, copysign_R(arccosh_R(x), z.y));
    }
    let gap = absolute_R(1.0 - x);
    let r_excess = y * y / (hypot_R(x + 1.0, y) + (x + 1.0));
    let s_and_gap = hypot_R(gap, y) + gap;
    let s_excess = y * y / s_and_gap;
    let over_one = (r_excess + select(s_and_gap, s_excess, x < 1.0)) * 0.5;
    let over_x = (r_excess + select(s_excess, s_and_gap, x < 1.0)) * 0.5;
    let depth = log1p_R(over_one + sqrt(over_one * (over_one + 2.0)));
    return T(sqrt(over_x * (over_x + 2.0 * x)), copysign_R(depth, z.y));
}

fn arcsin_T(z: T) -> T {
    let sides = measure_arc(z);
    return T(select(arctan2_R(z.x, sides.x), z.x, iszero_R(z.x)), sides.y);
}

fn arccos_T(z: T) -> T {
    let sides = measure_arc(z);
    return T(select(arctan2_R(sides.x, z.x), half_pi, iszero_R(z.x)), negative_R(sides.y));
}

fn arcsinh_T(z: T) -> T { return times_i(arcsin_T(over_i(z))); }

fn arccosh_T(z: T) -> T {
    let angle = arccos_T(z);
    return T(absolute_R(angle.y), select(copysign_R(angle.x, z.y), angle.x, isnan_R(z.y)));
}

fn arctanh_T(z: T) -> T {
    let x = absolute_R(z.x);
    let y = absolute_R(z.y);
    let quarter_turn = select(copysign_R(half_pi, z.y), y, isnan_R(y));
    if isinf_T(z) { return T(copysign_R(0.0, z.x), quarter_turn); }
    if isnan_T(z) { return T(select(nan_R(), z.x, iszero_R(x)), nan_R()); }
    if larger_part(z) > far_from_one * far_from_one {
        let half_size = hypot_R(x * 0.5, y * 0.5);
        return T(divide_R(divide_R(z.x * 0.25, half_size), half_size), quarter_turn);
    }
    let gap = subtract_R(1.0, x);
    let at_pole = (x == 1.0) & (y < 1.0 / far_from_one);
    let re = select(log1p_R(4.0 * x / fma_R(gap, gap, y * y)) * 0.25, (ln2 - log_R(y)) * 0.5, at_pole);
    let im = arctan2_R(2.0 * z.y, fma_R(negative_R(y), y, fma_R(negative_R(x), x, 1.0))) * 0.5;
    return T(copysign_R(re, z.x), im);
}

fn arctan_T(z: T) -> T { return over_i(arctanh_T(times_i(z))); }
