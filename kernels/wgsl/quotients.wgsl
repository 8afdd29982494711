// Division and square roots. In float32, WGSL allows errors of a few ULP, and GPUs make them. So the driver's answer
// is only a guess at the first 25 bits. What it leaves over is small, and therefore exact in wrapping integers.

#once
fn divide_f64(a: f64, b: f64) -> f64 { return keep_f64(keep_f64(a) / twin_f64(b)); }
fn sqrt_f64(x: f64) -> f64 { return select(keep_f64(sqrt(x)), nan_f64(), less_f64(x, 0.0)); }

// These may be wrong by 7 parts in 2^23.
fn rough_quotient(a: f32, b: f32) -> f32 { return a / b; }
fn rough_root(x: f32) -> f32 { return sqrt(x); }

// Newton's step, after which the guess is less than 1 from the truth.
fn improved(guess: u32, rest: u32, slope: u32) -> u32 {
    return guess + u32(i32(round(rough_quotient(f32(i32(rest)), f32(slope)))));
}

// The bits of the float32 nearest to a number whose first 25 bits are about `guess`. `rest` has the sign of the
// number's excess over that, and `exponent` is frexp's.
fn nearest_bits(guess: u32, rest: u32, exponent: i32) -> u32 {
    let digits = guess - (rest >> 31u);
    let dropped = u32(clamp(-124 - exponent, 1, 26));
    let tie_goes_up = u32(rest != 0u) | ((digits >> dropped) & 1u);
    let rounded = (digits + (1u << (dropped - 1u)) - 1u + tie_goes_up) >> dropped;
    return min((u32(clamp(exponent + 125, 0, 254)) << 23u) + rounded, exponent_mask_f32);
}

fn divide_f32(a: f32, b: f32) -> f32 {
    let bottom = significand_f32(b);
    let low = significand_f32(a) < bottom;
    let top = significand_f32(a) << u32(low);
    let first = u32(rough_quotient(f32(top), f32(bottom)) * 0x1p24f);
    let guess = improved(first, (top << 24u) - first * bottom, bottom);
    let exponent = frexp_exponent_f32(a) - frexp_exponent_f32(b) + i32(!low);
    let size = nearest_bits(guess, (top << 24u) - guess * bottom, exponent);
    let vanishes = iszero_f32(a) | isinf_f32(b);
    let unbounded = isinf_f32(a) | iszero_f32(b);
    let sign_bit = (bits_f32(a) ^ bits_f32(b)) & sign_mask_f32;
    let result = from_bits_f32(select(select(size, 0u, vanishes), exponent_mask_f32, unbounded) | sign_bit);
    return select(result, nan_f32(), (vanishes & unbounded) | !ordered_f32(a, b));
}

fn sqrt_f32(x: f32) -> f32 {
    let exponent = frexp_exponent_f32(x);
    let top = significand_f32(x) << u32(2 - (exponent & 1));
    let first = u32(rough_root(f32(top)) * 0x1p12f);
    let guess = improved(first, (top << 24u) - first * first, 2u * first);
    let size = nearest_bits(guess, (top << 24u) - guess * guess, (exponent + 1) >> 1u);
    let special = select(bits_f32(x), bits_f32(nan_f32()), bits_f32(x) > sign_mask_f32);
    return from_bits_f32(select(special, size, bits_f32(x) - 1u < exponent_mask_f32 - 1u));
}
