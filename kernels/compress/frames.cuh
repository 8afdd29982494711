// Listing the frames and blocks of a stream in which each header says where the next is. One thread takes a stream.
#pragma once
#include "compress/checksums.cuh"

namespace compress {

// As Part in baracuda/compress/_frames.py, which says what each one's numbers are.
enum Part { frame, linked_frame, packed_block, stored_block, frame_end, content_crc };

constexpr i64 absent = -1;
constexpr i64 most_parts = 1 << 21;

struct Listing {
    const u8* at;
    const u8* end;
    i64* rows;
    i64 capacity, count;

    BC_INLINE bool lacks(i64 bytes) const { return end - at < bytes; }
    BC_INLINE u64 take(int bytes) { return at += bytes, little(at - bytes, bytes); }

    // Those that do not fit are only counted.
    BC_INLINE void add(Part part, const u8* address, i64 length, i64 value) {
        if (count < capacity) {
            i64* row = rows + 4 * count;
            row[0] = part, row[1] = reinterpret_cast<i64>(address), row[2] = length, row[3] = value;
        }
        ++count;
    }

    BC_INLINE Verdict skip_frame() {
        if (lacks(4)) return truncated;
        const i64 length = take(4);
        if (lacks(length)) return truncated;
        at += length;
        return sound;
    }
};

BC_INLINE bool is_skippable(u64 magic) { return magic >> 4 == 0x184d2a5; }
BC_INLINE i64 claimed_size(u64 size) { return size >> 62 ? i64(1) << 62 : i64(size); }

struct Lz4Frames {
    static BC_INLINE Verdict next(Listing& list) {
        if (list.lacks(4)) return truncated;
        const u64 magic = list.take(4);
        if (is_skippable(magic)) return list.skip_frame();
        if (magic != 0x184d2204) return corrupt;
        if (list.lacks(3)) return truncated;
        const u8* descriptor = list.at;
        const int flags = int(list.take(1)), sizes = int(list.take(1));
        if ((flags & 0xc2) != 0x40 || (sizes & 0xcf) != 0x40) return corrupt;
        const int described = 2 + (flags & 8) + 4 * (flags & 1);
        if (list.lacks(described - 1)) return truncated;
        const i64 size = flags & 8 ? claimed_size(list.take(8)) : absent, most = 1 << (8 + 2 * (sizes >> 4));
        list.at = descriptor + described;
        const u32 hash = Xxh32::finish(Xxh32::p5 + described, descriptor, described);
        if (list.take(1) != (hash >> 8 & 255)) return bad_checksum;
        list.add(flags & 0x20 ? frame : linked_frame, descriptor, most, size ? size : absent);
        while (list.count < most_parts) {
            if (list.lacks(4)) return truncated;
            const u64 header = list.take(4);
            if (!header) break;
            const i64 length = header & 0x7fffffff;
            if (length > most) return corrupt;
            if (list.lacks(length + (flags & 0x10 ? 4 : 0))) return truncated;
            const u8* data = list.at;
            list.at += length;
            const i64 checksum = flags & 0x10 ? i64(list.take(4)) : absent;
            list.add(header >> 31 ? stored_block : packed_block, data, length, checksum);
        }
        if (list.lacks(flags & 4)) return truncated;
        list.add(frame_end, list.at, 0, flags & 4 ? i64(list.take(4)) : absent);
        return sound;
    }
};

// Its blocks are listed with their headers.
struct ZstdFrames {
    static BC_INLINE Verdict next(Listing& list) {
        if (list.lacks(4)) return truncated;
        const u64 magic = list.take(4);
        if (is_skippable(magic)) return list.skip_frame();
        if (magic != 0xfd2fb528) return corrupt;
        if (list.lacks(1)) return truncated;
        const int flags = int(list.take(1)), single = flags >> 5 & 1;
        const int id_bytes = (1 << (flags & 3)) / 2, size_bytes = flags >> 6 ? 1 << (flags >> 6) : single;
        if (flags & 8) return corrupt;
        if (list.lacks(1 - single + id_bytes + size_bytes)) return truncated;
        const int scale = int(list.take(1 - single));
        if (list.take(id_bytes)) return needs_dictionary;
        const i64 size = size_bytes ? claimed_size(list.take(size_bytes)) + (size_bytes == 2 ? 256 : 0) : absent;
        if (scale >> 3 > 21) return corrupt;
        const i64 window = single ? size : i64(8 + (scale & 7)) << (7 + (scale >> 3));
        list.add(frame, list.at, min(window, i64(1) << 17), size);
        for (bool last = false; !last && list.count < most_parts;) {
            if (list.lacks(3)) return truncated;
            const u8* start = list.at;
            const int header = int(list.take(3)), kind = header >> 1 & 3, length = kind == 1 ? 1 : header >> 3;
            if (kind == 3 || header >> 3 > 1 << 17) return corrupt;
            if (list.lacks(length)) return truncated;
            list.at += length;
            list.add(kind ? packed_block : stored_block, start, 3 + length, absent);
            last = header & 1;
        }
        if (list.lacks(flags & 4)) return truncated;
        list.add(frame_end, list.at, 0, flags & 4 ? i64(list.take(4)) : absent);
        // ZSTD_CRC_FRAME of baracuda/compress/_formats.py
        if (!list.lacks(16) && little(list.at, 8) == 0x8184d2a5b && little(list.at + 8, 4) == 0x31434342) {
            list.add(content_crc, list.at, 0, little(list.at + 12, 4));
        }
        return sound;
    }
};

struct SnappyFrames {
    static BC_INLINE Verdict next(Listing& list) {
        if (list.lacks(4)) return truncated;
        const int kind = int(list.take(1)), length = int(list.take(3));
        if (!list.count && kind != 0xff) return corrupt;
        if (list.lacks(length)) return truncated;
        const u8* data = list.at;
        list.at += length;
        if (kind == 0xff) {
            if (length != 6 || little(data, 6) != 0x597050614e73) return corrupt;
            list.add(frame, data, 1 << 16, absent);
        } else if (kind < 0x80) {
            if (kind > 1 || length < 4) return corrupt;
            list.add(kind ? stored_block : packed_block, data + 4, length - 4, little(data, 4));
        }
        return sound;
    }
};

// Given: address, length, where to put rows of four numbers, and how many fit. Found: a verdict, the number of rows.
template <class Format> BC_INLINE void list_parts(Items items) {
    Listing list{items.address(0), items.address(0) + items.in(1), items.address<i64>(2), items.in(3), 0};
    Verdict verdict = sound;
    for (i64 steps = 1; verdict == sound && list.at < list.end; ++steps) {
        verdict = Format::next(list);
        if (list.count >= most_parts || steps >= most_parts) verdict = for_host;
    }
    items.out(0) = verdict, items.out(1) = list.count;
}

}  // namespace compress
