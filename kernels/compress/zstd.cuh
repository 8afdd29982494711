// Walking a run of Zstandard blocks (RFC 8878), with every length and distance checked.
#pragma once
#include "compress/zstd_states.cuh"

namespace compress {

enum LiteralKind { raw_literals, repeated_literal, coded_literals, recoded_literals };

struct Literals {
    LiteralKind kind;
    bool four_streams;
    int count;
    Section section;
};

struct Sequence {
    u32 run, match, distance;
    u32 value;      // which stands for the distance
    int low, high;  // the bits of the stream that it takes for its run and its match
};

// The distances that a sequence may name in place of its own. A 0 is one that blocks before the run would have set.
struct Recent {
    u32 first, second, third;

    static BC_INLINE Recent at_start(bool opens_frame) { return opens_frame ? Recent{1, 4, 8} : Recent{0, 0, 0}; }

    // Returns the distance that a value stands for, or 0 if that is unknown or impossible.
    BC_INLINE u32 use(u32 value, u32 run) {
        const u32 which = value > 3 ? 4 : value - (run != 0);
        const u32 named = which == 1 ? second : which == 2 ? third : first;
        const u32 distance = which == 4 ? value - 3 : named - (which == 3 && named);
        if (which > 1) third = second;
        if (which > 0) second = first, first = distance;
        return distance;
    }
};

// Has one of the threads that walk together call `work`, and gives them all its result.
template <int lanes, class Work> BC_INLINE int once(Work work) {
    if constexpr (lanes == 1) return work();
    __syncwarp();
    const int result = threadIdx.x ? 0 : work();
    __syncwarp();
    return __shfl_sync(~0u, result, 0);
}

// What a walk hands its findings to. This one drops them, and so does not look inside the literals.
struct Discarding {
    static constexpr int lanes = 1;
    BC_INLINE void plain_block(const u8*, int, bool) {}
    BC_INLINE bool begin_block(Literals) { return true; }
    BC_INLINE void sequence(Sequence) {}
    BC_INLINE void end_block(int) {}
};

template <class Sink> struct ZstdWalk {
    SequenceTables& tables;
    Sink& sink;
    Recent recent;
    bool has_literal_code = false;
    i64 size = 0, steps = 0, last_header = 0, largest = 0, reach = 0;
    int count = 0;             // of the latest block's sequences
    const u8* marks[4] = {};  // where its three tables begin, and then its stream

    template <class Table> BC_INLINE Verdict choose(Table& table, int mode, Section& section) {
        const int result = once<Sink::lanes>([&] {
            Section rest = section;
            const Verdict verdict = table.choose(mode & 3, rest, tables.shares);
            return 8 * (section.length - rest.length) + verdict;
        });
        section.skip(result / 8);
        return Verdict(result % 8);
    }

    BC_INLINE Verdict read_tables(Section& section) {
        if (section.length < 1) return corrupt;
        const int first = section.bytes[0], header = first < 128 ? 1 : first < 255 ? 2 : 3;
        if (!(count = first)) return section.length == 1 ? sound : corrupt;
        if (section.length < header) return corrupt;
        if (header == 2) count = (first - 128) << 8 | section.bytes[1];
        if (header == 3) count = 0x7f00 + int(little(section.bytes + 1, 2));
        if (!count) return for_host;  // decoders differ on what follows a long zero
        if (section.length == header || section.bytes[header] & 3) return corrupt;
        const int modes = section.bytes[header];
        section.skip(header + 1);
        marks[0] = section.bytes;
        if (const Verdict verdict = choose(tables.runs, modes >> 6, section)) return verdict;
        marks[1] = section.bytes;
        if (const Verdict verdict = choose(tables.distances, modes >> 4, section)) return verdict;
        marks[2] = section.bytes;
        const Verdict verdict = choose(tables.matches, modes >> 2, section);
        marks[3] = section.bytes;
        return verdict;
    }

    BC_INLINE Verdict sequences(Section section, int& literals) {
        BackwardBits in;
        if (!in.open(section.bytes, section.length)) return corrupt;
        in.refill();
        u32 run_state = tables.runs.first(in), distance_state = tables.distances.first(in);
        u32 match_state = tables.matches.first(in), made = u32(size);
        const u32 most = made + most_block_bytes;
        for (int left = count; left--;) {
            const u32 code = distance_state & 255;
            const u32 match_code = tables.match_codes[match_state & 255], run_code = tables.run_codes[run_state & 255];
            Sequence next;
            in.refill();
            next.value = (1u << code) + in.take(code);
            next.high = in.left;
            in.refill();
            next.match = (match_code >> 5) + in.take(match_code & 31);
            next.run = (run_code >> 5) + in.take(run_code & 31);
            in.refill();
            if (left) run_state = tables.runs.after(run_state, in), match_state = tables.matches.after(match_state, in);
            next.low = in.left;
            if (left) distance_state = tables.distances.after(distance_state, in);
            next.distance = recent.use(next.value, next.run);
            if (in.left < 0 || (literals -= next.run) < 0) return corrupt;
            made += next.run;
            if (next.distance - 1 >= made) return reach = next.distance ? next.distance - made : 0, dependent;
            if ((made += next.match) > most) return corrupt;
            sink.sequence(next);
        }
        size = made, steps += count;
        return in.left ? corrupt : sound;
    }

    BC_INLINE Verdict packed_block(Section block) {
        if (block.length < 2) return corrupt;
        const int kind = block.bytes[0] & 3, format = block.bytes[0] >> 2 & 3;
        const bool coded = kind >= coded_literals;
        const int header = coded ? max(3, format + 2) : format % 2 ? 2 + format / 2 : 1;
        if (block.length < header) return corrupt;
        const u64 fields = little(block.bytes, header) >> (header == 1 ? 3 : 4);
        const int width = 4 * header - 2;
        int literals = int(coded ? fields & ((1 << width) - 1) : fields);
        const Section section{block.bytes + header, coded ? int(fields >> width) : kind == raw_literals ? literals : 1};
        block.skip(header + section.length);
        if (literals > most_block_bytes || block.length < 0 || (coded && !literals)) return corrupt;
        if (kind == recoded_literals && !has_literal_code) return dependent;
        has_literal_code |= coded;
        steps += coded * literals;
        if (const Verdict verdict = read_tables(block)) return verdict;
        if (!sink.begin_block({LiteralKind(kind), format != 0, literals, section})) return corrupt;
        if (const Verdict verdict = count ? sequences(block, literals) : sound) return verdict;
        sink.end_block(literals);
        size += literals;
        return sound;
    }

    BC_INLINE Verdict blocks(const u8* bytes, i64 length) {
        once<Sink::lanes>([&] { return tables.start(), 0; });
        for (i64 at = 0; at < length;) {
            if (length - at < 3) return truncated;
            last_header = at;
            const int header = int(little(bytes + at, 3)), kind = header >> 1 & 3, held = kind == 1 ? 1 : header >> 3;
            if ((at += 3 + held) > length) return truncated;
            if (kind == 3) return corrupt;
            const i64 before = size;
            if (kind < 2) sink.plain_block(bytes + at - held, header >> 3, kind), size += header >> 3;
            else if (const Verdict verdict = packed_block({bytes + at - held, held})) return verdict;
            if ((largest = max(largest, size - before)) > most_block_bytes) return corrupt;
            // A sequence may take no bits, so a few bytes could otherwise keep a thread busy for a minute.
            if (size > most_piece_bytes || (steps += 256) > (1 << 20) + 16 * length) return for_host;
        }
        return sound;
    }
};

// One thread. Given: address, length, whether the run opens a frame.
//
// Found: a verdict; the size; the offset of the last block; the size of the largest; how far before its start a
// dependent run first refers, or 0 if what it needs is a table or a recent distance; and the last block's sequences.
BC_INLINE void walk_zstd(Items items) {
    __shared__ SequenceTables tables;
    Discarding sink;
    ZstdWalk<Discarding> run{tables, sink, Recent::at_start(items.in(2))};
    const Verdict verdict = run.blocks(items.address(0), items.in(1));
    items.out(0) = verdict == dependent && items.in(2) ? corrupt : verdict;
    items.out(1) = run.size, items.out(2) = run.last_header, items.out(3) = run.largest, items.out(4) = run.reach;
    items.out(5) = run.count;
}

}  // namespace compress
