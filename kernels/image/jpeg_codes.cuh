// Checks that the Huffman codes of sequential JPEG scans are valid, and make as many blocks as their headers say.
//
// nvJPEG reports success for a scan that ends early or has a bad code, and its JPEG engines then leave the pixels of
// an earlier file in the rest of the image.
//
// A thread block takes a scan, and each thread a piece of it. A thread does not know where in a code, a block or an MCU
// its piece begins, but a reader that starts wrongly soon falls into step. So all guess, and each reads again for as
// long as its neighbour's piece ends otherwise than it assumed. The first piece's start is known, so that settles.
#pragma once

namespace jpeg {

enum Verdict { whole, stray_bytes, bad_code, cut_short, bad_marker };  // the greatest is reported

constexpr int readers = 512, least_piece = 128, guessed_from = 1024, quick_bits = 10;
constexpr int most_tables = 8, most_blocks = 10;

struct Coding {
    unsigned char period, tables;
    unsigned char table_of[most_blocks][2];  // for each block of an MCU: its first coefficient's, and the others'
    unsigned char for_ac[most_tables];
    unsigned char counts_and_symbols[most_tables][16 + 256];
};

struct Scan {
    long long data, coding;  // offsets in the job's bytes. The data is aligned to 8, and has a marker after its end
    long long length;
    int blocks, blocks_per_interval;  // the latter is zero with no restart markers
};

struct Check {
    const unsigned char* bytes;
    const Scan* scans;
    int* verdicts;
};

// A step is the bits that a code and its value take, plus 256 times how far they go through the block.
constexpr int end_of_block = 192, impossible = 100;

struct Tables {
    Coding coding;
    int ends[most_tables][17], offsets[most_tables][17];  // by length: the first code not used, and code to symbol
    unsigned short quick[most_tables][1 << quick_bits];

    // The step for the code of these lengths that begins 16 bits, or zero.
    __device__ __forceinline__ int search(int table, int window, int shortest, int longest) const {
        for (int length = shortest; length <= longest; ++length) {
            const int code = window >> (16 - length);
            if (code >= ends[table][length]) continue;
            const int symbol = coding.counts_and_symbols[table][16 + offsets[table][length] + code];
            const int zeros = symbol >> 4, size = symbol & 15;
            if (!coding.for_ac[table]) return length + size + 256 * (symbol > 11 ? impossible : 1);
            if (!symbol) return length + 256 * end_of_block;
            return length + size + 256 * (size > 10 || (!size && zeros < 15) ? impossible : zeros + 1);
        }
        return 0;
    }
};

struct Bits {
    const unsigned char* data;
    long long at, end;  // the next byte to load, and the end of the piece
    unsigned low, high;  // the aligned words that hold the next four bytes
    unsigned long long buffer = 0;
    int count = 0, beyond = 0;  // the bits in the buffer, and how many loaded ones are of later pieces
    bool at_marker = false;

    __device__ __forceinline__ void seek(long long to) {
        at = to;
        const unsigned* words = reinterpret_cast<const unsigned*>(data + (at & ~3ll));
        low = words[0], high = words[1];
    }

    __device__ __forceinline__ void fill() {
        while (count <= 32 && !at_marker) {
            const unsigned four = __funnelshift_r(low, high, unsigned(at & 3) * 8);
            const bool has_ones = (~four - 0x01010101) & four & 0x80808080;  // whether any byte is 255
            if (!has_ones && at + 4 <= end) {
                buffer |= (unsigned long long)__byte_perm(four, 0, 0x0123) << (32 - count);
                count += 32;
                seek(at + 4);
                continue;
            }
            const unsigned long long byte = four & 255;
            if (byte == 255 && data[at + 1]) {
                at_marker = true;
                break;
            }
            buffer |= byte << (56 - count);
            count += 8;
            if (at >= end) beyond += 8;
            seek(at + 1 + (byte == 255));
        }
    }

