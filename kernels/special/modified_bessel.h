// Modified Bessel functions of orders 0 and 1, plain and `scaled` by the exponential that they grow or decay as.
#pragma once
#include "special/modified_bessel_tables.h"
#include "special/pieces.h"

namespace bc {
namespace special {

template <class N> BC_INLINE N over_root(const f64* tail, f64 x) {
    return polynomial<N>(tail, N(1 / x)) / special::sqrt(N(x));
}

// As in NumPy and SciPy, an infinity gives NaN unless it is scaled, and -0.0 gives 0.0 for order 1.
template <class N, int order, bool scaled> BC_ROUTINE f64 bessel_i(f64 x) {
    const f64 size = lib::fabs(x);
    if (!op::isfinite(x)) return scaled ? 1 / (order ? x : size) : quiet_nan<f64>();
    const N value = size < 24 ? piecewise(order ? i1e_pieces : i0e_pieces, N(size))
                              : over_root<N>(order ? i1e_tail : i0e_tail, size);
    return with_sign(scaled ? rounded(value) : times_exp(value, N(size)), order && x < 0);
}

template <class N, int order, bool scaled> BC_ROUTINE f64 bessel_k(f64 x) {
    if (!(x > 0)) return x == 0 ? infinity<f64>() : quiet_nan<f64>();
    if (op::isinf(x) | (order && x < tiny)) return 1 / x;
    if (x < first_regular) {
        const N square = N(x) * x;
        const N regular = polynomial<N>(order ? k1_regular : k0_regular, square);
        const N singular = special::log(N(x)) * polynomial<N>(order ? i1_series : i0_series, square);
        const N value = order ? regular / N(x) + singular * x : regular - singular;
        return scaled ? times_exp(value, N(x)) : rounded(value);
    }
    const N value = x < 16 ? piecewise(order ? k1e_pieces : k0e_pieces, N(x), first_regular)
                           : over_root<N>(order ? k1e_tail : k0e_tail, x);
    return scaled ? rounded(value) : times_exp(value, N(-x));
}

}  // namespace special

namespace op {

#define BC_MODIFIED(name, function, order, scaled)                                       \
    template <class T> BC_INLINE T name(T x) {                                           \
        return cast<T>(special::function<special::Twice<T>, order, scaled>(widen(x)));   \
    }
BC_MODIFIED(i0, bessel_i, 0, false)
BC_MODIFIED(i1, bessel_i, 1, false)
BC_MODIFIED(i0e, bessel_i, 0, true)
BC_MODIFIED(i1e, bessel_i, 1, true)
BC_MODIFIED(k0, bessel_k, 0, false)
BC_MODIFIED(k1, bessel_k, 1, false)
BC_MODIFIED(k0e, bessel_k, 0, true)
BC_MODIFIED(k1e, bessel_k, 1, true)
#undef BC_MODIFIED

}  // namespace op
}  // namespace bc
