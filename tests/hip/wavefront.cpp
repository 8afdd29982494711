// Runs the warp functions of cuda_on_hip.h on the CPU, over a model of AMD's instructions as its manuals define them.
// A call is made twice for each lane: to learn what every lane offers, and then to get each one's result.
namespace model {

int lanes, lane, step;
unsigned offered[8][64];

unsigned read(int source, unsigned value) {
    offered[step][lane] = value;
    return offered[step++][source % lanes];
}

unsigned long long ballot(bool vote) {
    read(0, vote);
    unsigned long long votes = 0;
    for (int each = 0; each < lanes; ++each) votes |= (unsigned long long)(offered[step - 1][each] & 1) << each;
    return votes;
}

unsigned count_below(unsigned mask, int half, unsigned base) {
    return base + __builtin_popcount(mask & unsigned(((1ull << lane) - 1) >> 32 * half));
}

unsigned permute(unsigned high, unsigned low, unsigned selectors) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 32; i += 8) {
        const unsigned selector = selectors >> i & 255;
        result |= (selector < 8 ? unsigned(bytes >> 8 * selector & 255) : 255) << i;
    }
    return result;
}

}  // namespace model

#define __builtin_amdgcn_ds_bpermute(address, value) model::read((address) / 4, value)
#define __builtin_amdgcn_ballot_w64 model::ballot
#define __builtin_amdgcn_mbcnt_lo(mask, base) model::count_below(mask, 0, base)
#define __builtin_amdgcn_mbcnt_hi(mask, base) model::count_below(mask, 1, base)
#define __builtin_amdgcn_perm model::permute

// The rest are not modelled, and are not called.
#define __builtin_amdgcn_fence(...)
#define __builtin_amdgcn_s_barrier()
#define __builtin_amdgcn_wave_barrier()
#define __builtin_amdgcn_s_sleep(...)
#define __builtin_amdgcn_atomic_inc32(...) 0
#define __builtin_amdgcn_ldexp(...) 0
#define __builtin_amdgcn_ldexpf(...) 0
#define __hip_atomic_store(...)
#define __hip_atomic_compare_exchange_strong(...)
#define __hip_atomic_fetch_add(...) 0
#define __HIP_MEMORY_SCOPE_AGENT 0

#include "cuda_on_hip.h"

static long long apply(int function, long long value, int operand, int width) {
    switch (function) {
        case 0: return __shfl_sync(~0u, value, operand, width);
        case 1: return __shfl_up_sync(~0u, value, operand, width);
        case 2: return __shfl_down_sync(~0u, value, operand, width);
        case 3: return __shfl_xor_sync(~0u, value, operand, width);
        case 4: return __ballot_sync(operand, value);
        case 5: return __any_sync(operand, value);
        case 6: return __all_sync(operand, value);
        default: return __byte_perm(value, value >> 32, operand);
    }
}

extern "C" __attribute__((visibility("default")))
void call(long long* out, const long long* values, int lanes, int function, int operand, int width) {
    model::lanes = lanes;
    for (int pass = 0; pass < 2; ++pass) {
        for (model::lane = 0; model::lane < lanes; ++model::lane) {
            model::step = 0;
            out[model::lane] = apply(function, values[model::lane], operand, width);
        }
    }
}
