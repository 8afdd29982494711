// What generated code tells the CPU's compiler about a loop: that no round reads what another writes, and with
// BC_COMPACT also that it is not to be written out.
#pragma once

#if defined(__clang__)
#define BC_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define BC_COMPACT BC_INDEPENDENT
#else
#define BC_INDEPENDENT _Pragma("GCC ivdep")
#define BC_COMPACT BC_INDEPENDENT _Pragma("GCC unroll 1")
#endif
