// Checking an LZ4 block without decoding it. One thread takes a block.
#pragma once
#include "compress/items.cuh"

namespace compress {

struct Lz4Walk {
    const u8* bytes;
    i64 length, at = 0, size = 0, reach = 0, lead = 0, lead_length = 0, last_token = 0, tail = 0;

    // Adds the bytes that continue a count of 15, and returns whether they are all there.
    BC_INLINE bool extend(i64& count) {
        for (bool more = count == 15; more; more = bytes[at++] == 255) {
            if (at == length) return false;
            count += bytes[at];
        }
        return true;
    }

    BC_INLINE Verdict walk() {
        while (at < length) {
            last_token = at;
            const int token = bytes[at++];
            i64 literals = token >> 4, match = token & 15;
            if (!extend(literals) || literals > length - at) return truncated;
            tail = at;
            at += literals, size += literals;
            // An encoder leaves five literals after its last match, which tells most cut blocks from whole ones.
            if (at == length && last_token && literals < 5) return truncated;
            if (at == length) return size > most_piece_bytes ? for_host : sound;
            if (!last_token) lead = tail, lead_length = literals;
            if (length - at < 2) return truncated;
            const int distance = bytes[at] | bytes[at + 1] << 8;
            at += 2;
            if (!distance) return corrupt;
            if (!extend(match)) return truncated;
            reach = max(reach, distance - size);
            size += match + 4;
        }
        return truncated;
    }
};

// Given: address, length. Found: a verdict; the size; how far matches reach before the start; the offset and number of
// the literals before the first match, and that match's half of its token; the offsets of the last token and its
// literals.
BC_INLINE void walk_lz4(Items items) {
    Lz4Walk block{items.address(0), items.in(1)};
    items.out(0) = block.walk();
    items.out(1) = block.size, items.out(2) = block.reach, items.out(3) = block.lead, items.out(4) = block.lead_length;
    items.out(5) = block.last_token ? block.bytes[0] & 15 : 0;
    items.out(6) = block.last_token, items.out(7) = block.tail;
}

}  // namespace compress
