// Switching between stacks on one thread of the CPU, for cuda_on_cpu.h.
//
// bc_switch_context(from, to) saves the caller in `from`, and goes on with `to`. make_context gives a context that
// will call `start`, which must never return, on a stack whose end is aligned to 16 bytes.
#pragma once

// ucontext makes a system call at each switch, Windows lacks it, and macOS has deprecated it.
#if !defined(BC_USE_UCONTEXT) && (defined(__x86_64__) || (defined(__aarch64__) && !defined(_WIN32)))

#if defined(__ELF__)
#define BC_SWITCH(code) \
    ".pushsection .text\n.p2align 4\n.globl bc_switch_context\n.hidden bc_switch_context\n" \
    ".type bc_switch_context, %function\nbc_switch_context:\n" code ".popsection\n"
#elif defined(__APPLE__)
#define BC_SWITCH(code) ".text\n.p2align 4\n.private_extern _bc_switch_context\n_bc_switch_context:\n" code
#else
#define BC_SWITCH(code) ".text\n.p2align 4\n.globl bc_switch_context\nbc_switch_context:\n" code
#endif

namespace cuda_on_cpu {

using Context = void*;  // the stack pointer; the registers that a call preserves are on the stack

#ifdef __x86_64__

// With Linux's convention on Windows too, the compiler saves the other registers that Windows' preserves.
#ifdef _WIN32
extern "C" __attribute__((sysv_abi)) void bc_switch_context(Context* from, Context* to);
#else
extern "C" __attribute__((visibility("hidden"))) void bc_switch_context(Context* from, Context* to);
#endif
asm(BC_SWITCH(R"(
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)"));

static inline void make_context(Context& context, char* stack, unsigned long long bytes, void (*start)()) {
    void** top = reinterpret_cast<void**>(stack + bytes) - 4;  // on Windows, a function may write to these four words
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(start);
    context = top - 8;
}

#else

extern "C" __attribute__((visibility("hidden"))) void bc_switch_context(Context* from, Context* to);
asm(BC_SWITCH(R"(
    stp x29, x30, [sp, #-160]!
    stp x19, x20, [sp, #16]
    stp x21, x22, [sp, #32]
    stp x23, x24, [sp, #48]
    stp x25, x26, [sp, #64]
    stp x27, x28, [sp, #80]
    stp d8, d9, [sp, #96]
    stp d10, d11, [sp, #112]
    stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x9, sp
    str x9, [x0]
    ldr x9, [x1]
    mov sp, x9
    ldp x19, x20, [sp, #16]
    ldp x21, x22, [sp, #32]
    ldp x23, x24, [sp, #48]
    ldp x25, x26, [sp, #64]
    ldp x27, x28, [sp, #80]
    ldp d8, d9, [sp, #96]
    ldp d10, d11, [sp, #112]
    ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    ldp x29, x30, [sp], #160
    ret
)"));

static inline void make_context(Context& context, char* stack, unsigned long long bytes, void (*start)()) {
    void** saved = reinterpret_cast<void**>(stack + bytes - 160);
    saved[0] = nullptr;                         // the frame pointer
    saved[1] = reinterpret_cast<void*>(start);  // where `ret` goes
    context = saved;
}

#endif

}  // namespace cuda_on_cpu

#undef BC_SWITCH

#else

#include <ucontext.h>

namespace cuda_on_cpu {

using Context = ucontext_t;

static inline void bc_switch_context(Context* from, Context* to) { swapcontext(from, to); }

static inline void make_context(Context& context, char* stack, unsigned long long bytes, void (*start)()) {
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = bytes;
    makecontext(&context, start, 0);
}

}  // namespace cuda_on_cpu

#endif
