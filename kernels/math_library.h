// The platform's math functions for f32 and f64, under one spelling: bc::lib::exp(x).
#pragma once
#include "scalar_types.h"

#if BC_DEVICE

#define BC_EXACT(name, parameters, arguments) BC_ROUNDED(name, parameters, arguments)
#define BC_ROUNDED(name, parameters, arguments)                 \
    template <class F> BC_INLINE F name parameters(F) {         \
        if constexpr (is_same<F, f32>) return ::name##f arguments; \
        else return ::name arguments;                           \
    }

#else

#define BC_QUOTE(text) #text
#define BC_SYMBOL(prefix, name) BC_QUOTE(prefix) #name

#define BC_EXACT(name, parameters, arguments)                              \
    template <class F> BC_INLINE F name parameters(F) {                    \
        if constexpr (is_same<F, f32>) return __builtin_##name##f arguments; \
        else return __builtin_##name arguments;                            \
    }

// These are bound to libm's symbols directly. A compiler that recognised them would fold constant arguments,
// or merge sin with cos, and the last bit of a result would depend on what else is in the kernel.
#define BC_ROUNDED(name, parameters, arguments)                                                                \
    __attribute__((const)) f32 name parameters(f32) noexcept __asm__(BC_SYMBOL(__USER_LABEL_PREFIX__, name##f)); \
    __attribute__((const)) f64 name parameters(f64) noexcept __asm__(BC_SYMBOL(__USER_LABEL_PREFIX__, name));

#endif

#define BC_ONE(F) (F x)
#define BC_TWO(F) (F x, F y)
#define BC_THREE(F) (F x, F y, F z)
#define BC_SCALED(F) (F x, int n)

namespace bc::lib {

BC_EXACT(sqrt, BC_ONE, (x))
BC_EXACT(fabs, BC_ONE, (x))
BC_EXACT(rint, BC_ONE, (x))
BC_EXACT(floor, BC_ONE, (x))
BC_EXACT(ceil, BC_ONE, (x))
BC_EXACT(trunc, BC_ONE, (x))
BC_EXACT(copysign, BC_TWO, (x, y))
BC_EXACT(fmod, BC_TWO, (x, y))
BC_EXACT(fma, BC_THREE, (x, y, z))
BC_EXACT(ldexp, BC_SCALED, (x, n))

// CUDA documents at most 4 ULP for each of these (tanf, acoshf and powf are the loosest).
BC_ROUNDED(cbrt, BC_ONE, (x))
BC_ROUNDED(exp, BC_ONE, (x))
BC_ROUNDED(exp2, BC_ONE, (x))
BC_ROUNDED(expm1, BC_ONE, (x))
BC_ROUNDED(log, BC_ONE, (x))
BC_ROUNDED(log2, BC_ONE, (x))
BC_ROUNDED(log10, BC_ONE, (x))
BC_ROUNDED(log1p, BC_ONE, (x))
BC_ROUNDED(sin, BC_ONE, (x))
BC_ROUNDED(cos, BC_ONE, (x))
BC_ROUNDED(tan, BC_ONE, (x))
BC_ROUNDED(asin, BC_ONE, (x))
BC_ROUNDED(acos, BC_ONE, (x))
BC_ROUNDED(atan, BC_ONE, (x))
BC_ROUNDED(sinh, BC_ONE, (x))
BC_ROUNDED(cosh, BC_ONE, (x))
BC_ROUNDED(tanh, BC_ONE, (x))
BC_ROUNDED(asinh, BC_ONE, (x))
BC_ROUNDED(acosh, BC_ONE, (x))
BC_ROUNDED(atanh, BC_ONE, (x))
BC_ROUNDED(erf, BC_ONE, (x))
BC_ROUNDED(atan2, BC_TWO, (x, y))
BC_ROUNDED(pow, BC_TWO, (x, y))

namespace vendor {
BC_ROUNDED(hypot, BC_TWO, (x, y))
}

// CUDA's hypot can round up where one side is negligible, which takes the largest number to infinity.
template <class F> BC_INLINE F hypot(F x, F y) {
    const F a = fabs(x), b = fabs(y);
    const F large = a > b ? a : b, small = a > b ? b : a;
    return BC_DEVICE && small < large * F(0x1p-30) ? large : vendor::hypot(x, y);
}

constexpr f64 pi = 3.14159265358979323846;
constexpr f64 ln2 = 0.69314718055994530942;
constexpr f64 log2e = 1.44269504088896340736;
constexpr f64 log10e = 0.43429448190325182765;

}  // namespace bc::lib

#undef BC_EXACT
#undef BC_ROUNDED
#undef BC_QUOTE
#undef BC_SYMBOL
#undef BC_ONE
#undef BC_TWO
#undef BC_THREE
#undef BC_SCALED
