// The samplers of kernels/random/ that reject nothing. They give the same bits as there, where the reasons are.

#once
fn philox(key: u64, low: u64, high: u64) -> vec4<u32> {
    var x = vec4(u32(low), u32(low >> 32u), u32(high), u32(high >> 32u));
    for (var step = 0u; step < 10u; step++) {
        let one = u64(x.x) * 0xD2511F53;
        let other = u64(x.z) * 0xCD9E8D57;
        let keys = vec2(u32(key), u32(key >> 32u)) + step * vec2(0x9E3779B9u, 0xBB67AE85u);
        x = vec4(u32(other >> 32u) ^ x.y ^ keys.x, u32(other), u32(one >> 32u) ^ x.w ^ keys.y, u32(one));
    }
    return x;
}

// The block that serves an element, where one serves four or two, with the half that has the element's bits first.
fn block_of(position: i64, shift: u32, key: u64, low: u64, high: u64) -> vec4<u32> {
    let x = philox(key, low + (u64(position) >> shift), high);
    return select(x, x.zwxy, (u32(position) & shift) != 0u);
}

fn random_u32_i64_u64(position: i64, key: u64, low: u64, high: u64) -> u32 {
    let x = block_of(position, 2u, key, low, high);
    return select(x.x, x.y, (position & 1) != 0);
}

fn random_u64_i64_u64(position: i64, key: u64, low: u64, high: u64) -> u64 {
    let x = block_of(position, 1u, key, low, high);
    return join(x.x, x.y);
}

fn uniform_f32_i64_u64(position: i64, key: u64, low: u64, high: u64) -> f32 {
    return f32(random_u32_i64_u64(position, key, low, high) >> 8u) * 0x1p-24;
}

fn uniform_f64_i64_u64(position: i64, key: u64, low: u64, high: u64) -> f64 {
    return f64(random_u64_i64_u64(position, key, low, high) >> 11u) * 0x1p-53;
}

fn integer_32_i64_u64(position: i64, key: u64, low: u64, high: u64, least: u64, span: u64) -> u64 {
    let x = block_of(position, 1u, key, low, high);
    let count = u64(u32(span)) + 1;
    return least + ((u64(x.y) * count + ((u64(x.x) * count) >> 32u)) >> 32u);
}

// The high half of x * (span + 1).
fn share_of(x: u64, span: u64) -> u64 { return high_product(x, span) + u64(u32(x * span + x < x)); }

fn integer_64_i64_u64(position: i64, key: u64, low: u64, high: u64, least: u64, span: u64) -> u64 {
    let x = philox(key, low + u64(position), high);
    let upper = join(x.z, x.w);
    let carried = share_of(join(x.x, x.y), span);
    return least + share_of(upper, span) + u64(u32(upper * span + upper + carried < carried));
}

const log_terms_f32 = 5;
const log_terms_f64 = 10;
const circle_terms_f32 = 5;
const circle_terms_f64 = 9;

fn exponential_of_f32(bits: u32) -> f32 {
    return minus_log_f32(add_f32(f32(bits >> 8u) * 0x1p-24, keep_f32((f32(bits & 255u) + 0.5) * 0x1p-32)));
}

fn exponential_of_f64(bits: u64) -> f64 { return minus_log_f64(midpoint_f64(bits)); }

fn normal_f32_i64_u64(position: i64, key: u64, low: u64, high: u64) -> f32 {
    let x = block_of(position, 2u, key, low, high);
    return normal_of_f32(x.x, x.y, u32(position) & 1u);
}

fn normal_f64_i64_u64(position: i64, key: u64, low: u64, high: u64) -> f64 {
    let x = philox(key, low + (u64(position) >> 1u), high);
    return normal_of_f64(join(x.x, x.y), join(x.z, x.w), u64(position) & 1);
}

fn scramble(seed: u64, step: i64, value: u64) -> u64 {
    var z = seed + ((u64(step) << 32u) | value) * 0x9E3779B97F4A7C15lu;
    z = (z ^ (z >> 30u)) * 0xBF58476D1CE4E5B9lu;
    z = (z ^ (z >> 27u)) * 0x94D049BB133111EBlu;
    return z >> 32u;
}

fn shuffled_i64_u64(at: i64, key: u64, low: u64, high: u64, i: i64, n: i64, rows: i64, bits: i64, rounds: i64) -> i64 {
    let x = philox(key, low + u64(at), high);
    let mask = (1lu << u32(bits)) - 1;
    var place = u64(i);
    loop {
        var row = place >> u32(bits);
        var column = place & mask;
        for (var step = 0li; step < rounds; step += 2) {
            column = (column + scramble(join(x.x, x.y), step, row)) & mask;
            row += (scramble(join(x.x, x.y), step + 1, column) * u64(rows)) >> 32u;
            row -= select(0lu, u64(rows), row >= u64(rows));
        }
        place = (row << u32(bits)) | column;
        if place < u64(n) { break; }
    }
    return i64(place);
}

#for T in floats
fn midpoint_T(bits: U) -> T {
    return subtract_T(from_bits_T(bits_T(1.0) | (bits >> (BITS - fraction_bits_T))), from_bits_T(bits_T(1.0) - 1));
}

fn minus_log_T(x: T) -> T {
    let least = bits_T(0.70710678118654752);
    let shifted = bits_T(x) + (bits_T(1.0) - least);
    let m = from_bits_T((shifted & ((U(1) << fraction_bits_T) - 1)) + least);
    let s = divide_T(m - 1.0, m + 1.0);
    var terms = array<T, 10>(
        2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0, 2.0 / 15.0, 2.0 / 17.0, 2.0 / 19.0,
    );
    var sum = T(0);
    for (var k = log_terms_T - 1; k >= 0; k--) { sum = add_T(multiply_T(sum, square_T(s)), terms[k]); }
    return subtract_T(multiply_T(T(bias_T - i32(shifted >> fraction_bits_T)), ln2), multiply_T(s, sum));
}

// 1 / power! - square / (power + 2)! + ...
fn alternating_T(power: i32, square: T) -> T {
    var terms = array<T, 18>(
        1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0,
        1.0 / 362880.0, 1.0 / 3628800.0, 1.0 / 39916800.0, 1.0 / 479001600.0, 1.0 / 6227020800.0, 1.0 / 87178291200.0,
        1.0 / 1307674368000.0, 1.0 / 20922789888000.0, 1.0 / 355687428096000.0,
    );
    var sum = T(0);
    for (var k = circle_terms_T - 1; k >= 0; k--) { sum = subtract_T(terms[power + 2 * k], multiply_T(square, sum)); }
    return sum;
}

fn normal_of_T(radius: U, bits: U, second: U) -> T {
    let angle = multiply_T(subtract_T(midpoint_T(bits), 0.5), pi / 2.0);
    let sine = multiply_T(angle, alternating_T(1, square_T(angle)));
    let size = select(alternating_T(0, square_T(angle)), sine, ((bits ^ second) & 1) != 0);
    return sqrt_T(2.0 * exponential_of_T(radius)) * select(size, negative_T(size), (bits & 2) != 0);
}

fn exponential_T_i64_u64(position: i64, key: u64, low: u64, high: u64) -> T {
    return exponential_of_T(random_U_i64_u64(position, key, low, high));
}
