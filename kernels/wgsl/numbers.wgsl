// How each element type is held, and the casts between them. baracuda/_backends/wgpu/library.py explains `#for`.
//
// An 8- or 16-bit integer is held in 32 bits, float16 and bfloat16 in an f32, and a complex number in a vec2.

// A shader compiler may reassociate, fuse, and assume that no number is NaN, infinite or -0.0. It cannot do so across
// an integer operation with a zero that it does not know to be zero, so that is what `keep` adds to a result.
var<private> zero: u32;
var<private> other_zero: u32;

const sign_mask_f32 = 0x80000000u;
const sign_mask_f64 = 0x8000000000000000lu;
const exponent_mask_f32 = 0x7f800000u;
const exponent_mask_f64 = 0x7ff0000000000000lu;
const fraction_bits_f32 = 23u;
const fraction_bits_f64 = 52u;
const bias_f32 = 127i;
const bias_f64 = 1023i;

#for T in floats
fn bits_T(x: T) -> U { return bitcast<U>(x); }
fn from_bits_T(bits: U) -> T { return bitcast<T>(bits | U(zero)); }
fn keep_T(x: T) -> T { return from_bits_T(bits_T(x)); }
// A copy that the compiler does not know to be one, so that it cannot take x - x for 0, or x / x for 1.
fn twin_T(x: T) -> T { return bitcast<T>(bits_T(x) | U(other_zero)); }
fn size_bits_T(x: T) -> U { return bits_T(x) & ~sign_mask_T; }
fn infinity_T() -> T { return from_bits_T(exponent_mask_T); }
fn nan_T() -> T { return from_bits_T(exponent_mask_T | (exponent_mask_T >> 1u)); }
fn two_to_T(n: i32) -> T { return from_bits_T(U(n + bias_T) << fraction_bits_T); }

#for T in complexes
fn keep_T(z: T) -> T { return T(keep_R(z.x), keep_R(z.y)); }

// `narrow` takes what was computed in 32 bits to the nearest value of a smaller type. `decode` and `encode` convert
// between a value and its bits in memory; the former ignores any bits above them.

#for T in i8 i16
fn narrow_T(x: i32) -> i32 { return (x << (32u - BITS)) >> (32u - BITS); }
fn decode_T(bits: u32) -> i32 { return narrow_T(i32(bits)); }
fn encode_T(x: i32) -> u32 { return u32(x) & ((1u << BITS) - 1u); }

#for T in u8 u16
fn narrow_T(x: u32) -> u32 { return x & ((1u << BITS) - 1u); }
fn decode_T(bits: u32) -> u32 { return narrow_T(bits); }
fn encode_T(x: u32) -> u32 { return x; }

#for T in integers floats
fn decode_T(bits: U) -> T { return bitcast<T>(bits); }
fn encode_T(x: T) -> U { return bitcast<U>(x); }

#for T in floats
fn round_to_f16_T(x: T) -> u32 {
    let dropped = fraction_bits_T - 10u;
    let size = size_bits_T(x);
    let rebiased = size - (U(bias_T - 15) << fraction_bits_T);
    var bits = (rebiased + (U(1) << (dropped - 1u)) - 1 + ((size >> dropped) & 1)) >> dropped;
    // The last place of the anchor is worth 2^-24, so adding it rounds to a subnormal float16.
    let anchor = two_to_T(i32(fraction_bits_T) - 24);
    bits = select(bits, bits_T(from_bits_T(size) + anchor) - bits_T(anchor), size < bits_T(0x1p-14));
    bits = select(bits, U(0x7c00), size >= bits_T(65520.0));
    bits = select(bits, U(0x7e00), size > exponent_mask_T);
    return u32(bits) | select(0u, 0x8000u, signbit_T(x));
}

#once
fn decode_bool(bits: u32) -> bool { return (bits & 0xffu) != 0u; }
fn encode_bool(x: bool) -> u32 { return u32(x); }

fn decode_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + (select(127u - 15u, 255u - 31u, size >= 0x7c00u) << 23u);
    return from_bits_f32(select(normal, bits_f32(f32(size) * 0x1p-24), size < 0x400u) | ((bits & 0x8000u) << 16u));
}

