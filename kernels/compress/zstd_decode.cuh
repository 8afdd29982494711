// Decoding Zstandard. nvCOMP's decoder is not used, since it can fault even on blocks that pass every check.
//
// A warp takes a run of blocks. All its lanes read the same sequences, which costs no more than one doing so, and they
// share the copying.
#pragma once
#include "compress/zstd.cuh"

namespace compress {

struct LiteralCode {
    static constexpr int most_log = 11;
    u16 entries[1 << most_log];  // a symbol times 256, plus the length of its code
    int log, count, places[most_log + 1];
    u8 weights_of[256];
    States<weights> table;
    i16 shares[most_log + 1];

    BC_INLINE bool unpack_weights(Section section) {
        BackwardBits in;
        if (table.choose(2, section, shares) != sound || !in.open(section.bytes, section.length)) return false;
        in.refill();
        u32 state = table.first(in), other = table.first(in);
        if (in.left < 0) return false;
        BC_ROLLED for (count = 0; count < 254;) {
            weights_of[count++] = u8(state);
            in.refill();
            const u32 next = table.after(state, in);
            state = other, other = next;
            if (in.left < 0) return weights_of[count++] = u8(state), true;
        }
        return false;
    }

    // Returns the bytes that the code's description takes, or 0 if it is corrupt.
    BC_INLINE int read(Section section) {
        if (section.length < 1) return 0;
        const int header = section.bytes[0], length = header < 128 ? header : (header - 126) / 2;
        if (length >= section.length) return 0;
        count = header - 127;
        BC_ROLLED for (int i = 0; i < count; ++i) weights_of[i] = section.bytes[1 + i / 2] >> (i % 2 ? 0 : 4) & 15;
        if (header < 128 && !unpack_weights({section.bytes + 1, length})) return 0;
        int total = 0;
        BC_ROLLED for (int i = 0; i < count; ++i) total += 1 << weights_of[i] >> 1;
        if (!total || (log = top_bit(total) + 1) > most_log) return 0;
        const int rest = (1 << log) - total;
        if (rest & (rest - 1)) return 0;
        weights_of[count++] = top_bit(rest) + 1;

        BC_ROLLED for (int weight = 0; weight <= log; ++weight) places[weight] = 0;
        BC_ROLLED for (int i = 0; i < count; ++i) places[weights_of[i]] += 1 << weights_of[i] >> 1;
        if (!places[1]) return 0;
        BC_ROLLED for (int weight = 1; weight <= log; ++weight) places[weight] += places[weight - 1];
        BC_ROLLED for (int symbol = count; symbol--;) {
            const int weight = weights_of[symbol];
            const u16 entry = symbol << 8 | (log + 1 - weight);
            BC_ROLLED for (int left = 1 << weight >> 1; left; --left) entries[--places[weight]] = entry;
        }
        return 1 + length;
    }

    BC_INLINE bool decode(Section section, u8* out, int size) const {
        BackwardBits in;
        if (!in.open(section.bytes, section.length)) return false;
        const int bits = log;
        for (int i = 0; i < size; ++i) {
            in.refill();
            const u32 entry = entries[in.peek(bits)];
            in.drop(entry & 255);
            out[i] = u8(entry >> 8);
        }
        return in.left == 0;
    }

    BC_INLINE bool decode_quarter(Section section, u8* out, int size, int quarter) const {
        if (section.length < 10 || size < 6) return false;
        int start = 6;
        for (int i = 0; i < quarter; ++i) start += int(little(section.bytes + 2 * i, 2));
        const int end = quarter < 3 ? start + int(little(section.bytes + 2 * quarter, 2)) : section.length;
        const int each = (size + 3) / 4, first = quarter * each;
        if (end > section.length) return false;
        return decode({section.bytes + start, end - start}, out + first, min(each, size - first));
    }
};

// Coded literals wait at the end of the run's output, which what is written reaches only as they are used up.
struct Decoding {
    static constexpr int lanes = 32;
    LiteralCode& code;
    u8* out;
    u8* end;
    const u8* literals = nullptr;
    int stride = 1;  // or 0, for a repeated literal

    BC_INLINE void plain_block(const u8* bytes, int size, bool repeated) {
        for (int i = threadIdx.x; i < size; i += lanes) out[i] = bytes[repeated ? 0 : i];
        out += size;
    }

    BC_INLINE bool begin_block(Literals found) {
        literals = found.section.bytes, stride = found.kind != repeated_literal;
        if (found.kind < coded_literals) return true;
        if (found.kind == coded_literals) {
            const int described = once<lanes>([&] { return code.read(found.section); });
            if (!described) return false;
            found.section.skip(described);
        }
        u8* waiting = end - found.count;
        literals = waiting;
        bool whole = true;
        __syncwarp();
        if (found.four_streams && threadIdx.x < 4) {
            whole = code.decode_quarter(found.section, waiting, found.count, threadIdx.x);
        } else if (threadIdx.x == 0) {
            whole = code.decode(found.section, waiting, found.count);
        }
        __syncwarp();
        return __all_sync(~0u, whole);
    }

    BC_INLINE void end_block(int count) { copy_literals(count); }

    BC_INLINE void copy_literals(int count) {
        for (int i = threadIdx.x; i - int(threadIdx.x) < count; i += lanes) {
            const u8 byte = i < count ? literals[i * stride] : 0;
            __syncwarp();
            if (i < count) out[i] = byte;
        }
        out += count, literals += count * stride;
    }

    BC_INLINE void sequence(Sequence next) {
        copy_literals(next.run);
        __syncwarp();
        const u8* earlier = out - next.distance;
        const bool overlaps = next.distance < next.match;
        BC_ROLLED for (u32 i = threadIdx.x; i < next.match; i += lanes) {
            out[i] = earlier[overlaps ? i % next.distance : i];
        }
        out += next.match;
    }
};

// Given: the address and length of a run that walk_zstd has passed, whether it opens a frame, and the address and the
// size that it fills. Found: a verdict, which is on the literals.
BC_INLINE void decode_zstd(Items items) {
    __shared__ SequenceTables tables;
    __shared__ LiteralCode code;
    Decoding sink{code, items.address<u8>(3), items.address<u8>(3) + items.in(4)};
    ZstdWalk<Decoding> run{tables, sink, Recent::at_start(items.in(2))};
    const Verdict verdict = run.blocks(items.address(0), items.in(1));
    if (threadIdx.x == 0) items.out(0) = verdict;
}

}  // namespace compress
