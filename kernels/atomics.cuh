// The updates of a scatter, beyond the sum and the integer maximum of addressing.cuh. An atomic's T has 32 or 64 bits.
#pragma once
#include "addressing.cuh"

namespace bc {
namespace detail {

template <int bytes> struct Integers { using Signed = i32; using Unsigned = u32; };
template <> struct Integers<8> { using Signed = i64; using Unsigned = u64; };

// No instruction orders floats. But as integers, those with no sign bit rise with their signed values, and those with
// one fall with their unsigned values. A NaN is given the sign that puts it beyond the winning end.
template <bool greatest, class T> BC_INLINE void atomic_extreme(T* address, T value) {
    using Signed = typename Integers<sizeof(T)>::Signed;
    using Unsigned = typename Integers<sizeof(T)>::Unsigned;
    const T old = *static_cast<volatile T*>(address);
    if ((old != old) | (greatest ? old > value : old < value)) return;
    const Unsigned nan = to_bits(quiet_nan<T>()) | (greatest ? 0 : sign_mask<T>);
    const Unsigned bits = value != value ? nan : to_bits(value);
    if (bits < sign_mask<T>) {
        if constexpr (greatest) atomicMax(reinterpret_cast<Signed*>(address), Signed(bits));
        else atomicMin(reinterpret_cast<Signed*>(address), Signed(bits));
    } else {
        if constexpr (greatest) atomicMin(reinterpret_cast<Unsigned*>(address), bits);
        else atomicMax(reinterpret_cast<Unsigned*>(address), bits);
    }
}

}  // namespace detail

BC_INLINE void atomic_maximum(f32* address, f32 value) { detail::atomic_extreme<true>(address, value); }
BC_INLINE void atomic_maximum(f64* address, f64 value) { detail::atomic_extreme<true>(address, value); }

template <class T> BC_INLINE void atomic_minimum(T* address, T value) {
    if constexpr (is_float<T>) detail::atomic_extreme<false>(address, value);
    else atomicMin(address, value);
}

#define BC_BITWISE(name, instruction)                                       \
    template <class T> BC_INLINE void name(T* address, T value) {           \
        using Unsigned = typename detail::Integers<sizeof(T)>::Unsigned;    \
        instruction(reinterpret_cast<Unsigned*>(address), Unsigned(value)); \
    }
BC_BITWISE(atomic_bitwise_and, atomicAnd)
BC_BITWISE(atomic_bitwise_or, atomicOr)
BC_BITWISE(atomic_bitwise_xor, atomicXor)
#undef BC_BITWISE

// For a kernel whose threads all store one value. A multiprocessor's own cache answers the load, where stores to one
// line would wait for each other. A stale answer only costs a store.
template <class T> BC_INLINE void store_unless_found(T* address, T value) {
    if constexpr (is_float<T>) {
        if (to_bits(*address) != to_bits(value)) *address = value;
    } else {
        if (*address != value) *address = value;
    }
}

}  // namespace bc
