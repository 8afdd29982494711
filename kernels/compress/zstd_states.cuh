// The bit streams and the tables of finite-state entropy that Zstandard's blocks are made of.
#pragma once
#include "compress/items.cuh"

namespace compress {

constexpr int most_block_bytes = 1 << 17;

// Reads from the end of a stream to its start. Once `left` is negative, what it gives means nothing.
struct BackwardBits {
    const u32* words;
    int next, held, left;
    u64 bits;  // the next is the highest

    BC_INLINE bool open(const u8* bytes, int length) {
        if (length < 1 || !bytes[length - 1]) return false;
        words = word_holding(bytes);
        left = 8 * (length - 1) + top_bit(bytes[length - 1]);
        const int end = left + 8 * misalignment(bytes);
        next = end / 32, held = end % 32;
        bits = u64(words[next--]) << 32 << (32 - held);
        return true;
    }

    // Leaves at least 32 bits held.
    BC_INLINE void refill() {
        if (held >= 32) return;
        if (next >= 0) bits |= u64(words[next--]) << (32 - held);
        held += 32;
    }

    BC_INLINE u32 peek(int count) const { return u32(bits >> 32 >> (32 - count)); }
    BC_INLINE void drop(int count) { bits <<= count, held -= count, left -= count; }

    BC_INLINE u32 take(int count) {
        const u32 value = peek(count);
        drop(count);
        return value;
    }
};

// What is left of a block.
struct Section {
    const u8* bytes;
    int length;

    BC_INLINE void skip(int count) { bytes += count, length -= count; }

    BC_INLINE int bits_at(int position, int count) const {
        const int first = position / 8;
        return little(bytes + first, max(0, min(3, length - first))) >> position % 8 & ((1 << count) - 1);
    }
};

enum Field { literal_lengths, offsets, match_lengths, weights };

// A table of finite-state entropy. A state holds its symbol, the bits to read times 2^8, and what to add times 2^16.
template <Field field> struct States {
    static constexpr int most_log = field == weights ? 6 : field == offsets ? 8 : 9;
    static constexpr int symbols = field == weights ? 12 : field == offsets ? 32 : field == match_lengths ? 53 : 36;
    u32 states[1 << most_log];
    int log;  // negative until there is a table

    BC_INLINE u32 first(BackwardBits& in) const { return states[in.take(log)]; }
    BC_INLINE u32 after(u32 state, BackwardBits& in) const { return states[(state >> 16) + in.take(state >> 8 & 255)]; }

    // A share of -1 is a symbol that is rarer than one state in the table.
    BC_INLINE void build(i16* shares, int count) {
        const int size = 1 << log;
        int common = size, place = 0;
        BC_ROLLED for (int symbol = 0; symbol < count; ++symbol) {
            if (shares[symbol] < 0) states[--common] = symbol;
        }
        BC_ROLLED for (int symbol = 0; symbol < count; ++symbol) {
            BC_ROLLED for (int i = 0; i < shares[symbol]; ++i) {
                states[place] = symbol;
                do place = (place + size / 2 + size / 8 + 3) & (size - 1);
                while (place >= common);
            }
            if (shares[symbol] < 0) shares[symbol] = 1;
        }
        BC_ROLLED for (int i = 0; i < size; ++i) {
            const int rank = shares[states[i]]++, bits = log - top_bit(rank);
            states[i] |= bits << 8 | ((rank << bits) - size) << 16;
        }
    }

    // Returns the number of shares, or 0 if they are corrupt.
    BC_INLINE int read(Section& section, i16* shares) {
        log = 5 + section.bits_at(0, 4);
        if (log > most_log) return 0;
        int position = 4, count = 0;
        for (int unshared = 1 << log; unshared;) {
            if (count == symbols) return 0;
            const int bits = top_bit(unshared + 1), shorter = (2 << bits) - 2 - unshared;
            int value = section.bits_at(position, bits);
            position += bits;
            if (value >= shorter && section.bits_at(position++, 1)) value += (1 << bits) - shorter;
            shares[count++] = value - 1;
            unshared -= value ? value - 1 : 1;
            for (int zeros = value == 1 ? 3 : 0; zeros == 3; position += 2) {
                zeros = section.bits_at(position, 2);
                if (count + zeros > symbols) return 0;
                BC_ROLLED for (int i = 0; i < zeros; ++i) shares[count++] = 0;
            }
        }
        if (position > 8 * section.length) return 0;
        section.skip((position + 7) / 8);
        return count;
    }

    // The RFC's default distributions, with "-" for -1.
    BC_INLINE int predefine(i16* shares) {
        const char* digits = field == literal_lengths ? "43222222222221112222222223211111----"
                             : field == offsets       ? "111111222111111111111111-----"
                                                      : "1432222221111111111111111111111111111111111111-------";
        int count = 0;
        for (; digits[count]; ++count) shares[count] = digits[count] == '-' ? -1 : digits[count] - '0';
        log = field == offsets ? 5 : 6;
        return count;
    }

    BC_INLINE Verdict choose(int mode, Section& section, i16* shares) {
        if (mode == 3) return log < 0 ? dependent : sound;
        if (mode != 1) {
            const int count = mode ? read(section, shares) : predefine(shares);
            return count ? build(shares, count), sound : corrupt;
        }
        if (section.length < 1 || section.bytes[0] >= symbols) return corrupt;
        log = 0, states[0] = section.bytes[0];
        section.skip(1);
        return sound;
    }
};

struct SequenceTables {
    States<literal_lengths> runs;
    States<offsets> distances;
    States<match_lengths> matches;
    u32 run_codes[36], match_codes[53];  // the least length times 32, plus the number of bits to add
    i16 shares[53];

    BC_INLINE void start() {
        runs.log = distances.log = matches.log = -1;
        BC_ROLLED for (u32 code = 0, least = 0; code < 36; ++code) {
            const int bits = code < 16 ? 0 : code < 20 ? 1 : code < 25 ? code / 2 - 8 : code - 19;
            run_codes[code] = least << 5 | bits, least += 1 << bits;
        }
        BC_ROLLED for (u32 code = 0, least = 3; code < 53; ++code) {
            const int bits = code < 32 ? 0 : code < 36 ? 1 : code < 43 ? code / 2 - 16 : code - 36;
            match_codes[code] = least << 5 | bits, least += 1 << bits;
        }
    }
};

}  // namespace compress