fn encode_f16(x: f32) -> u32 {
    // A copy keeps a NaN's payload.
    let payload = (bits_f32(x) >> 13u) & 0x3ffu;
    let bits = round_to_f16_f32(x);
    return select(bits, (bits & 0xfc00u) | payload, isnan_f32(x) & (payload != 0u));
}

fn narrow_f16(x: f32) -> f32 { return decode_f16(round_to_f16_f32(x)); }

fn decode_bf16(bits: u32) -> f32 { return from_bits_f32(bits << 16u); }
fn encode_bf16(x: f32) -> u32 { return bits_f32(x) >> 16u; }

fn narrow_bf16(x: f32) -> f32 {
    let bits = bits_f32(x);
    return decode_bf16(select(bits + 0x7fffu + ((bits >> 16u) & 1u), bits | 0x400000u, isnan_f32(x)) >> 16u);
}

// NumPy's astype, as cast_<to>_<from>. A small type is cast from as the type that holds it.

fn cast_bool_bool(x: bool) -> bool { return x; }
fn cast_f16_f64(x: f64) -> f32 { return decode_f16(round_to_f16_f64(x)); }
fn cast_f16_c128(z: vec2<f64>) -> f32 { return cast_f16_f64(z.x); }

// Mesa 22.3 compares a widened integer with a constant wrongly, if it can see that it was widened.
fn cast_i64_i32(x: i32) -> i64 { return i64(x) | i64(zero); }
fn cast_u64_u32(x: u32) -> u64 { return u64(x) | u64(zero); }
fn cast_u64_i32(x: i32) -> u64 { return u64(cast_i64_i32(x)); }
fn cast_i64_u32(x: u32) -> i64 { return i64(cast_u64_u32(x)); }

#for S in integers
fn cast_bool_S(x: S) -> bool { return x != 0; }

#for S in floats
fn cast_bool_S(x: S) -> bool { return size_bits_S(x) != 0; }

// As on x86-64, NaN and what does not fit become the lowest int32 or int64, which then wraps.
// Without the zero, a cast there and back would become a truncation, which keeps -0.0.
fn cast_i32_S(x: S) -> i32 { return i32(select(S(-0x1p31), x, size_bits_S(x) < bits_S(0x1p31))) | i32(zero); }
fn cast_i64_S(x: S) -> i64 { return i64(select(S(-0x1p63), x, size_bits_S(x) < bits_S(0x1p63))) | i64(zero); }

fn cast_u32_S(x: S) -> u32 {
    let size = trunc_S(absolute_S(x));
    let low = u32(size - keep_S(trunc_S(size * 0x1p-32)) * 0x1p32);
    return zero | select(0u, select(low, 0u - low, signbit_S(x)), size_bits_S(x) < bits_S(0x1p63));
}

fn cast_u64_S(x: S) -> u64 {
    let upper_half = greater_equal_S(x, 0x1p63);
    return u64(cast_i64_S(select(x, x - 0x1p63, upper_half))) ^ select(0lu, sign_mask_f64, upper_half);
}

#for S in complexes
fn cast_bool_S(z: S) -> bool { return cast_bool_R(z.x) | cast_bool_R(z.y); }

#for T in integers floats, S in bool
fn cast_T_S(x: bool) -> T { return select(T(0), T(1), x); }

#for T in integers floats, S in integers floats
fn cast_T_S(x: S) -> T { return T(x); }

#for T in integers floats, S in complexes
fn cast_T_S(z: S) -> T { return cast_T_R(z.x); }

#for S in complexes, T in complexes
fn cast_T_S(z: S) -> T { return T(R(z.x), R(z.y)); }

#for T in complexes, S in bool integers floats
fn cast_T_S(x: S) -> T { return T(cast_R_S(x), 0.0); }

#for T in i8 i16 u8 u16, S in bool integers floats complexes
fn cast_T_S(x: S) -> T { return narrow_T(T(cast_i32_S(x))); }

#for T in f16 bf16, S in bool integers floats complexes
fn cast_T_S(x: S) -> f32 { return narrow_T(keep_f32(cast_f32_S(x))); }
