// The rows of baracuda/_ops/reductions.py. Most are an operation and a value to start from; the renderer calls those.
// `neutral` changes nothing that it is combined with: NumPy's sum of -0.0 is 0.0, but its running sum is -0.0.

#for T in bool
fn lowest_T() -> bool { return false; }
fn highest_T() -> bool { return true; }

#for T in i8 i16 i32 i64
fn lowest_T() -> T { return T(-1) << (BITS - 1u); }
fn highest_T() -> T { return ~lowest_T(); }

#for T in u8 u16 u32 u64
fn lowest_T() -> T { return 0; }
fn highest_T() -> T { return invert_T(0); }

#for T in floats
fn lowest_T() -> T { return negative_T(infinity_T()); }
fn highest_T() -> T { return infinity_T(); }

#for T in complexes
fn lowest_T() -> T { return T(lowest_R()); }
fn highest_T() -> T { return T(highest_R()); }

// Multiplying by 1 + 0i would turn an infinity into NaN.
fn Product_combine_T(a: T, b: T) -> T {
    return select(select(multiply_T(a, b), a, equal_T(b, T(1.0, 0.0))), b, equal_T(a, T(1.0, 0.0)));
}

#for T in floats complexes
fn Sum_start_T() -> T { return keep_T(T()); }
fn Sum_neutral_T() -> T { return negative_T(T()); }
fn MaximumNumber_start_T() -> T { return cast_T_f32(nan_f32()); }
fn MinimumNumber_start_T() -> T { return cast_T_f32(nan_f32()); }
fn LogOfSum_start_T() -> T { return lowest_T(); }
fn Log2OfSum_start_T() -> T { return lowest_T(); }

#for T in bool i8 i16 u8 u16 integers floats complexes
fn Sum_start_T() -> T { return T(); }
fn Product_start_T() -> T { return cast_T_u32(zero + 1u); }
fn Maximum_start_T() -> T { return lowest_T(); }
fn Minimum_start_T() -> T { return highest_T(); }
fn MaximumNumber_start_T() -> T { return lowest_T(); }
fn MinimumNumber_start_T() -> T { return highest_T(); }
fn BitwiseAnd_start_T() -> T { return invert_T(T()); }
fn BitwiseOr_start_T() -> T { return T(); }
fn BitwiseXor_start_T() -> T { return T(); }
fn CommonDivisor_start_T() -> T { return T(); }
fn CommonMultiple_start_T() -> T { return T(1); }
fn Hypotenuse_start_T() -> T { return Sum_start_T(); }

// Elements are combined in order, so as in NumPy the first NaN wins, and otherwise the first of equal values.
#for T in bool i8 i16 u8 u16 integers floats complexes
struct Ranked_T { value: T, position: i64 }

fn winner_T(a: Ranked_T, b: Ranked_T, beaten: bool) -> Ranked_T {
    let later = !isnan_T(a.value) & (isnan_T(b.value) | beaten);
    return Ranked_T(select(a.value, b.value, later), select(a.position, b.position, later));
}

fn ArgMaximum_start_T() -> Ranked_T { return Ranked_T(lowest_T(), 0); }
fn ArgMinimum_start_T() -> Ranked_T { return Ranked_T(highest_T(), 0); }
fn ArgMaximum_combine_T(a: Ranked_T, b: Ranked_T) -> Ranked_T { return winner_T(a, b, less_T(a.value, b.value)); }
fn ArgMinimum_combine_T(a: Ranked_T, b: Ranked_T) -> Ranked_T { return winner_T(a, b, less_T(b.value, a.value)); }

// The order of a sort, in which NaNs go last.
#for T in complexes
fn sorts_before_T(a: T, b: T) -> bool {
    let a_class = 2u * u32(isnan_R(a.x)) + u32(isnan_R(a.y));
    let b_class = 2u * u32(isnan_R(b.x)) + u32(isnan_R(b.y));
    let by_parts = less_R(a.x, b.x) | (!less_R(b.x, a.x) & less_R(a.y, b.y));
    return select(a_class < b_class, by_parts, a_class == b_class);
}

#for T in bool integers floats
fn sorts_before_T(a: T, b: T) -> bool { return less_T(a, b) | (isnan_T(b) & !isnan_T(a)); }
