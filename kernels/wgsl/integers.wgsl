// The operations on bool and the integers, and those that are the same for every type.

#for T in bool integers f16 bf16 floats complexes
fn copy_T(x: T) -> T { return x; }
fn positive_T(x: T) -> T { return x; }
fn where_T(condition: bool, a: T, b: T) -> T { return select(b, a, condition); }
fn logical_and_T(a: T, b: T) -> bool { return cast_bool_T(a) & cast_bool_T(b); }
fn logical_or_T(a: T, b: T) -> bool { return cast_bool_T(a) | cast_bool_T(b); }
fn logical_xor_T(a: T, b: T) -> bool { return cast_bool_T(a) != cast_bool_T(b); }
fn logical_not_T(x: T) -> bool { return !cast_bool_T(x); }
fn not_equal_T(a: T, b: T) -> bool { return !equal_T(a, b); }
fn greater_T(a: T, b: T) -> bool { return less_T(b, a); }
fn greater_equal_T(a: T, b: T) -> bool { return less_equal_T(b, a); }

#for T in bool integers floats
fn real_T(x: T) -> T { return x; }
fn imag_T(x: T) -> T { return T(); }
fn conjugate_T(x: T) -> T { return x; }

#for T in integers floats
fn power_0_T(x: T) -> T { return T(1); }
fn power_3_T(x: T) -> T { return multiply_T(square_T(x), x); }
fn power_4_T(x: T) -> T { return multiply_T(power_3_T(x), x); }
fn power_5_T(x: T) -> T { return multiply_T(power_4_T(x), x); }

#once
fn add_bool(a: bool, b: bool) -> bool { return a | b; }
fn multiply_bool(a: bool, b: bool) -> bool { return a & b; }
fn absolute_bool(x: bool) -> bool { return x; }
fn invert_bool(x: bool) -> bool { return !x; }
fn bitwise_xor_bool(a: bool, b: bool) -> bool { return a != b; }
fn less_bool(a: bool, b: bool) -> bool { return !a & b; }
fn less_equal_bool(a: bool, b: bool) -> bool { return !a | b; }

// A negative int64 is below every uint64.
fn equal_i64_u64(a: i64, b: u64) -> bool { return (a >= 0) & (u64(a) == b); }
fn less_i64_u64(a: i64, b: u64) -> bool { return (a < 0) | (u64(a) < b); }
fn equal_u64_i64(a: u64, b: i64) -> bool { return equal_i64_u64(b, a); }
fn less_u64_i64(a: u64, b: i64) -> bool { return (b >= 0) & (a < u64(b)); }

fn count_ones_u32(x: u32) -> u32 { return countOneBits(x); }
fn count_ones_u64(x: u64) -> u32 { return countOneBits(u32(x)) + countOneBits(u32(x >> 32u)); }

#for T in i64 u64, S in i64 u64
fn not_equal_T_S(a: T, b: S) -> bool { return !equal_T_S(a, b); }
fn greater_T_S(a: T, b: S) -> bool { return less_S_T(b, a); }
fn less_equal_T_S(a: T, b: S) -> bool { return !less_S_T(b, a); }
fn greater_equal_T_S(a: T, b: S) -> bool { return !less_T_S(a, b); }

#for T in bool integers
fn isnan_T(x: T) -> bool { return false; }
fn isinf_T(x: T) -> bool { return false; }
fn isfinite_T(x: T) -> bool { return true; }
fn floor_T(x: T) -> T { return x; }
fn ceil_T(x: T) -> T { return x; }
fn trunc_T(x: T) -> T { return x; }
fn rint_T(x: T) -> T { return x; }
fn equal_T(a: T, b: T) -> bool { return a == b; }
fn maximum_T(a: T, b: T) -> T { return select(a, b, less_T(a, b)); }
fn minimum_T(a: T, b: T) -> T { return select(a, b, less_T(b, a)); }
fn fmax_T(a: T, b: T) -> T { return maximum_T(a, b); }
fn fmin_T(a: T, b: T) -> T { return minimum_T(a, b); }
fn clip_T(x: T, low: T, high: T) -> T { return minimum_T(maximum_T(x, low), high); }
fn bitwise_and_T(a: T, b: T) -> T { return a & b; }
fn bitwise_or_T(a: T, b: T) -> T { return a | b; }

#for T in integers
fn less_T(a: T, b: T) -> bool { return a < b; }
fn less_equal_T(a: T, b: T) -> bool { return a <= b; }
fn bitwise_xor_T(a: T, b: T) -> T { return a ^ b; }
fn invert_T(x: T) -> T { return ~x; }
fn add_T(a: T, b: T) -> T { return a + b; }
fn subtract_T(a: T, b: T) -> T { return a - b; }
fn multiply_T(a: T, b: T) -> T { return a * b; }
fn negative_T(x: T) -> T { return T(0) - x; }
fn magnitude_T(x: T) -> U { return U(select(x, T(0) - x, x < 0)); }
fn signed_T(size: U, negative: bool) -> T { return T(select(size, U(0) - size, negative)); }
fn absolute_T(x: T) -> T { return T(magnitude_T(x)); }
fn sign_T(x: T) -> T { return signed_T(min(magnitude_T(x), 1), x < 0); }
fn bitwise_count_T(x: T) -> u32 { return count_ones_U(magnitude_T(x)); }

// WGSL takes a count modulo the width. NumPy shifts everything out, and takes a negative count as a huge one.
fn left_shift_T(x: T, count: T) -> T { return select(T(0), x << u32(count), U(count) < U(BITS)); }

fn right_shift_T(x: T, count: T) -> T {
    return select(signed_T(U(u32(x < 0)), true), x >> u32(count), U(count) < U(BITS));
}

// NumPy divides in floating point and casts back.
fn reciprocal_T(x: T) -> T { return select(select(T(0), x, magnitude_T(x) == 1), cast_T_f32(infinity_f32()), x == 0); }

// Vulkan leaves the remainder of negative numbers undefined, so these divide magnitudes.
fn fmod_T(a: T, b: T) -> T { return signed_T(magnitude_T(a) % max(magnitude_T(b), 1), a < 0); }

fn remainder_T(a: T, b: T) -> T {
    let rest = fmod_T(a, b);
    return select(rest, rest + b, (rest != 0) & ((a < 0) != (b < 0)));
}

fn floor_divide_T(a: T, b: T) -> T {
    let divisor = max(magnitude_T(b), 1);
    let whole = magnitude_T(a) / divisor;
    let negative = (a < 0) != (b < 0);
    let size = select(whole, whole + 1, negative & (whole * divisor != magnitude_T(a)));
    return select(signed_T(size, negative), T(0), b == 0);
}

fn gcd_T(a: T, b: T) -> T {
    var large = magnitude_T(a);
    var small = magnitude_T(b);
    while small != 0 {
        let rest = large % small;
        large = small;
        small = rest;
    }
    return T(large);
}

fn lcm_T(a: T, b: T) -> T { return T(magnitude_T(a) / max(U(gcd_T(a, b)), 1) * magnitude_T(b)); }

// A negative exponent, which the caller must refuse, acts as a huge one.
fn power_T(base: T, exponent: T) -> T {
    var factor = base;
    var product = T(1);
    for (var rest = U(exponent); rest != 0; rest >>= 1u) {
        product *= select(T(1), factor, (rest & 1) != 0);
        factor *= factor;
    }
    return product;
}
