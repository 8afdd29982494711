// Rewriting the first block of a Zstandard frame so that it can stand anywhere in one. One thread takes a block.
//
// A frame starts with 1, 4 and 8 as its recent distances, and an encoder names them. Each such use is spelled out here,
// which takes a new table for the distances. The bits of the literals, runs and matches are copied as they are.
#pragma once
#include "compress/zstd.cuh"

namespace compress {

// Past its capacity, it only counts.
struct BitWriter {
    u8* bytes;
    int capacity, length = 0, held = 0;
    u64 bits = 0;

    BC_INLINE void put(u64 value, int count) {
        bits |= (value & ((u64(1) << count) - 1)) << held;
        BC_ROLLED for (held += count; held >= 8; held -= 8, bits >>= 8, ++length) {
            if (length < capacity) bytes[length] = u8(bits);
        }
    }

    BC_INLINE void pad() { put(0, -held & 7); }

    BC_INLINE void put_bytes(const u8* first, const u8* end) {
        BC_ROLLED for (; first < end; ++first) put(*first, 8);
    }

    BC_INLINE void put_bits(const u8* source, int low, int count) {
        put(little(source + low / 8, (low % 8 + count + 7) / 8) >> low % 8, count);
    }
};

struct Record {
    u32 value, bits;  // the second is the position of the bits to copy, times 64, plus their number
};

struct Recording : Discarding {
    Record* records;
    int* counts;  // of each distance code
    Recent recent;

    BC_INLINE void sequence(Sequence next) {
        Recent tried = recent;
        const u32 value = tried.use(next.value, next.run) == next.distance ? next.value : next.distance + 3;
        recent.use(value, next.run);
        ++counts[top_bit(value)];
        *records++ = {value, u32(next.low << 6 | (next.high - next.low))};
    }
};

struct DistanceEncoder {
    static constexpr int symbols = States<offsets>::symbols;
    int counts[symbols], firsts[symbols], log;
    i16 shares[symbols];
    u8 states[256];  // those of each symbol in turn, from its entry in `firsts`

    // Returns the commonest symbol.
    BC_INLINE int share_out(int total) {
        log = max(5, min(8, top_bit(total) - 1));
        int spare = 1 << log, commonest = 0;
        BC_ROLLED for (int i = 0; i < symbols; ++i) {
            spare -= shares[i] = counts[i] ? max(1, (counts[i] << log) / total) : 0;
            if (counts[i] > counts[commonest]) commonest = i;
        }
        BC_ROLLED for (int i = 0; spare < 0; i = (i + 1) % symbols) {
            if (shares[i] > 1) --shares[i], ++spare;
        }
        shares[commonest] += spare;
        return commonest;
    }

    // The inverse of States::read.
    BC_INLINE void describe(BitWriter& out) const {
        out.put(log - 5, 4);
        BC_ROLLED for (int unshared = 1 << log, i = 0; unshared;) {
            const int value = shares[i++] + 1, bits = top_bit(unshared + 1), shorter = (2 << bits) - 2 - unshared;
            out.put(value >> bits ? value + shorter : value, bits + (value >= shorter));
            unshared -= value - 1;
            BC_ROLLED for (int zeros = value == 1 ? 3 : 0; zeros == 3; out.put(zeros, 2)) {
                BC_ROLLED for (zeros = 0; zeros < 3 && !shares[i]; ++i) ++zeros;
            }
        }
        out.pad();
    }

    BC_INLINE void prepare(States<offsets>& table, i16* scratch) {
        BC_ROLLED for (int i = 0, end = 0; i < symbols; ++i) scratch[i] = shares[i], firsts[i] = end += shares[i];
        table.log = log;
        table.build(scratch, symbols);
        BC_ROLLED for (int i = 1 << log; i--;) states[--firsts[table.states[i] & 255]] = i;
    }

    // Writes how to get to `state` from one that has this symbol, and returns that one.
    BC_INLINE int step_back(int state, int symbol, BitWriter& out) const {
        const int share = shares[symbol], wide = state + (1 << log);
        const int most = log - top_bit(share), bits = most - (wide >> most < share);
        out.put(wide, bits);
        return states[firsts[symbol] + (wide >> bits) - share];
    }
};

// Given: the address and length of a frame's only block, with its header; room for a Record of each of its sequences;
// and the address and length of room for the result. Found: the result's length, or 0 if there is none.
BC_INLINE void detach_zstd(Items items) {
    __shared__ SequenceTables tables;
    __shared__ DistanceEncoder encoder;
    const u8* block = items.address(0);
    const int length = int(items.in(1));
    Record* records = items.address<Record>(2);
    items.out(0) = 0;
    if (3 + little(block, 3) / 8 != length) return;
    BC_ROLLED for (int i = 0; i < encoder.symbols; ++i) encoder.counts[i] = 0;
    Recording sink{{}, records, encoder.counts, Recent::at_start(false)};
    ZstdWalk<Recording> walk{tables, sink, Recent::at_start(true)};
    if (walk.blocks(block, length) != sound || !walk.count) return;

    const u8* stream = walk.marks[3];
    const int top = 8 * int(block + length - 1 - stream) + top_bit(block[length - 1]);
    const int run_state = top - tables.runs.log, match_state = run_state - tables.distances.log - tables.matches.log;
    const int commonest = encoder.share_out(walk.count);
    const bool single = encoder.counts[commonest] == walk.count;
    BitWriter out{items.address<u8>(3), int(items.in(4))};
    out.put_bytes(block, walk.marks[0] - 1);
    out.put((walk.marks[0][-1] & 0xcf) | (single ? 0x10 : 0x20), 8);
    out.put_bytes(walk.marks[0], walk.marks[1]);
    if (single) out.put(commonest, 8);
    else encoder.describe(out), encoder.prepare(tables.distances, tables.shares);
    out.put_bytes(walk.marks[2], stream);

    // A reader goes backwards, so the last sequence is written first.
    int state = 0;
    for (int i = walk.count; i--;) {
        const Record record = records[i];
        const int code = top_bit(record.value);
        if (!single && i + 1 < walk.count) state = encoder.step_back(state, code, out);
        else if (!single) state = encoder.states[encoder.firsts[code]];
        out.put_bits(stream, record.bits >> 6, record.bits & 63);
        out.put(record.value, code);
    }
    out.put_bits(stream, match_state, tables.matches.log);
    out.put(state, single ? 0 : encoder.log);
    out.put_bits(stream, run_state, tables.runs.log);
    out.put(1, 1);
    out.pad();
    if (out.length > out.capacity) return;
    BitWriter{out.bytes, 3}.put((out.length - 3) << 3 | (block[0] & 7), 24);
    items.out(0) = out.length;
}

}  // namespace compress
