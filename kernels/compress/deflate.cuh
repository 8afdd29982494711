// Checking Deflate data (RFC 1951), and its zlib or gzip wrapping, without decoding it. One thread takes a piece.
#pragma once
#include "compress/items.cuh"

namespace compress {

// As Wrapper in baracuda/compress/_deflate.py.
enum Wrapper { bare, zlib, gzip };

// Past the end it gives zeros, or the rest of the last word: compare `position` with the length before trusting it.
struct ForwardBits {
    const u32* words;
    int skipped, word_count, next, held;
    u64 bits;

    BC_INLINE ForwardBits(const u8* bytes, int length)
        : words(word_holding(bytes)), skipped(misalignment(bytes)),
          word_count(length ? (skipped + length + 3) / 4 : 0) {}

    BC_INLINE void seek(int byte) {
        next = (skipped + byte) / 4, held = 0, bits = 0;
        refill();
        drop((skipped + byte) % 4 * 8);
    }

    // Leaves at least 32 bits held.
    BC_INLINE void refill() {
        if (held >= 32) return;
        if (next < word_count) bits |= u64(words[next]) << held;
        ++next, held += 32;
    }

    BC_INLINE bool spent() const { return next > word_count + 2; }
    BC_INLINE i64 position() const { return 32 * i64(next) - held - 8 * skipped; }
    BC_INLINE void drop(int count) { bits >>= count, held -= count; }

    BC_INLINE int take(int count) {
        const int value = u32(bits) & ((1 << count) - 1);
        drop(count);
        return value;
    }
};

constexpr int no_symbol = 511;

template <int symbols, int quick_bits> struct PrefixCode {
    u16 quick[1 << quick_bits];  // a symbol times 16, plus its length; 0 for the longer codes
    u16 ordered[symbols], counts[16], places[16];

    // The only incomplete codes that zlib takes have at most one symbol, of one bit.
    BC_INLINE bool build(const u8* lengths, int count, bool may_be_incomplete) {
        BC_ROLLED for (int length = 0; length < 16; ++length) counts[length] = 0;
        BC_ROLLED for (int symbol = 0; symbol < count; ++symbol) ++counts[lengths[symbol]];
        int unused = 1, used = 0;
        BC_ROLLED for (int length = 1; length < 16; ++length) {
            places[length] = used;
            used += counts[length];
            if ((unused = 2 * unused - counts[length]) < 0) return false;
        }
        if (unused && !(may_be_incomplete && used == counts[1])) return false;
        BC_ROLLED for (int symbol = 0; symbol < count; ++symbol) {
            if (lengths[symbol]) ordered[places[lengths[symbol]]++] = symbol;
        }
        BC_ROLLED for (int i = 0; i < 1 << quick_bits; ++i) quick[i] = 0;
        BC_ROLLED for (u32 length = 1, code = 0, place = 0; length <= quick_bits; ++length, code *= 2) {
            BC_ROLLED for (int left = counts[length]; left; --left, ++code) {
                const u16 entry = ordered[place++] << 4 | length;
                const int first = __brev(code) >> (32 - length);
                BC_ROLLED for (int i = first; i < 1 << quick_bits; i += 1 << length) quick[i] = entry;
            }
        }
        return true;
    }

    BC_INLINE int read(ForwardBits& in) const {
        if (const int entry = quick[u32(in.bits) & ((1 << quick_bits) - 1)]) return in.drop(entry & 15), entry >> 4;
        const u32 reversed = __brev(u32(in.bits));
        BC_ROLLED for (u32 length = 1, first = 0, place = 0; length < 16; ++length) {
            const u32 rank = (reversed >> (32 - length)) - first;
            if (rank < counts[length]) return in.drop(length), ordered[place + rank];
            place += counts[length];
            first = 2 * (first + counts[length]);
        }
        return no_symbol;
    }
};

struct DeflateCodes {
    PrefixCode<288, 10> literals;
    PrefixCode<32, 8> distances;  // and, while a block's header is read, the code of the lengths
    u8 lengths[320];
    int literal_count, total;

