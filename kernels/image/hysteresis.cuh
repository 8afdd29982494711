// Canny's last step: a weak edge stays if a path of weak ones leads from it to a strong one.
//
// The weak pixels of an image are joined in a forest, where each has a parent with a lower number. Pixel p is node
// p + 1, and node 0 stands for all that are strong. Three launches do it, however long the paths are.
#pragma once
#include "scalar_types.h"

namespace hysteresis {

using namespace bc;

constexpr int threads = 256, per_thread = 16;  // pixels
constexpr u8 weak = 1, strong = 2;

struct Job {
    u8* edges;
    const u8* classes;  // (images, height, width), aligned to 16 bytes like `edges`
    u32* parents;       // for each pixel, but written only for the weak ones
    i64 height, width, total;
};

struct alignas(16) Bytes {
    u64 halves[2];
};

// Other threads change the parents meanwhile. Whatever is read is still an ancestor.
BC_INLINE u32 root(volatile u32* parents, u32 node) {
    while (node) {
        const u32 parent = parents[node - 1];
        if (parent == node || !parent) return parent;
        const u32 above = parents[parent - 1];
        if (above != parent) parents[node - 1] = above;
        node = above;
    }
    return 0;
}

BC_INLINE void unite(u32* parents, u32 a, u32 b) {
    for (;;) {
        a = root(parents, a), b = root(parents, b);
        if (a == b) return;
        const u32 low = min(a, b), high = max(a, b);
        const u32 found = atomicCAS(parents + (high - 1), high, low);
        if (found == high) return;
        a = found, b = low;
    }
}

// Step 0 plants the forest, 1 joins its trees, and 2 writes the edges.
template <int step> BC_INLINE void follow(const Job& job) {
    const i64 first = (i64(blockIdx.x) * threads + threadIdx.x) * per_thread;
    if (first >= job.total) return;
    const int count = min(i64(per_thread), job.total - first);
    Bytes own = {};
    u64(&halves)[2] = own.halves;
    if (count == per_thread) {
        own = *reinterpret_cast<const Bytes*>(job.classes + first);
    } else {
#pragma unroll
        for (int i = 0; i < per_thread; ++i) halves[i / 8] |= u64(i < count ? job.classes[first + i] : 0) << i % 8 * 8;
    }

    // A bit for each weak pixel, which the product gathers from the bytes.
    constexpr u64 ones = 0x0101010101010101, gathering = 0x0102040810204080;
    u32 pending = (halves[0] & ones) * gathering >> 56 | (halves[1] & ones) * gathering >> 56 << 8;
    u64 kept[] = {halves[0] >> 1 & ones, halves[1] >> 1 & ones};
    const u32 width = job.width, height = job.height, area = width * height;
    const u32 start = pending ? first % area : 0;
    for (; pending; pending &= pending - 1) {
        const int i = __ffs(pending) - 1;
        const u32 pixel = (start + i) % area, row = pixel / width, column = pixel % width;
        const u8* here = job.classes + first + i;
        u32* parents = job.parents + (first + i - pixel);
        const auto beside = [&](int down, int across) {
            return row + down < height && column + across < width ? here[i64(down) * width + across] : u8(0);
        };
        if constexpr (step < 2) {
            // One earlier neighbour is the parent. Only that above and to the right may not touch it.
            const bool up = beside(-1, 0) == weak, left = beside(0, -1) == weak;
            const bool up_left = beside(-1, -1) == weak, up_right = beside(-1, 1) == weak;
            const u32 node = pixel + 1, above = node - width;
            const u32 parent = up ? above : left ? node - 1 : up_left ? above - 1 : up_right ? above + 1 : node;
            if constexpr (step == 0) {
                parents[pixel] = parent;
            } else {
                u8 near = 0;
#pragma unroll
                for (int k = 0; k < 9; ++k) near |= beside(k / 3 - 1, k % 3 - 1);
                if (near & strong) unite(parents, node, 0);
                if (up_right && !up && (left || up_left)) unite(parents, node, above + 1);
            }
        } else if (!root(parents, pixel + 1)) {
            kept[0] |= u64(i < 8) << i % 8 * 8;
            kept[1] |= u64(i >= 8) << i % 8 * 8;
        }
    }

    if constexpr (step == 2) {
        if (count == per_thread) {
            *reinterpret_cast<Bytes*>(job.edges + first) = {{kept[0] * 255, kept[1] * 255}};
        } else {
            for (int i = 0; i < count; ++i) job.edges[first + i] = u8((i < 8 ? kept[0] : kept[1]) >> i % 8 * 8) * 255;
        }
    }
}

}  // namespace hysteresis
