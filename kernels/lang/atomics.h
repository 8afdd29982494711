// Every atomic, from three functions of bc::lang that the platform has defined on unsigned words: compare_and_swap,
// load_bits and store_bits. It may add overloads for the instructions that it has.
#pragma once
#include "../prelude.h"

namespace bc::lang {

template <int bytes> struct WordOf;
template <> struct WordOf<2> { using Type = u16; };
template <> struct WordOf<4> { using Type = u32; };
template <> struct WordOf<8> { using Type = u64; };

template <class T> union Atom {
    T value;
    typename WordOf<sizeof(T)>::Type bits;
};

template <class T> BC_INLINE auto* bits_at(T& place) { return reinterpret_cast<decltype(Atom<T>::bits)*>(&place); }

template <class T> BC_INLINE T atomic_load(T& place) {
    Atom<T> found;
    found.bits = load_bits(bits_at(place));
    return found.value;
}

template <class T> BC_INLINE void atomic_store(T& place, T value) { store_bits(bits_at(place), Atom<T>{value}.bits); }

template <class T> BC_INLINE T atomic_cas(T& place, T expected, T value) {
    Atom<T> found;
    found.bits = compare_and_swap(bits_at(place), Atom<T>{expected}.bits, Atom<T>{value}.bits);
    return found.value;
}

#define BC_BY_SWAPPING(name, result)                                                \
    template <class T> BC_INLINE T atomic_##name(T& place, T value) {               \
        Atom<T> old = {atomic_load(place)};                                         \
        while (true) {                                                              \
            const Atom<T> wanted = {result};                                        \
            if (wanted.bits == old.bits) return old.value;                          \
            const auto found = compare_and_swap(bits_at(place), old.bits, wanted.bits); \
            if (found == old.bits) return old.value;                                \
            old.bits = found;                                                       \
        }                                                                           \
    }
BC_BY_SWAPPING(add, op::add(old.value, value))
BC_BY_SWAPPING(min, op::minimum(old.value, value))
BC_BY_SWAPPING(max, op::maximum(old.value, value))
BC_BY_SWAPPING(and, op::bitwise_and(old.value, value))
BC_BY_SWAPPING(or, op::bitwise_or(old.value, value))
BC_BY_SWAPPING(xor, op::bitwise_xor(old.value, value))
BC_BY_SWAPPING(exchange, value)
#undef BC_BY_SWAPPING

}  // namespace bc::lang
