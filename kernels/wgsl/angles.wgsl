// The trigonometric functions and their inverses in float64, which float32 rounds.

#once
const half_pi = 0x1.921fb54442d18p+0;
const half_pi_tail = 0x1.1a62633145c07p-54;

// The bits of 2 / pi, after a word of zeros.
const two_over_pi = array<u64, 20>(
    0x0000000000000000lu, 0xa2f9836e4e441529lu, 0xfc2757d1f534ddc0lu, 0xdb6295993c439041lu, 0xfe5163abdebbc561lu,
    0xb7246e3a424dd2e0lu, 0x06492eea09d1921clu, 0xfe1deb1cb129a73elu, 0xe88235f52ebb4484lu, 0xe99c7026b45f7e41lu,
    0x3991d639835339f4lu, 0x9c845f8bbdf9283blu, 0x1ff897ffde05980flu, 0xef2f118b5a0a6d1flu, 0x6d367ecf27cb09b7lu,
    0x4f463f669e5fea2dlu, 0x7527bac7ebe5f17blu, 0x3d0739f78a5292ealu, 0x6bfb5fb11f8d5d08lu, 0x56033046fc7b6bablu,
);

// An angle, as a count of right angles and a rest of at most half of one.
struct Angle { turns: u32, rest: vec2<f64> }

fn high_product(a: u64, b: u64) -> u64 {
    let middle = (a >> 32u) * (b & 0xffffffff) + (((a & 0xffffffff) * (b & 0xffffffff)) >> 32u);
    let other = (a & 0xffffffff) * (b >> 32u) + (middle & 0xffffffff);
    return (a >> 32u) * (b >> 32u) + (middle >> 32u) + (other >> 32u);
}

fn funnel(high: u64, low: u64, shift: u32) -> u64 { return (high << shift) | ((low >> 1u) >> (63u - shift)); }

// Payne and Hanek's way: only the bits of 2 / pi near the number's own last place matter.
fn reduce_far_angle(size: f64) -> Angle {
    let significand = (bits_f64(size) & 0xfffffffffffff) | 0x10000000000000;
    let first = u32(bits_f64(size) >> 52u) - 1013u;
    var table = two_over_pi;
    let word = min(first >> 6u, 16u);
    let words = vec4(table[word], table[word + 1u], table[word + 2u], table[word + 3u]);
    let top = funnel(words.x, words.y, first & 63u);
    let middle = funnel(words.y, words.z, first & 63u);
    let carried = high_product(significand, funnel(words.z, words.w, first & 63u));
    let low = significand * middle + carried;
    let high = significand * top + high_product(significand, middle) + u64(u32(low < carried));
    let fraction = i64((high << 2u) | (low >> 62u));
    let upper = two_sum(f64(fraction >> 32u) * 0x1p-32, f64(u32(fraction)) * 0x1p-64);
    let lower = two_sum(f64(u32(low >> 30u)) * 0x1p-96, f64(u32(low << 2u)) * 0x1p-128);
    let rest = pair_product(pair_sum(upper, lower), vec2<f64>(half_pi, half_pi_tail));
    return Angle(u32((high + 0x2000000000000000) >> 62u), rest);
}

fn reduce_angle(size: f64) -> Angle {
    if bits_f64(size) >= bits_f64(0x1p20) { return reduce_far_angle(size); }
    // The first three parts of pi / 2 have 33 bits, so these products are exact.
    let k = rint_f64(size * (1.0 / half_pi));
    let first = two_sum(subtract_f64(size, k * 0x1.921fb544p+0), k * -0x1.0b4611a6p-34);
    return Angle(u32(k), pair_sum(first, vec2(k * -0x1.3198a2ep-69, k * -0x1.b839a252049c1p-104)));
}

fn near_sine(r: vec2<f64>) -> f64 {
    let z = r.x * r.x;
    let high = horner(z, 0.0, 1.0 / 355687428096000.0, -1.0 / 1307674368000.0, 1.0 / 6227020800.0, -1.0 / 39916800.0);
    let sum = horner(z, high, 1.0 / 362880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0);
    return add_f64(r.x, keep_f64(r.x * z * sum + r.y * (1.0 - 0.5 * z)));
}

