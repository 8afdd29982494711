// Checking a run of Zstandard blocks (RFC 8878) without decoding it. One thread takes a run.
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

// Only the lengths of the literals' codes matter to a check.
struct LiteralCode {
    static constexpr int most_log = 11;
    u8 lengths[1 << most_log];
    int log;  // negative until there is a code
    States<weights> table;
    int counts[most_log + 1];  // of the symbols with each weight

    BC_INLINE bool count_packed(Section section, i16* shares) {
        BackwardBits in;
        if (table.choose(2, section, shares) != sound || !in.open(section.bytes, section.length)) return false;
        in.refill();
        u32 state = table.first(in), other = table.first(in);
        if (in.left < 0) return false;
        BC_ROLLED for (int count = 0; count < 254; ++count) {
            ++counts[state & 255];
            in.refill();
            const u32 next = table.after(state, in);
            state = other, other = next;
            if (in.left < 0) return ++counts[state & 255], true;
        }
        return false;
    }

    BC_INLINE bool read(Section& section, i16* shares) {
        if (section.length < 1) return false;
        const int header = section.bytes[0], length = header < 128 ? header : (header - 126) / 2;
        if (length >= section.length) return false;
        BC_ROLLED for (int weight = 0; weight <= most_log; ++weight) counts[weight] = 0;
        if (header < 128 && !count_packed({section.bytes + 1, length}, shares)) return false;
        BC_ROLLED for (int i = 0; i < header - 127; ++i) {
            const int weight = section.bytes[1 + i / 2] >> (i % 2 ? 0 : 4) & 15;
            if (weight > most_log) return false;
            ++counts[weight];
        }
        section.skip(1 + length);
        int total = 0;
        BC_ROLLED for (int weight = 1; weight <= most_log; ++weight) total += counts[weight] << (weight - 1);
        if (!total || (log = top_bit(total) + 1) > most_log) return false;
        const int rest = (1 << log) - total;
        if (rest & (rest - 1)) return false;
        ++counts[top_bit(rest) + 1];
        BC_ROLLED for (int weight = 1, place = 0; weight <= log; ++weight) {
            BC_ROLLED for (int left = counts[weight] << (weight - 1); left; --left) lengths[place++] = log + 1 - weight;
        }
        return counts[1] >= 2;
    }

    BC_INLINE bool holds(const u8* bytes, int length, int count) const {
        BackwardBits in;
        if (!in.open(bytes, length)) return false;
        const int bits = log;
        for (; count > 0; count -= 2) {
            in.refill();
            in.drop(lengths[in.peek(bits)]);
            if (count > 1) in.drop(lengths[in.peek(bits)]);
        }
        return in.left == 0;
    }

    BC_INLINE bool holds_four(Section section, int count) const {
        if (section.length < 10 || count < 6) return false;
        const u64 lengths = little(section.bytes, 6);
        const int each = (count + 3) / 4;
        section.skip(6);
        BC_ROLLED for (int i = 0; i < 4; ++i) {
            const int length = i < 3 ? int(lengths >> 16 * i & 0xffff) : section.length;
            if (length > section.length || !holds(section.bytes, length, i < 3 ? each : count - 3 * each)) return false;
            section.skip(length);
        }
        return true;
    }
};

struct ZstdTables {
    LiteralCode literals;
    States<literal_lengths> runs;
    States<offsets> distances;
    States<match_lengths> matches;
    u32 run_codes[36], match_codes[53];  // the least length times 32, plus the number of bits to add
    i16 shares[53];

