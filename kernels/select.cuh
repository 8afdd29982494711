// Radix selection: finds the elements of given ranks in each row, a digit at a time from the highest, without sorting.
//
// A pass counts the next digit of the candidates, which are the elements that agree with some answer in all that is
// known of it. Bits at which no two candidates differ become known too. Once the candidates are few, each block sets
// its own aside and reads only those, so most data is read three times, however wide its elements are.
#pragma once

#include "sort_ranking.cuh"

namespace sorting {

// As an order, but one that can be undone, since an answer is built from its digits.
template <class Order>
struct Reversible : Order {
    __device__ static typename Order::Bits bits(typename Order::Ordinal ordinal) { return Order::ordinal(ordinal); }
};

template <class Word, Word infinity>
struct Reversible<Float<Word, infinity>> {
    __device__ static Word ordinal(Word bits) {
        const Word number = bits >= sign_bit<Word> ? Word(~bits) : Word(bits | sign_bit<Word>);
        return Float<Word, infinity>::is_nan(bits) ? all_ones<Word> : number;
    }
    __device__ static Word bits(Word ordinal) {
        return ordinal >= sign_bit<Word> ? Word(ordinal ^ sign_bit<Word>) : Word(~ordinal);
    }
};

constexpr u32 max_ranks = 32;  // a lane, and a bit of a word, for each

// What the passes so far have found out about one row.
struct Knowledge {
    u64 known;                   // which bits, the same for every answer
    u64 last_shift;              // of the digit that was counted last
    u64 answers[max_ranks];      // zero where not known
    u64 ranks[max_ranks];        // among the candidates for that answer
    u64 candidates[max_ranks];
};

// How the blocks that share a row pool their counts. The last to finish a pass takes them, and leaves zeros.
struct Meeting {
    u64 arrivals, ones, zeros;
    Knowledge knowledge;
};

struct Selection {
    void* out;  // Bits[rows][count]
    const void* source;
    const u64* ranks;
    Meeting* meetings;  // this and the next two start as zeros, and are not used if a row has one slice
    u64* totals;        // [rows][count][radix]
    u64* kept_sizes;    // for each block: one more than it has set aside, or zero
    void* kept;         // Bits[blocks][capacity]
    u64 length, count, rank_stride;
    u64 slices;  // how many blocks read each row
    u64 capacity;
    u64 pass;
};

// Lives in shared memory. Key is u32 or u64, whichever holds an ordinal. Answers that are still the same share the
// counts of the first of them, their leader.
template <class Order, class Key, int threads, int items>
struct Selector {
    using Bits = typename Order::Bits;
    static constexpr u32 tile_size = threads * items;

    Knowledge knowledge;
    u64 ones, zeros;  // the bits that are set in some candidate, and those that are clear in some
    u32 counts[max_ranks * radix];
    u32 leaders_by_digit[radix];  // spares most elements any comparison with the answers
    u32 leaders[max_ranks];
    u32 kept_size;
    bool few;

    __device__ __forceinline__ void begin(const Selection& job, u64 row) {
        if (threadIdx.x == 0) {
            knowledge.known = ~u64(all_ones<Bits>);
            knowledge.last_shift = 0;
        }
        if (threadIdx.x < job.count) {
            knowledge.answers[threadIdx.x] = 0;
            knowledge.ranks[threadIdx.x] = job.ranks[row * job.rank_stride + threadIdx.x];
            knowledge.candidates[threadIdx.x] = job.length;
        }
    }

