// Addresses as numbers, for instructions and for the tests of their alignment.
#pragma once
#include "../scalar_types.h"

namespace bc::lang {

template <class T> BC_INLINE T* pointer(T& place) { return &place; }
template <class T> BC_INLINE u64 address(const T& place) { return u64(&place); }

#if BC_NVIDIA
// Of another block's memory, this is the address in the cluster's window.
template <class T> BC_INLINE u32 shared_address(const T& place) { return u32(__cvta_generic_to_shared(&place)); }

struct alignas(64) TensorMap { u64 opaque[16]; };
#endif

}  // namespace bc::lang