fn near_cosine(r: vec2<f64>) -> f64 {
    let z = r.x * r.x;
    let high = horner(z, 0.0, 1.0 / 20922789888000.0, -1.0 / 87178291200.0, 1.0 / 479001600.0, -1.0 / 3628800.0);
    let sum = horner(z, high, 1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5);
    return add_f64(1.0, keep_f64(z * sum - r.x * r.y));
}

// The cosine and the sine.
fn direction_of(x: f64) -> vec2<f64> {
    let angle = reduce_angle(absolute_f64(x));
    let near = vec2(near_cosine(angle.rest), near_sine(angle.rest));
    let sizes = select(near, near.yx, (angle.turns & 1u) != 0u);
    let cosine = select(sizes.x, negative_f64(sizes.x), ((angle.turns + 1u) & 2u) != 0u);
    let sine = select(sizes.y, negative_f64(sizes.y), ((angle.turns & 2u) != 0u) != signbit_f64(x));
    return select(vec2(nan_f64()), vec2(cosine, sine), isfinite_f64(x));
}

fn cos_f64(x: f64) -> f64 { return direction_of(x).x; }
fn sin_f64(x: f64) -> f64 { return direction_of(x).y; }

fn tan_f64(x: f64) -> f64 {
    let direction = direction_of(x);
    return direction.y / direction.x;
}

// The arctangent of a number from 0 to 1, by its distance from that of 0, 1/2 or 1.
fn near_arctangent(t: f64) -> vec2<f64> {
    let anchor = select(select(0.0lf, 0.5, t > 0.375), 1.0, t > 0.72);
    let of_half = select(vec2<f64>(), vec2<f64>(0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56), t > 0.375);
    let known = select(of_half, vec2<f64>(half_pi / 2.0, half_pi_tail / 2.0), t > 0.72);
    let u = subtract_f64(t, anchor) / (1.0 + t * anchor);
    let z = u * u;
    var sum = horner(z, 1.0 / 41.0, -1.0 / 39.0, 1.0 / 37.0, -1.0 / 35.0, 1.0 / 33.0);
    sum = horner(z, sum, -1.0 / 31.0, 1.0 / 29.0, -1.0 / 27.0, 1.0 / 25.0);
    sum = horner(z, sum, -1.0 / 23.0, 1.0 / 21.0, -1.0 / 19.0, 1.0 / 17.0);
    sum = horner(z, sum, -1.0 / 15.0, 1.0 / 13.0, -1.0 / 11.0, 1.0 / 9.0);
    return pair_sum(known, vec2(u, u * z * ((-1.0 / 7.0 + z * sum) * z * z + z / 5.0 - 1.0 / 3.0)));
}

fn arctan2_f64(y: f64, x: f64) -> f64 {
    let large = from_bits_f64(max(size_bits_f64(x), size_bits_f64(y)));
    let small = from_bits_f64(min(size_bits_f64(x), size_bits_f64(y)));
    let ratio = select(select(small / large, 1.0, isinf_f64(small)), 0.0, iszero_f64(small));
    let steep = size_bits_f64(y) > size_bits_f64(x);
    let turns = select(select(0.0lf, 2.0, signbit_f64(x)), 1.0, steep);
    let rest = near_arctangent(ratio) * select(1.0lf, -1.0, steep != signbit_f64(x));
    let size = pair_sum(vec2<f64>(half_pi, half_pi_tail) * turns, rest).x;
    return select(nan_f64(), copysign_f64(size, y), ordered_f64(x, y));
}

fn arctan_f64(x: f64) -> f64 { return arctan2_f64(x, 1.0); }

#for T in floats
fn other_leg_T(x: T) -> T { return sqrt_T(multiply_T(subtract_T(1.0, x), add_T(1.0, x))); }

#once
fn arcsin_f64(x: f64) -> f64 { return arctan2_f64(x, other_leg_f64(x)); }
fn arccos_f64(x: f64) -> f64 { return arctan2_f64(other_leg_f64(x), x); }