    __device__ __forceinline__ void prepare(const Selection& job, bool first_pass) {
        for (u32 bin = threadIdx.x; bin < job.count * radix; bin += threads) counts[bin] = 0;
        if (threadIdx.x < radix) leaders_by_digit[threadIdx.x] = first_pass;
        __syncthreads();
        if (threadIdx.x < 32) {
            const u32 own = threadIdx.x;
            u64 candidates = 0;
            if (own < job.count) {
                u32 leader = 0;
                while (knowledge.answers[leader] != knowledge.answers[own]) ++leader;
                leaders[own] = leader;
                if (leader == own) {
                    atomicOr(&leaders_by_digit[(knowledge.answers[own] >> knowledge.last_shift) % radix], 1u << own);
                    candidates = knowledge.candidates[own];
                }
            }
            candidates = over_warp(candidates, [](u64 a, u64 b) { return a + b; });
            if (own == 0) {
                // The margin is for blocks that have more than their share. One that runs out of room keeps nothing.
                few = candidates + candidates / 4 <= job.capacity * job.slices;
                ones = zeros = kept_size = 0;
            }
        }
        __syncthreads();
    }

    // Counts the tiles that begin at `start` and are `stride` apart, and copies the candidates to `kept`, if any.
    __device__ __forceinline__ void count(const Bits* source, u64 start, u64 stride, u64 end, u32 shift, Bits* kept,
                                          u32 capacity) {
        const Key known = knowledge.known;
        const u32 last_shift = knowledge.last_shift;
        Key some = 0, every = ~Key(0);
        const auto visit = [&](Bits bits) {
            const Key key = Reversible<Order>::ordinal(bits);
            for (u32 rest = leaders_by_digit[u32(key >> last_shift) % radix]; rest; rest &= rest - 1) {
                const u32 leader = __ffs(rest) - 1;
                if ((key & known) != Key(knowledge.answers[leader])) continue;
                atomicAdd(&counts[leader * radix + u32(key >> shift) % radix], 1u);
                some |= key;
                every &= key;
                if (kept) {
                    const u32 place = atomicAdd(&kept_size, 1u);
                    if (place < capacity) kept[place] = bits;
                }
            }
        };
        for (; start + tile_size <= end; start += stride) {
            Bits loaded[items];
#pragma unroll
            for (int item = 0; item < items; ++item) loaded[item] = (source + start + threadIdx.x)[item * threads];
#pragma unroll
            for (int item = 0; item < items; ++item) visit(loaded[item]);
        }
        for (u64 position = start + threadIdx.x; position < end; position += threads) visit(source[position]);

        some = over_warp(some, [](Key a, Key b) { return a | b; });
        every = over_warp(every, [](Key a, Key b) { return a & b; });
        if (threadIdx.x % 32 == 0) {
            atomicOr(&ones, u64(some));
            atomicOr(&zeros, ~u64(every));
        }
        __syncthreads();
    }

    // Adds this block's counts to its row's, and returns whether it was the last to do so.
    __device__ __forceinline__ bool pool(const Selection& job, Meeting& meeting, u64* totals) {
        for (u32 bin = threadIdx.x; bin < job.count * radix; bin += threads) {
            if (counts[bin]) atomicAdd(&totals[bin], u64(counts[bin]));
        }
        if (threadIdx.x == 0) {
            atomicOr(&meeting.ones, ones);
            atomicOr(&meeting.zeros, zeros);
        }
        __threadfence();
        __syncthreads();
        bool last = false;
        if (threadIdx.x == 0) {
            last = atomicAdd(&meeting.arrivals, u64(1)) == job.slices - 1;
            __threadfence();
            if (last) {
                meeting.arrivals = 0;
                ones = atomicExch(&meeting.ones, u64(0));
                zeros = atomicExch(&meeting.zeros, u64(0));
            }
        }
        return __syncthreads_or(last);
    }

