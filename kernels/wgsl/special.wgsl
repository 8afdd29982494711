// The special functions of NumPy and of Python's math module, and the logistic one.

#once
fn near_erf(x: f64) -> f64 {
    let z = x * x;
    var sum = horner(z, 0.0, 1.0 / 11975040000.0, -1.0 / 918086400.0, 1.0 / 76204800.0, -1.0 / 6894720.0);
    sum = horner(z, sum, 1.0 / 685440.0, -1.0 / 75600.0, 1.0 / 9360.0, -1.0 / 1320.0);
    sum = horner(z, sum, 1.0 / 216.0, -1.0 / 42.0, 1.0 / 10.0, -1.0 / 3.0);
    return add_f64(x, x * (0.1283791670955126 + 1.1283791670955126 * z * sum));
}

// From 1/2 up: the trapezoid rule, in steps of 1/2, on an integral for erfc, and the residue of the integrand's pole.
fn far_erfc(size: f64) -> f64 {
    let x = minimum_f64(size, 30.0);
    let square = two_product(x, x);
    let z = square.x;
    var sum = 0.0lf;
    sum += 2.3195228302435696e-16 / (36.0 + z);
    sum += 7.287724095819692e-14 / (30.25 + z);
    sum += 1.3887943864964021e-11 / (25.0 + z);
    sum += 1.6052280551856116e-09 / (20.25 + z);
    sum += 1.1253517471925912e-07 / (16.0 + z);
    sum += 4.785117392129009e-06 / (12.25 + z);
    sum += 0.00012340980408667956 / (9.0 + z);
    sum += 0.0019304541362277093 / (6.25 + z);
    sum += 0.01831563888873418 / (4.0 + z);
    sum += 0.10539922456186433 / (2.25 + z);
    sum += 0.36787944117144233 / (1.0 + z);
    sum += 0.7788007830714049 / (0.25 + z);
    let pole = select(0.0, 2.0 / expm1_f64(4.0 * pi * x), x < 2.0 * pi);
    return (sum * x + 0.5 / x) / pi * scaled_exp(-square.x, -square.y, 64) * keep_f64(0x1p-64) - pole;
}

fn erf_f64(x: f64) -> f64 {
    return copysign_f64(select(1.0 - far_erfc(absolute_f64(x)), near_erf(x), less_f64(absolute_f64(x), 0.5)), x);
}

fn erfc_f64(x: f64) -> f64 {
    let far = keep_f64(far_erfc(absolute_f64(x)));
    return select(select(far, 2.0 - far, signbit_f64(x)), 1.0 - near_erf(x), less_f64(absolute_f64(x), 0.5));
}

fn log_of_pair(x: vec2<f64>) -> vec2<f64> { return pair_sum(log_pair(x.x), vec2(x.y / x.x, 0.0)); }

// log |gamma(x)|, by Stirling's series from 16 up, the recurrence below that, and reflection below zero.
fn log_gamma_pair(x: f64) -> vec2<f64> {
    var z = select(vec2(x, 0.0), two_sum(1.0, absolute_f64(x)), signbit_f64(x));
    // The factor keeps products with the smallest numbers exact.
    var passed = vec2<f64>(0x1p200, 0.0);
    while less_f64(z.x, 16.0) {
        passed = pair_product(passed, z);
        z = pair_sum(z, vec2<f64>(1.0, 0.0));
    }
    let w = 1.0 / (z.x * z.x);
    let high = horner(w, 0.0, -3617.0 / 122400.0, 1.0 / 156.0, -691.0 / 360360.0, 1.0 / 1188.0);
    let series = horner(w, high, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0) / z.x;
    let main_part = pair_sum(pair_product(pair_sum(z, vec2<f64>(-0.5, 0.0)), log_of_pair(z)), -z);
    let constant = pair_sum(vec2<f64>(0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55), vec2(series, 0.0));
    let direct = pair_sum(pair_sum(main_part, constant), pair_sum(log_pair(0x1p200), -log_of_pair(passed)));
    let turn = absolute_f64(subtract_f64(x, rint_f64(x)));
    let over_pi = select(sin_f64(turn * pi) / pi, turn, turn < 0x1p-30);
    return select(direct, -pair_sum(direct, log_pair(over_pi)), signbit_f64(x));
}

fn at_pole(x: f64) -> bool { return less_equal_f64(x, 0.0) & equal_f64(x, rint_f64(x)); }

fn gammaln_f64(x: f64) -> f64 {
    if !isfinite_f64(x) { return x; }
    if at_pole(x) { return infinity_f64(); }
    if x > 0x1p900 { return x * (log_f64(x) - 1.0); }
    return select(log_gamma_pair(x).x, 0.0, (x == 1.0) | (x == 2.0));
}

fn gamma_f64(x: f64) -> f64 {
    if iszero_f64(x) | less_f64(172.0, x) { return copysign_f64(infinity_f64(), x); }
    if isnan_f64(x) | at_pole(x) { return nan_f64(); }
    let logarithm = log_gamma_pair(x);
    let size = scaled_exp(logarithm.x, logarithm.y, 0);
    let negative = signbit_f64(x) & (rint_f64(floor_f64(x) * 0.5) != floor_f64(x) * 0.5);
    return select(select(size, rint_f64(size), x == rint_f64(x)), negative_f64(size), negative);
}

fn i0_f64(x: f64) -> f64 {
    let size = absolute_f64(x);
    if less_f64(size, 24.0) {
        let quarter_square = two_product(size, 0.25 * size);
        var sum = vec2<f64>(1.0, 0.0);
        for (var k = 48.0lf; k > 0.0; k -= 1.0) {
            let inverse = reciprocal_f64(k * k);
            let back = two_product(inverse, k * k);
            let ratio = pair_product(quarter_square, vec2(inverse, (subtract_f64(1.0, back.x) - back.y) * inverse));
            sum = pair_sum(vec2<f64>(1.0, 0.0), pair_product(sum, ratio));
        }
        return sum.x;
    }
    var series = 1.0lf;
    for (var k = 20.0lf; k > 0.0; k -= 1.0) { series = 1.0 + series * (k - 0.5) * (k - 0.5) / (2.0 * k * size); }
    let large = multiply_f64(scaled_exp(size, 0.0, -16), series / sqrt(2.0 * pi * minimum_f64(size, 800.0)));
    return select(nan_f64(), large * 0x1p16, isfinite_f64(x));
}

fn expit_f64(x: f64) -> f64 {
    let small = exp_f64(negative_f64(absolute_f64(x)));
    return select(1.0, small, signbit_f64(x)) / (1.0 + small);
}