    BC_INLINE bool fix_lengths() {
        BC_ROLLED for (int i = 0; i < 320; ++i) lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
        return literal_count = 288, total = 320, true;
    }

    BC_INLINE bool read_lengths(ForwardBits& in) {
        literal_count = 257 + in.take(5), total = literal_count + 1 + in.take(5);
        const int listed = 4 + in.take(4);
        if (literal_count > 286 || total - literal_count > 30) return false;
        BC_ROLLED for (int i = 0; i < 19; ++i) {
            in.refill();
            const int symbol = i < 3 ? 16 + i : i == 3 ? 0 : i % 2 ? 9 - i / 2 : 6 + i / 2;  // 16 17 18 0 8 7 9 6 ...
            lengths[symbol] = i < listed ? in.take(3) : 0;
        }
        if (!distances.build(lengths, 19, false)) return false;
        for (int i = 0; i < total;) {
            in.refill();
            const int symbol = distances.read(in);
            if (symbol == 16 && !i) return false;
            const int length = symbol < 16 ? symbol : symbol == 16 ? lengths[i - 1] : 0;
            int repeats = symbol < 16 ? 1 : symbol < 18 ? 3 + in.take(symbol - 14) : 11 + in.take(7);
            if (repeats > total - i) return false;
            while (repeats--) lengths[i++] = length;
        }
        return lengths[256];
    }

    BC_INLINE bool set(bool fixed, ForwardBits& in) {
        return (fixed ? fix_lengths() : read_lengths(in)) && literals.build(lengths, literal_count, true) &&
               distances.build(lengths + literal_count, total - literal_count, true);
    }

    BC_INLINE Verdict walk(ForwardBits& in, u32& size) const {
        while (!in.spent()) {
            in.refill();
            const int symbol = literals.read(in) - 257;
            if (symbol < -1) {
                ++size;
                continue;
            }
            if (symbol == -1) return sound;
            if (symbol > 28) return corrupt;
            const int extra = symbol < 8 || symbol == 28 ? 0 : symbol / 4 - 1;
            const int length = 3 + (extra ? (4 + symbol % 4) << extra : symbol == 28 ? 255 : symbol) + in.take(extra);
            in.refill();
            const int code = distances.read(in), more = max(code / 2 - 1, 0);
            if (code > 29) return corrupt;
            if (u32((more ? (2 + code % 2) << more : code) + in.take(more)) >= size) return dependent;
            if ((size += length) > most_piece_bytes) return for_host;
        }
        return truncated;
    }
};

struct DeflateWalk {
    const u8* bytes;
    int length;
    i64 at = 0, last_header = 0, last_end = 0, checksum = 0, stated_size = 0;
    u32 size = 0;
    bool final = false;

    BC_INLINE Verdict zlib_header() {
        if (length < 2) return truncated;
        if ((bytes[0] & 0x8f) != 8 || (bytes[0] << 8 | bytes[1]) % 31) return corrupt;
        at = 2;
        return bytes[1] & 0x20 ? needs_dictionary : sound;
    }

    BC_INLINE Verdict gzip_header() {
        if (length < 10) return truncated;
        const int flags = bytes[3];
        if (little(bytes, 3) != 0x088b1f || flags & 0xe0) return corrupt;
        at = 10;
        if (flags & 4) at += 2 + (length < 12 ? 0 : little(bytes + 10, 2));
        for (int text = 8; text <= 16; text *= 2) {  // a name, and a comment
            if (!(flags & text)) continue;
            while (at < length && bytes[at]) ++at;
            ++at;
        }
        if (at + (flags & 2) > length) return truncated;
        if (!(flags & 2)) return sound;
        u32 crc = ~0u;
        BC_ROLLED for (int i = 0; i < at; ++i) {
            crc ^= bytes[i];
            BC_ROLLED for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        }
        at += 2;
        return little(bytes + at - 2, 2) == (~crc & 0xffff) ? sound : bad_checksum;
    }