    BC_INLINE void start() {
        literals.log = runs.log = distances.log = matches.log = -1;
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

struct ZstdWalk {
    ZstdTables& tables;
    u32 recent[3];  // the repeated distances, or 0 for those that blocks before the run would have set
    i64 size = 0, steps = 0, last_header = 0, largest = 0, reach = 0;

    BC_INLINE Verdict sequences(Section section, int literals) {
        if (section.length < 1) return corrupt;
        const int first = section.bytes[0], header = first < 128 ? 1 : first < 255 ? 2 : 3;
        if (!first) return size += literals, section.length == 1 ? sound : corrupt;
        if (section.length < header) return corrupt;
        int count = header == 1 ? first : header == 2 ? (first - 128) << 8 | section.bytes[1]
                                                      : 0x7f00 + int(little(section.bytes + 1, 2));
        if (!count) return for_host;  // decoders differ on what follows a long zero
        if (section.length == header) return corrupt;
        const int modes = section.bytes[header];
        section.skip(header + 1);
        Verdict verdict = modes & 3 ? corrupt : tables.runs.choose(modes >> 6, section, tables.shares);
        if (verdict == sound) verdict = tables.distances.choose(modes >> 4 & 3, section, tables.shares);
        if (verdict == sound) verdict = tables.matches.choose(modes >> 2 & 3, section, tables.shares);
        if (verdict != sound) return verdict;
        BackwardBits in;
        if (!in.open(section.bytes, section.length)) return corrupt;
        in.refill();
        u32 run_state = tables.runs.first(in), distance_state = tables.distances.first(in);
        u32 match_state = tables.matches.first(in), made = u32(size);
        const u32 most = made + most_block_bytes;
        for (steps += count; count--;) {
            const u32 code = distance_state & 255;
            const u32 match_code = tables.match_codes[match_state & 255], run_code = tables.run_codes[run_state & 255];
            in.refill();
            const u32 value = (1u << code) + in.take(code);
            in.refill();
            const u32 match = (match_code >> 5) + in.take(match_code & 31);
            const u32 run = (run_code >> 5) + in.take(run_code & 31);
            const u32 which = value > 3 ? 4 : value - (run != 0);
            const u32 known = which == 1 ? recent[1] : which == 2 ? recent[2] : recent[0];
            const u32 distance = which == 4 ? value - 3 : known - (which == 3);
            if (in.left < 0 || (literals -= run) < 0) return corrupt;
            if (which < 4 && !known) return dependent;
            if (distance > made + run) return reach = distance - made - run, dependent;
            if (!distance || (made += run + match) > most) return corrupt;
            if (which > 1) recent[2] = recent[1];
            if (which > 0) recent[1] = recent[0], recent[0] = distance;
            if (!count) break;
            in.refill();
            run_state = tables.runs.after(run_state, in);
            match_state = tables.matches.after(match_state, in);
            distance_state = tables.distances.after(distance_state, in);
        }
        size = i64(made) + literals;
        return in.left ? corrupt : sound;
    }

    BC_INLINE Verdict packed_block(Section block) {
        if (block.length < 2) return corrupt;
        const int kind = block.bytes[0] & 3, format = block.bytes[0] >> 2 & 3;
        const int header = kind < 2 ? (format % 2 ? 2 + format / 2 : 1) : max(3, format + 2);
        if (block.length < header) return corrupt;
        const u64 fields = little(block.bytes, header) >> (header == 1 ? 3 : 4);
        const int width = 4 * header - 2, count = int(kind < 2 ? fields : fields & ((1 << width) - 1));
        Section literals{block.bytes + header, kind == 0 ? count : kind == 1 ? 1 : int(fields >> width)};
        block.skip(header + literals.length);
        if (count > most_block_bytes || block.length < 0) return corrupt;
        if (kind == 3 && tables.literals.log < 0) return dependent;
        // These come first, since they soon show whether the block depends on others.
        if (const Verdict verdict = sequences(block, count); verdict != sound || kind < 2) return verdict;
        if (!count || (kind == 2 && !tables.literals.read(literals, tables.shares))) return corrupt;
        steps += count;
        const LiteralCode& code = tables.literals;
        if (format) return code.holds_four(literals, count) ? sound : corrupt;
        return code.holds(literals.bytes, literals.length, count) ? sound : corrupt;
    }

    BC_INLINE Verdict blocks(const u8* bytes, i64 length) {
        for (i64 at = 0; at < length;) {
            if (length - at < 3) return truncated;
            last_header = at;
            const int header = int(little(bytes + at, 3)), kind = header >> 1 & 3, held = kind == 1 ? 1 : header >> 3;
            if ((at += 3 + held) > length) return truncated;
            if (kind == 3) return corrupt;
            const i64 before = size;
            if (kind < 2) size += header >> 3;
            else if (const Verdict verdict = packed_block({bytes + at - held, held}); verdict != sound) return verdict;
            if ((largest = max(largest, size - before)) > most_block_bytes) return corrupt;
            // A sequence may take no bits, so a few bytes could otherwise keep a thread busy for a minute.
            if (size > most_piece_bytes || (steps += 256) > (1 << 20) + 16 * length) return for_host;
        }
        return sound;
    }
};

// Given: address, length, whether the run opens a frame.
// Found: a verdict, the size, the offset of the last block, and the size of the largest; and of a dependent run, how
// far before its start it first refers, or 0 if what it needs is a table or a repeated distance.
BC_INLINE void walk_zstd(Items items) {
    __shared__ ZstdTables tables;
    tables.start();
    const u32 opens = items.in(2) != 0;
    ZstdWalk run{tables, {opens, 4 * opens, 8 * opens}};
    const Verdict verdict = run.blocks(items.address(0), items.in(1));
    items.out(0) = verdict == dependent && opens ? corrupt : verdict;
    items.out(1) = run.size, items.out(2) = run.last_header, items.out(3) = run.largest, items.out(4) = run.reach;
}

}  // namespace compress
