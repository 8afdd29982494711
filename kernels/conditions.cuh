// Gives the condition of a graph's if, while or switch node the value of a word in memory.
#pragma once

// The driver supplies this when it loads the code. Declaring it here saves including the device runtime's header.
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned int value);

namespace conditions {

struct Job {
    unsigned long long handle;
    const unsigned int* value;
};

__device__ inline void set(const Job& job) { cudaGraphSetConditional(job.handle, *job.value); }

}  // namespace conditions