    BC_INLINE Verdict stored_block(ForwardBits& in) {
        const i64 start = (in.position() + 7) / 8 + 4;
        if (start > length) return truncated;
        const int count = int(little(bytes + start - 4, 2));
        if (count + little(bytes + start - 2, 2) != 0xffff) return corrupt;
        if (start + count > length) return truncated;
        size += count;
        in.seek(int(start + count));
        return sound;
    }

    BC_INLINE Verdict blocks(DeflateCodes& codes, bool stop_at_marker) {
        ForwardBits in(bytes, length);
        in.seek(int(at));
        // Building a block's codes takes as long as hundreds of symbols, and a block may be ten bits long.
        for (int left = 4096 + length / 256; left; --left) {
            const i64 header = in.position();
            const u32 before = size;
            in.refill();
            final = in.take(1);
            const int kind = in.take(2);
            Verdict verdict = corrupt;
            if (kind == 0) verdict = stored_block(in);
            else if (kind < 3 && codes.set(kind == 1, in)) verdict = codes.walk(in, size);
            if (in.position() > 8 * i64(length)) return truncated;
            if (verdict != sound) return verdict;
            if (size > most_piece_bytes) return for_host;
            if (size > before) last_header = header, last_end = in.position();
            at = (in.position() + 7) / 8;
            if (final || (stop_at_marker && kind == 0 && size == before)) return sound;
        }
        return for_host;
    }

    BC_INLINE Verdict trailer(Wrapper wrapper) {
        if (length - at < 4 * wrapper) return truncated;
        if (wrapper == zlib) checksum = __byte_perm(u32(little(bytes + at, 4)), 0, 0x0123);
        if (wrapper == gzip) checksum = little(bytes + at, 4), stated_size = little(bytes + at + 4, 4);
        at += 4 * wrapper;
        while (wrapper == gzip && at < length && !bytes[at]) ++at;  // the padding of a tape or of tar
        return sound;
    }
};

// Walks to the end of the last block, or of an empty stored one: the marker that a flush leaves.
//
// Given: address, length, wrapper, whether the piece opens a stream, whether to stop at a marker.
// Found: a verdict; the size; the offset of the first block; the bits at which the last block that holds data begins
// and ends; the offset of what follows the piece; whether it ends a stream; and the trailer's checksum and size.
BC_INLINE void walk_deflate(Items items) {
    __shared__ DeflateCodes codes;
    DeflateWalk piece{items.address(0), int(items.in(1))};
    const Wrapper wrapper = Wrapper(items.in(2));
    const bool opens = items.in(3);
    Verdict verdict = !opens || wrapper == bare ? sound : wrapper == zlib ? piece.zlib_header() : piece.gzip_header();
    items.out(2) = piece.at;
    if (verdict == sound) verdict = piece.blocks(codes, items.in(4));
    if (verdict == sound && piece.final) verdict = piece.trailer(wrapper);
    items.out(0) = verdict == dependent && opens ? corrupt : verdict;
    items.out(1) = piece.size, items.out(3) = piece.last_header, items.out(4) = piece.last_end, items.out(5) = piece.at;
    items.out(6) = piece.final, items.out(7) = piece.checksum, items.out(8) = piece.stated_size;
}

// Lists, in no order, where a piece may begin: twice the place, plus 1 after a marker, or 0 at a gzip header.
//
// Given: a tile's address and length, the bytes from there to the stream's end, the place of the tile, the wrapper, a
// list that begins with its count, and its capacity.
BC_INLINE void find_starts(Items items) {
    const u8* bytes = items.address(0);
    const int length = int(min(items.in(1), items.in(2) - 4));
    const bool members = items.in(4) == gzip;
    u64* list = items.address<u64>(5);
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
        const u32 word = unaligned_word(bytes + i, 0);
        const bool marker = word == 0xffff0000;
        if (!marker && !(members && (word & 0xe0ffffff) == 0x088b1f)) continue;
        const u64 slot = atomicAdd(list, u64(1));
        if (slot < u64(items.in(6))) list[1 + slot] = 2 * (items.in(3) + i) + (marker ? 9 : 0);
    }
}

}  // namespace compress
