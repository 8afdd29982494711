// bc::block::<name>(out, a[, b], count): a math function over a block of f32 or f64, on the CPU.
//
// The arrays hold 64 elements and are aligned to 64 bytes; out may be an input. Elements past count are
// ignored in the inputs, and may be overwritten in out.
//
// glibc's vector functions differ from its scalar ones in the last bits, and a result must not depend on where
// in a block it falls. So they are called here by name, on whole vectors, and never left to the vectorizer.
// The build defines BC_LIBMVEC as glibc's minor version when it links libmvec.
#pragma once
#include "prelude.h"

#if defined(BC_LIBMVEC) && defined(__x86_64__)
#define BC_GLIBC_MINOR BC_LIBMVEC
#else
#define BC_GLIBC_MINOR 0
#endif

// The x86-64 vector function ABI names an entry point by instruction set and number of lanes.
#if defined(__AVX512F__)
#define BC_VECTOR_BYTES 64
#define BC_F32_ENTRY "_ZGVeN16"
#define BC_F64_ENTRY "_ZGVeN8"
#elif defined(__AVX2__)
#define BC_VECTOR_BYTES 32
#define BC_F32_ENTRY "_ZGVdN8"
#define BC_F64_ENTRY "_ZGVdN4"
#else
#define BC_VECTOR_BYTES 16
#define BC_F32_ENTRY "_ZGVbN4"
#define BC_F64_ENTRY "_ZGVbN2"
#endif

namespace bc::block {
namespace lanes {

typedef f32 of_f32 __attribute__((vector_size(BC_VECTOR_BYTES), may_alias));
typedef f64 of_f64 __attribute__((vector_size(BC_VECTOR_BYTES), may_alias));
template <class T> constexpr int count = BC_VECTOR_BYTES / sizeof(T);

BC_INLINE of_f32 load(const f32* source) { return *reinterpret_cast<const of_f32*>(source); }
BC_INLINE of_f64 load(const f64* source) { return *reinterpret_cast<const of_f64*>(source); }
BC_INLINE void store(f32* target, of_f32 values) { *reinterpret_cast<of_f32*>(target) = values; }
BC_INLINE void store(f64* target, of_f64 values) { *reinterpret_cast<of_f64*>(target) = values; }

// Lanes past the end repeat the first, since garbage could send the function down its slow path.
template <class T> BC_INLINE auto load(const T* source, int available) {
    auto values = load(source);
    if (__builtin_expect(available < count<T>, 0)) {
        decltype(values) position{};
        for (int lane = 0; lane < count<T>; ++lane) position[lane] = T(lane);
        values = position < T(available) ? values : source[0] - decltype(values){};
    }
    return values;
}

}  // namespace lanes

// Inlined, each use would be unrolled, and add a tenth of a second to the compile.
#define BC_CALLED static __attribute__((noinline))

#define BC_UNARY(name, c_name, since)                                                                       \
    namespace lanes {                                                                                       \
    of_f32 name(of_f32) noexcept __asm__(BC_F32_ENTRY "v_" #c_name "f");                                    \
    of_f64 name(of_f64) noexcept __asm__(BC_F64_ENTRY "v_" #c_name);                                        \
    }                                                                                                       \
    template <class T> BC_CALLED void name(T* out, const T* a, int count) {                                 \
        if constexpr (BC_GLIBC_MINOR >= since) {                                                            \
            for (int i = 0; i < count; i += lanes::count<T>)                                                \
                lanes::store(out + i, lanes::name(lanes::load(a + i, count - i)));                          \
        } else {                                                                                            \
            for (int i = 0; i < count; ++i) out[i] = op::name(a[i]);                                        \
        }                                                                                                   \
    }

#define BC_BINARY(name, c_name, since)                                                                      \
    namespace lanes {                                                                                       \
    of_f32 name(of_f32, of_f32) noexcept __asm__(BC_F32_ENTRY "vv_" #c_name "f");                           \
    of_f64 name(of_f64, of_f64) noexcept __asm__(BC_F64_ENTRY "vv_" #c_name);                               \
    }                                                                                                       \
    template <class T> BC_CALLED void name(T* out, const T* a, const T* b, int count) {                     \
        if constexpr (BC_GLIBC_MINOR >= since) {                                                            \
            for (int i = 0; i < count; i += lanes::count<T>)                                                \
                lanes::store(out + i, lanes::name(lanes::load(a + i, count - i), lanes::load(b + i, count - i))); \
        } else {                                                                                            \
            for (int i = 0; i < count; ++i) out[i] = op::name(a[i], b[i]);                                  \
        }                                                                                                   \
    }

BC_UNARY(exp, exp, 22)
BC_UNARY(log, log, 22)
BC_UNARY(sin, sin, 22)
BC_UNARY(cos, cos, 22)
BC_BINARY(power, pow, 22)
BC_UNARY(cbrt, cbrt, 35)
BC_UNARY(exp2, exp2, 35)
BC_UNARY(expm1, expm1, 35)
BC_UNARY(log2, log2, 35)
BC_UNARY(log10, log10, 35)
BC_UNARY(log1p, log1p, 35)
BC_UNARY(tan, tan, 35)
BC_UNARY(arcsin, asin, 35)
BC_UNARY(arccos, acos, 35)
BC_UNARY(arctan, atan, 35)
BC_UNARY(sinh, sinh, 35)
BC_UNARY(cosh, cosh, 35)
BC_UNARY(tanh, tanh, 35)
BC_UNARY(arcsinh, asinh, 35)
BC_UNARY(arccosh, acosh, 35)
BC_UNARY(arctanh, atanh, 35)
BC_UNARY(erf, erf, 35)
BC_BINARY(arctan2, atan2, 35)
BC_BINARY(hypot, hypot, 35)

template <class T> inline void float_power(T* out, const T* a, const T* b, int count) { power(out, a, b, count); }

}  // namespace bc::block

#undef BC_CALLED
#undef BC_UNARY
#undef BC_BINARY
#undef BC_GLIBC_MINOR
#undef BC_VECTOR_BYTES
#undef BC_F32_ENTRY
#undef BC_F64_ENTRY
