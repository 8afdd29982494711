// Elements in memory that WGSL sees as words. `at` counts bytes.
//
// A template is written out for each buffer B of a shader, whose words have type W, or for each pointer P into one,
// whose elements have type T. Buffers are words, and not elements, since one may be seen as several dtypes at once.

#template plain buffer
fn read_B(at: u32) -> u32 { return B[at >> 2u] >> ((at & 3u) * 8u); }
fn write_B(at: u32, bits: u32) { B[at >> 2u] = bits; }

// Threads share a word if their elements are smaller than it, so such a buffer is atomic too.
#template atomic buffer
fn field_B(at: u32) -> W { return atomicLoad(&B[at / SIZE]) >> (at % SIZE * 8u); }
fn read_B(at: u32) -> u32 { return u32(field_B(at)); }

fn write_B(at: u32, bits: u32) {
    if SIZE == 4u { atomicStore(&B[at / SIZE], W(bits)); } else { patch_B(at, bits, 0xffffffffu); }
}

// In this order, threads that store the value which is already there never disturb it.
fn patch_B(at: u32, bits: u32, mask: u32) {
    atomicOr(&B[at / SIZE], W(bits) << (at % SIZE * 8u));
    atomicAnd(&B[at / SIZE], ~(W(mask & ~bits) << (at % SIZE * 8u)));
}

// It may fail for no reason, so callers loop.
fn try_swap_B(at: u32, old: W, bits: W, mask: W) -> bool {
    let shift = at % SIZE * 8u;
    let others = atomicLoad(&B[at / SIZE]) & ~(mask << shift);
    return atomicCompareExchangeWeak(&B[at / SIZE], others | (old << shift), others | (bits << shift)).exchanged;
}

fn add_B(at: u32, bits: W) -> W { return atomicAdd(&B[at / SIZE], bits); }
fn bitwise_and_B(at: u32, bits: W) -> W { return atomicAnd(&B[at / SIZE], bits); }
fn bitwise_or_B(at: u32, bits: W) -> W { return atomicOr(&B[at / SIZE], bits); }
fn bitwise_xor_B(at: u32, bits: W) -> W { return atomicXor(&B[at / SIZE], bits); }

#template pointer
fn place_P(offset: u32) -> u32 { return START + offset * SIZE; }
fn load_P(offset: u32) -> T { return get_P(place_P(offset)); }
fn store_P(offset: u32, x: T) { if paused == 0u { put_P(place_P(offset), x); } }

#template pointer to less than a word
fn get_P(at: u32) -> T { return decode_T(read_B(at)); }
fn put_P(at: u32, x: T) { patch_B(at, encode_T(x), (1u << BITS) - 1u); }

#template pointer to a word
fn get_P(at: u32) -> T { return decode_T(read_B(at)); }
fn put_P(at: u32, x: T) { write_B(at, encode_T(x)); }

#template pointer to two words
fn get_P(at: u32) -> T { return decode_T(join(read_B(at), read_B(at + 4u))); }

fn put_P(at: u32, x: T) {
    write_B(at, u32(encode_T(x)));
    write_B(at + 4u, u32(encode_T(x) >> 32u));
}

#template pointer to c64
fn get_P(at: u32) -> T { return T(decode_f32(read_B(at)), decode_f32(read_B(at + 4u))); }

fn put_P(at: u32, z: T) {
    write_B(at, encode_f32(z.x));
    write_B(at + 4u, encode_f32(z.y));
}

#template pointer to c128
fn get_P(at: u32) -> T {
    return T(decode_f64(join(read_B(at), read_B(at + 4u))), decode_f64(join(read_B(at + 8u), read_B(at + 12u))));
}

fn put_P(at: u32, z: T) {
    write_B(at, u32(encode_f64(z.x)));
    write_B(at + 4u, u32(encode_f64(z.x) >> 32u));
    write_B(at + 8u, u32(encode_f64(z.y)));
    write_B(at + 12u, u32(encode_f64(z.y) >> 32u));
}

// Each atomic operation returns what was there. OPERATION is a row of the operation table, or `second`.
#template atomic pointer
fn mask_P() -> W { return ~W(0) >> (WORD - BITS); }
fn atomic_load_P(offset: u32) -> T { return decode_T(U(field_B(place_P(offset)))); }

fn atomic_cas_P(offset: u32, expected: T, x: T) -> T {
    let at = place_P(offset);
    var old = W(0);
    loop {
        old = field_B(at) & mask_P();
        if (paused != 0u) | (old != W(encode_T(expected))) || try_swap_B(at, old, W(encode_T(x)), mask_P()) { break; }
    }
    return decode_T(U(old));
}

#template atomic instruction
fn atomic_OPERATION_P(offset: u32, x: T) -> T {
    var old = W(0);
    if paused == 0u { old = OPERATION_B(place_P(offset), encode_T(x)); }
    return decode_T(old);
}

#template atomic loop
fn atomic_OPERATION_P(offset: u32, x: T) -> T {
    let at = place_P(offset);
    var old = W(0);
    loop {
        old = field_B(at) & mask_P();
        let bits = W(encode_T(OPERATION_T(decode_T(U(old)), x)));
        if (paused != 0u) | (bits == old) || try_swap_B(at, old, bits, mask_P()) { break; }
    }
    return decode_T(U(old));
}

#for T in i16 u16 integers f16 bf16 floats
fn second_T(a: T, b: T) -> T { return b; }

#once
fn join(low: u32, high: u32) -> u64 { return u64(low) | (u64(high) << 32u); }
