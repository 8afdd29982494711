// Shuffles of any type, from CUDA's shuffles of a word.
#pragma once
#include "../scalar_types.h"

namespace bc::lang {

#define BC_SHUFFLE(name, instruction)                                                              \
    template <class T> BC_INLINE T name(u32 mask, T value, i32 operand) {                          \
        constexpr int count = (sizeof(T) + 3) / 4;                                                 \
        union { u32 words[count]; T whole; } both = {};                                            \
        both.whole = value;                                                                        \
        for (int i = 0; i < count; ++i) both.words[i] = instruction(mask, both.words[i], operand); \
        return both.whole;                                                                         \
    }
BC_SHUFFLE(shuffle, __shfl_sync)
BC_SHUFFLE(shuffle_up, __shfl_up_sync)
BC_SHUFFLE(shuffle_down, __shfl_down_sync)
BC_SHUFFLE(shuffle_xor, __shfl_xor_sync)
#undef BC_SHUFFLE

}  // namespace bc::lang
