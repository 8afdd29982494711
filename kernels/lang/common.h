// What Python kernels call on every platform. The platform's own file includes this, having defined in bc::lang
// atomic_add, atomic_cas and atomic_load for u32, and fence_system. The log's layout is that of baracuda/lang/_log.py.
#pragma once
#include "numbers.h"

namespace bc::lang {

constexpr u32 log_header = 16;
constexpr u32 log_words = 1 << 18;

template <class Block, class Thread>
BC_ROUTINE void fail(u32* log, u32 site, i64 first, i64 second, Block block, Thread thread) {
    if (atomic_load(log[0]) != 0 || atomic_cas(log[0], 0u, site) != 0) return;
    log[2] = block.x, log[3] = block.y, log[4] = block.z;
    log[5] = thread.x, log[6] = thread.y, log[7] = thread.z;
    log[8] = u32(first), log[9] = u32(first >> 32);
    log[10] = u32(second), log[11] = u32(second >> 32);
    fence_system();
}

template <class T> constexpr u32 words_in = (sizeof(T) + 3) / 4;

template <class T> BC_INLINE void append(u32*& place, T value) {
    union { u32 words[words_in<T>]; T whole; } both = {};
    both.whole = value;
    for (u32 i = 0; i < words_in<T>; ++i) *place++ = both.words[i];
}

template <class... T> BC_ROUTINE void print(u32* log, u32 site, T... values) {
    constexpr u32 count = (1 + ... + words_in<T>);
    if (atomic_load(log[1]) > log_words) return;  // so that the count never wraps
    const u32 start = atomic_add(log[1], count);
    if (start + count > log_words - log_header) return;
    u32* place = log + log_header + start;
    append(place, site);
    (append(place, values), ...);
}

}  // namespace bc::lang
