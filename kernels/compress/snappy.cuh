// Checking raw Snappy data without decoding it. One thread takes a buffer.
#pragma once
#include "compress/items.cuh"

namespace compress {

BC_INLINE Verdict snappy_verdict(const u8* bytes, i64 length, i64& claimed) {
    i64 at = 0, size = 0, stated = 0;
    for (bool more = true; more; more = bytes[at++] & 128) {
        if (at == length) return truncated;
        if (at == 5) return corrupt;
        stated |= i64(bytes[at] & 127) << 7 * at;
    }
    claimed = stated;
    while (at < length) {
        const int tag = bytes[at++], kind = tag & 3, count = tag >> 2;
        const int extra = kind == 0 ? max(count - 59, 0) : kind == 3 ? 4 : kind;
        if (extra > length - at) return truncated;
        const i64 value = little(bytes + at, extra);
        at += extra;
        if (kind == 0) {
            const i64 literals = (extra ? value : count) + 1;
            if (literals > length - at) return truncated;
            at += literals, size += literals;
        } else {
            const i64 distance = kind == 1 ? value | count >> 3 << 8 : value;
            if (!distance || distance > size) return corrupt;
            size += kind == 1 ? 4 + (count & 7) : count + 1;
        }
    }
    return size < stated ? truncated : size > stated ? corrupt : size > most_piece_bytes ? for_host : sound;
}

// Given: address, length. Found: a verdict, and the size that the data claims.
BC_INLINE void walk_snappy(Items items) {
    i64 claimed = 0;
    items.out(0) = snappy_verdict(items.address(0), items.in(1), claimed);
    items.out(1) = claimed;
}

}  // namespace compress
