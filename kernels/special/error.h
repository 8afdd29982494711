// The error function's complement and inverses, and the normal distribution. erf itself is the platform's.
#pragma once
#include "special/error_tables.h"
#include "special/pieces.h"

namespace bc {
namespace special {

// exp(x^2) * erfc(x), for a finite x >= 0.
template <class N> BC_INLINE N scaled_erfc(N x) {
    if (head(x) < 8) return piecewise(erfcx_pieces, x);
    const N u = N(1) / x;
    return polynomial<N>(erfcx_times_x, u * u) * u;
}

// erfc(x) or, if `normal`, the mass of the normal distribution above x.
template <class N, bool normal> BC_ROUTINE f64 upper_tail(f64 x) {
    if (x != x) return x;
    constexpr f64 scale = normal ? 0.5 : 1;
    const f64 size = op::minimum(lib::fabs(x), 40.0);
    const N scaled = scaled_erfc(normal ? root_half<N>() * size : N(size));
    const f64 tail = times_exp(scaled * scale, N(size) * (-scale * size));
    return x < 0 ? 2 * scale - tail : tail;
}

template <class N> BC_ROUTINE f64 erfcx(f64 x) {
    if (x != x) return x;
    if (x >= 0) return op::isinf(x) ? 0 : rounded(scaled_erfc(N(x)));
    return x < -27 ? infinity<f64>() : times_exp(N(2) - upper_tail<N, false>(-x), N(x) * x);
}

template <class N> BC_ROUTINE f64 log_ndtr(f64 x) {
    if (!(x < 0)) return lib::log1p(-upper_tail<N, true>(x));
    if (x < -0x1p60) return -0.5 * x * x;
    return rounded(special::log(scaled_erfc(root_half<N>() * -x) * 0.5) - N(x) * (0.5 * x));
}

// factor * erfinv(y), given also 1 - |y|. The smaller of the two is exact.
template <class N> BC_ROUTINE f64 inverse_erf(f64 y, f64 complement, N factor) {
    if (!(complement > 0)) return complement == 0 ? y * infinity<f64>() : quiet_nan<f64>();
    if (complement > 0.5) return rounded(polynomial<N>(erfinv_over_x, N(y) * y) * factor * y);
    const N root = special::sqrt(-special::log(N(complement)));
    return lib::copysign(rounded(piecewise(erfcinv_pieces, root, first_regular) * factor), y);
}

// -factor * erfcinv(q)
template <class N> BC_INLINE f64 lower_quantile(f64 q, N factor) {
    return inverse_erf<N>(q - 1, q < 1 ? q : 2 - q, factor);
}

}  // namespace special

namespace op {

template <class T> BC_INLINE T erfc(T x) { return T(special::upper_tail<special::Twice<T>, false>(x)); }
template <class T> BC_INLINE T ndtr(T x) { return T(special::upper_tail<special::Twice<T>, true>(-x)); }
template <class T> BC_INLINE T erfcx(T x) { return T(special::erfcx<special::Twice<T>>(x)); }
template <class T> BC_INLINE T log_ndtr(T x) { return T(special::log_ndtr<special::Twice<T>>(x)); }
template <class T> BC_INLINE T erfcinv(T q) { return -T(special::lower_quantile<special::Twice<T>>(q, 1)); }

template <class T> BC_INLINE T ndtri(T p) {
    return T(special::lower_quantile(2 * f64(p), special::root_half<special::Twice<T>>() * 2.0));
}

// As in SciPy, -0.0 gives 0.0.
template <class T> BC_INLINE T erfinv(T y) {
#if BC_NVIDIA
    // CUDA documents 2 ULP for this one, and 4 or more for the others of the family.
    if constexpr (is_same<T, f32>) return y == 0 ? 0 : ::erfinvf(y);
    else
#endif
    return y == 0 ? 0 : T(special::inverse_erf<special::Twice<T>>(y, 1 - lib::fabs(f64(y)), 1));
}

}  // namespace op
}  // namespace bc
