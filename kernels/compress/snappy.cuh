// Checking raw Snappy data without decoding it, and finding where a long buffer can be cut. One thread takes an item.
#pragma once
#include "compress/items.cuh"

namespace compress {

constexpr i64 literal = -1;

// A place among the elements, and the size of those that it has passed.
struct SnappyWalk {
    const u8* bytes;
    i64 length, at = 0, size = 0;

    // Passes an element, and returns its distance. If it is cut short, `at` ends up past the length.
    BC_INLINE i64 step() {
        const int tag = bytes[at++], kind = tag & 3, count = tag >> 2;
        const int extra = kind == 0 ? max(count - 59, 0) : kind == 3 ? 4 : kind;
        if ((at += extra) > length) return literal;
        const i64 value = little(bytes + at - extra, extra);
        if (kind == 0) {
            const i64 literals = (extra ? value : count) + 1;
            return at += literals, size += literals, literal;
        }
        size += kind == 1 ? 4 + (count & 7) : count + 1;
        return kind == 1 ? value | count >> 3 << 8 : value;
    }

    BC_INLINE Verdict header(i64& claimed) {
        i64 stated = 0;
        for (bool more = true; more; more = bytes[at++] & 128) {
            if (at == length) return truncated;
            if (at == 5) return corrupt;
            stated |= i64(bytes[at] & 127) << 7 * at;
        }
        claimed = stated;
        return stated >> 32 ? corrupt : sound;
    }

    BC_INLINE Verdict ending(i64 claimed) const {
        return at > length || size < claimed ? truncated : size > claimed ? corrupt : sound;
    }
};

// Given: address, length. Found: a verdict, and the size that the data claims.
BC_INLINE void walk_snappy(Items items) {
    SnappyWalk walk{items.address(0), items.in(1)};
    i64 claimed = 0;
    Verdict verdict = walk.header(claimed);
    while (verdict == sound && walk.at < walk.length) {
        const i64 before = walk.size, distance = walk.step();
        if (!distance || distance > before) verdict = corrupt;
    }
    if (verdict == sound) verdict = walk.ending(claimed);
    items.out(0) = verdict == sound && claimed > most_piece_bytes ? for_host : verdict, items.out(1) = claimed;
}

constexpr i64 snappy_tile = 4096;  // as in baracuda/compress/_snappy.py

struct SnappyTile {
    i64 entry, exit, size;  // its first element, the first that is past it, and the size of those between
};

// A reading that starts in the middle of an element soon falls into step with the true one. So each tile's elements are
// guessed, all at once, by starting a little before it.
//
// Given: the buffer's address and length, the tile's offset, and the address of its SnappyTile.
BC_INLINE void guess_snappy_tile(Items items) {
    constexpr i64 lead = 1024;
    const i64 start = items.in(2);
    SnappyWalk walk{items.address(0), items.in(1), max(start - lead, i64(0))};
    while (walk.at < start) {
        const i64 from = walk.at;
        walk.step();
        if (walk.at - from > lead) walk.at = from + 1;  // more likely a misreading than so long a literal
    }
    SnappyTile& tile = *items.address<SnappyTile>(3);
    tile.entry = walk.at, walk.size = 0;
    while (walk.at < min(start + snappy_tile, walk.length)) walk.step();
    tile.exit = walk.at, tile.size = walk.size;
}

// Follows the true elements, and passes at once over each tile that was guessed right. It leaves in each tile the first
// element at or after its start, and the size of all before that.
//
// Given: address, length, and the address of the tiles. Found: a verdict, and the size that the data claims.
BC_INLINE void follow_snappy_tiles(Items items) {
    SnappyWalk walk{items.address(0), items.in(1)};
    SnappyTile* tile = items.address<SnappyTile>(2);
    i64 claimed = 0, steps = (1 << 20) + walk.length / 64;
    Verdict verdict = walk.header(claimed);
    for (i64 start = 0; verdict == sound && start < walk.length; start += snappy_tile, ++tile) {
        const SnappyTile guess = *tile;
        tile->entry = walk.at, tile->size = walk.size;
        if (guess.entry == walk.at) walk.at = guess.exit, walk.size += guess.size;
        for (; walk.at < min(start + snappy_tile, walk.length); --steps) walk.step();
        if (steps < 0) verdict = for_host;
    }
    items.out(0) = verdict == sound ? walk.ending(claimed) : verdict, items.out(1) = claimed;
}

// Given: address, length, an element's offset, the size of all before it, and a size to reach.
// Found: the offset and the size at the first element that starts at or after that size.
BC_INLINE void seek_snappy(Items items) {
    SnappyWalk walk{items.address(0), items.in(1), items.in(2), items.in(3)};
    while (walk.size < items.in(4) && walk.at < walk.length) walk.step();
    items.out(0) = walk.at, items.out(1) = walk.size;
}

}  // namespace compress