    __device__ __forceinline__ void skip(int bits) { buffer <<= bits, count -= bits; }
};

// Where a piece begins: the bits of it that the last one's final code took, the block in the MCU, the coefficient.
__device__ __forceinline__ int state_of(int taken, int block, int coefficient) {
    return taken | block << 8 | coefficient << 16;
}

struct Reading {
    int state;     // for the next piece
    int blocks;    // finished since the last restart marker
    int restarts;  // met
    int verdict;
};

// Reads a piece. Unless `judging`, its start may be wrong and its counts are its own, so a verdict other than
// bad_marker only means that it must be judged.
template <bool judging>
__device__ __forceinline__ Reading read(const Tables& tables, const Scan& scan, const unsigned char* data,
                                        long long start, long long end, Reading now) {
    Bits bits{data, 0, end};
    bits.seek(start);
    bits.fill();
    bits.skip(min(now.state & 255, bits.count));
    int block = now.state >> 8 & 255, coefficient = now.state >> 16;
    const long long interval = scan.blocks_per_interval ? scan.blocks_per_interval : scan.blocks;
    const auto remaining = [&] { return scan.blocks - now.restarts * interval; };
    const auto owes = [&] { return now.blocks < min(interval, remaining()); };
    const auto find = [&](int verdict) { now.verdict = max(now.verdict, verdict); };
    for (bits.fill(); bits.at < end || bits.count > bits.beyond; bits.fill()) {
        const int table = tables.coding.table_of[block][coefficient > 0], window = int(bits.buffer >> 48);
        int step = tables.quick[table][window >> (16 - quick_bits)];
        if (!step) step = tables.search(table, window, quick_bits + 1, 16);
        if (step ? (step & 255) > bits.count : bits.count < 16) {  // only padding is left before a marker
            bits.skip(bits.count);
            if (bits.at >= end) break;
            const int marker = data[bits.at + 1];
            if (!scan.blocks_per_interval || (marker & 0xf8) != 0xd0) {
                find(bad_marker);
                break;
            }
            if (judging && ((marker & 7) != (now.restarts & 7) || remaining() <= 0)) find(bad_marker);
            if (judging && owes()) find(cut_short);
            ++now.restarts;
            now.blocks = block = coefficient = 0;
            bits.at_marker = false;
            bits.seek(bits.at + 2);
            continue;
        }
        bits.skip(step ? step & 255 : 1);
        coefficient += step >> 8;
        if ((!step || (coefficient > 64 && coefficient < end_of_block)) && (!judging || owes())) find(bad_code);
        if (coefficient < 64) continue;
        coefficient = 0;
        if (++block == tables.coding.period) block = 0;
        ++now.blocks;
        if (judging && now.blocks == interval && remaining() > interval) {
            bits.fill();
            if (bits.count >= 8) find(stray_bytes);
        }
    }
    if (judging && end == scan.length && now.blocks < remaining() && (owes() || remaining() > interval)) find(cut_short);
    now.state = state_of(max(bits.beyond - bits.count, 0), block, coefficient);
    return now;
}

__device__ __forceinline__ void prepare(Tables& tables, const unsigned char* coding) {
    unsigned char* own = reinterpret_cast<unsigned char*>(&tables.coding);
    const int used = int(sizeof(Coding)) - (most_tables - coding[1]) * (16 + 256);
    for (int i = threadIdx.x; i < used; i += readers) own[i] = coding[i];
    __syncthreads();
    if (const int table = threadIdx.x; table < tables.coding.tables) {
        for (int length = 1, code = 0, symbols = 0; length <= 16; ++length, code *= 2) {
            const int count = tables.coding.counts_and_symbols[table][length - 1];
            tables.offsets[table][length] = symbols - code;
            tables.ends[table][length] = code += count;
            symbols += count;
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < tables.coding.tables << quick_bits; i += readers) {
        const int table = i >> quick_bits, first = i & ((1 << quick_bits) - 1);
        tables.quick[table][first] = (unsigned short)tables.search(table, first << (16 - quick_bits), 1, quick_bits);
    }
    __syncthreads();
}

__device__ __forceinline__ void check(const Check& job) {
    __shared__ Tables tables;
    __shared__ Reading readings[readers];
    const Scan scan = job.scans[blockIdx.x];
    const unsigned char* data = job.bytes + scan.data;
    prepare(tables, job.bytes + scan.coding);

    // No piece begins inside a marker, or at the zero that follows a byte of ones.
    const auto edge = [&](long long at) { return at >= scan.length ? scan.length : at + (at && data[at - 1] == 255); };
    const int own = threadIdx.x;
    const long long piece = max((scan.length + readers - 1) / readers, (long long)least_piece);
    const long long start = edge(own * piece), end = edge((own + 1) * piece);
    const bool active = start < end;

    Reading reading{};
    if (active) reading = read<false>(tables, scan, data, max(start, edge(max(end - guessed_from, 0ll))), end, {});
    int assumed = end - start <= guessed_from ? 0 : -1;
    for (bool changed = true; changed;) {
        readings[own] = reading;
        __syncthreads();
        const int state = own ? readings[own - 1].state : 0;
        const bool again = active && state != assumed;
        if (again) reading = read<false>(tables, scan, data, start, end, {assumed = state});
        changed = __syncthreads_or(again);
        if (__syncthreads_or(reading.verdict == bad_marker)) {
            if (own == 0) job.verdicts[blockIdx.x] = bad_marker;
            return;
        }
    }

    Reading before{assumed};
    for (int i = 0; i < own && active; ++i) {
        before.blocks = readings[i].blocks + (readings[i].restarts ? 0 : before.blocks);
        before.restarts += readings[i].restarts;
    }
    int verdict = scan.length ? whole : cut_short;
    if (active && (scan.blocks_per_interval || reading.verdict || end == scan.length))
        verdict = read<true>(tables, scan, data, start, end, before).verdict;
    int worst = whole;
    for (int each = stray_bytes; each <= bad_marker; ++each)
        if (__syncthreads_or(verdict == each)) worst = each;
    if (own == 0) job.verdicts[blockIdx.x] = worst;
}

}  // namespace jpeg
