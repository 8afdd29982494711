// Arithmetic on the sum of two float64 numbers, x + y, where y is below the last place of x.
// WGSL's fma may round twice, so exact products are Dekker's.

#once
fn two_sum(a: f64, b: f64) -> vec2<f64> {
    let sum = add_f64(a, b);
    let of_b = subtract_f64(sum, a);
    return vec2(sum, add_f64(subtract_f64(a, subtract_f64(sum, of_b)), subtract_f64(b, of_b)));
}

// The first 26 bits, rounded, so that the rest fits in 26 too.
fn upper_half(x: f64) -> f64 { return from_bits_f64((bits_f64(x) + 0x4000000) & ~0x7fffffflu); }

fn two_product(a: f64, b: f64) -> vec2<f64> {
    let product = multiply_f64(a, b);
    let a_high = upper_half(a);
    let b_high = upper_half(b);
    let a_low = subtract_f64(a, a_high);
    let b_low = subtract_f64(b, b_high);
    let first = add_f64(subtract_f64(a_high * b_high, product), a_high * b_low);
    return vec2(product, add_f64(add_f64(first, a_low * b_high), a_low * b_low));
}

fn pair_sum(a: vec2<f64>, b: vec2<f64>) -> vec2<f64> {
    let high = two_sum(a.x, b.x);
    return two_sum(high.x, high.y + (a.y + b.y));
}

fn pair_product(a: vec2<f64>, b: vec2<f64>) -> vec2<f64> {
    let high = two_product(a.x, b.x);
    return two_sum(high.x, high.y + (a.x * b.y + a.y * b.x));
}

// An inexact sum gets an odd last bit, after which a coarser rounding is that of the exact sum (Boldo and Melquiond).
fn rounded_to_odd(sum: vec2<f64>) -> f64 {
    let bits = bits_f64(sum.x);
    let moved = select(bits - 1, bits + 1, signbit_f64(sum.x) == signbit_f64(sum.y));
    return from_bits_f64(select(bits, moved, ((bits & 1) == 0) & !iszero_f64(sum.y) & isfinite_f64(sum.y)));
}

// This rounds once, unless the product is within 2^53 of either end of the range.
fn fma_f64(a: f64, b: f64, c: f64) -> f64 {
    let product = two_product(a, b);
    let high = two_sum(c, product.x);
    let rest = rounded_to_odd(two_sum(high.y, product.y));
    let plain = select(high.x, c, isinf_f64(c) & isfinite_f64(a) & isfinite_f64(b));
    return select(plain, add_f64(high.x, rest), isfinite_f64(rest) & !iszero_f64(rest));
}

fn fma_f32(a: f32, b: f32, c: f32) -> f32 { return f32(rounded_to_odd(two_sum(multiply_f64(f64(a), f64(b)), f64(c)))); }
