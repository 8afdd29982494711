// Moving and changing bytes at any alignment.
#pragma once
#include "compress/items.cuh"

namespace compress {

// Given: source, target, length.
BC_INLINE void copy(Items items) {
    const u8* __restrict__ source = items.address(0);
    u8* __restrict__ target = items.address<u8>(1);
    const int length = int(items.in(2)), thread = threadIdx.x;
    const int head = min(length, -misalignment(target) & 3), words = (length - head) / 4, tail = head + 4 * words;
    if (thread < head) target[thread] = source[thread];
    if (tail + thread < length) target[tail + thread] = source[tail + thread];
#pragma unroll 4
    for (int i = thread; i < words; i += blockDim.x) {
        reinterpret_cast<u32*>(target + head)[i] = unaligned_word(source + head, i);
    }
}

// Given: a byte's address, the bits to keep, the bits to set.
BC_INLINE void patch(Items items) {
    u8& byte = *items.address<u8>(0);
    byte = u8((byte & items.in(1)) | items.in(2));
}

}  // namespace compress