    // Finds the digit in which each rank falls. A warp takes an answer, and each of its lanes a run of digits.
    template <class Count>
    __device__ __forceinline__ void narrow(const Selection& job, const volatile Count* totals, u32 shift) {
        constexpr u32 run = radix / 32;
        const u32 lane = threadIdx.x % 32;
        for (u32 own = threadIdx.x / 32; own < job.count; own += threads / 32) {
            const u64 rank = knowledge.ranks[own];
            Count sizes[run];
            u64 size_of_run = 0;
#pragma unroll
            for (u32 digit = 0; digit < run; ++digit) {
                sizes[digit] = totals[leaders[own] * radix + lane * run + digit];
                size_of_run += sizes[digit];
            }
            const u64 through_run = sum_through_lane(size_of_run);
            __syncwarp();
            u64 before = through_run - size_of_run;
#pragma unroll
            for (u32 digit = 0; digit < run; ++digit) {
                if (before <= rank && rank < before + sizes[digit]) {
                    knowledge.answers[own] |= u64(lane * run + digit) << shift | (ones & ~zeros);
                    knowledge.ranks[own] = rank - before;
                    knowledge.candidates[own] = sizes[digit];
                }
                before += sizes[digit];
            }
        }
        if (threadIdx.x == 0) {
            knowledge.known |= u64(radix - 1) << shift | ~(ones & zeros);
            knowledge.last_shift = shift;
        }
        __syncthreads();
    }
};

__device__ __forceinline__ void copy_knowledge(Knowledge& to, const Knowledge& from, u32 count) {
    if (threadIdx.x == 0) {
        to.known = from.known;
        to.last_shift = from.last_shift;
    }
    if (threadIdx.x < count) {
        to.answers[threadIdx.x] = from.answers[threadIdx.x];
        to.ranks[threadIdx.x] = from.ranks[threadIdx.x];
        to.candidates[threadIdx.x] = from.candidates[threadIdx.x];
    }
}

// A block that has a row to itself makes every pass. Otherwise a launch is one pass, and there is one for each byte.
template <class Order, class Key, int threads, int items>
__device__ __forceinline__ void select_ranks(const Selection& job) {
    using Bits = typename Order::Bits;
    __shared__ Selector<Order, Key, threads, items> selector;
    Knowledge& knowledge = selector.knowledge;
    constexpr u64 tile_size = threads * items;
    const u64 row = blockIdx.x / u32(job.slices), slice = blockIdx.x % u32(job.slices);
    const Bits* source = static_cast<const Bits*>(job.source) + row * job.length;
    Bits* kept = static_cast<Bits*>(job.kept) + blockIdx.x * job.capacity;

    bool first_pass = job.pass == 0;
    u64 kept_end = first_pass ? 0 : job.kept_sizes[blockIdx.x];
    if (first_pass) {
        selector.begin(job, row);
    } else {
        copy_knowledge(knowledge, job.meetings[row].knowledge, job.count);
    }
    __syncthreads();
    if (knowledge.known == all_ones<u64>) return;

    do {
        const u32 shift = (63 - __clzll(~knowledge.known)) / 8 * 8;
        selector.prepare(job, first_pass);
        first_pass = false;
        const bool keeps = !kept_end && selector.few;
        const u64 start = kept_end ? 0 : slice * tile_size, stride = (kept_end ? 1 : job.slices) * tile_size;
        const u64 end = kept_end ? kept_end - 1 : job.length;
        selector.count(kept_end ? kept : source, start, stride, end, shift, keeps ? kept : nullptr, job.capacity);
        if (keeps && selector.kept_size <= job.capacity) kept_end = selector.kept_size + 1;

        if (job.slices == 1) {
            selector.narrow(job, selector.counts, shift);
        } else {
            u64* totals = job.totals + row * job.count * radix;
            if (threadIdx.x == 0) job.kept_sizes[blockIdx.x] = kept_end;
            if (!selector.pool(job, job.meetings[row], totals)) return;
            selector.narrow(job, totals, shift);
            for (u32 bin = threadIdx.x; bin < job.count * radix; bin += threads) totals[bin] = 0;
            copy_knowledge(job.meetings[row].knowledge, knowledge, job.count);
            if (knowledge.known != all_ones<u64>) return;
        }
    } while (knowledge.known != all_ones<u64>);

    if (threadIdx.x < job.count) {
        const Bits answer = Reversible<Order>::bits(Bits(knowledge.answers[threadIdx.x]));
        static_cast<Bits*>(job.out)[row * job.count + threadIdx.x] = answer;
    }
}

}  // namespace sorting
