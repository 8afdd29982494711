// What a Python kernel on the CPU needs of the operating system: a clock, stacks, and word of Ctrl-C.
#pragma once
#include <signal.h>

#ifdef _WIN32
// <windows.h> would take longer to compile than the kernel, and its macros would take names that kernels use.
extern "C" {
unsigned long long GetTickCount64();
void* VirtualAlloc(void* address, unsigned long long bytes, unsigned long action, unsigned long protection);
int VirtualFree(void* address, unsigned long long bytes, unsigned long action);
int SetConsoleCtrlHandler(int (*handler)(unsigned long event), int add);
}
#else
#include <sys/mman.h>
#include <time.h>
#endif

namespace bc::lang {

static volatile sig_atomic_t stopping;

#ifdef _WIN32

static inline long long nanoseconds() { return GetTickCount64() * 1000000; }

// Returns null if there is no memory.
static inline void* allocate_stacks(unsigned long long bytes) {
    constexpr unsigned long commit_and_reserve = 0x3000, read_and_write = 4;
    return VirtualAlloc(nullptr, bytes, commit_and_reserve, read_and_write);
}

static inline void free_stacks(void* stacks, unsigned long long) {
    constexpr unsigned long release = 0x8000;
    VirtualFree(stacks, 0, release);
}

// Python only notes Ctrl-C, and acts on it after the kernel. Returning 0 passes the event on to Python's handler.
static int on_interrupt(unsigned long event) {
    constexpr unsigned long ctrl_c = 0;
    if (event == ctrl_c) stopping = 1;
    return 0;
}

static bool start_listening() { return SetConsoleCtrlHandler(on_interrupt, 1); }
static void stop_listening() { SetConsoleCtrlHandler(on_interrupt, 0); }

#else

static inline long long nanoseconds() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Returns null if there is no memory.
static inline void* allocate_stacks(unsigned long long bytes) {
    void* stacks = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    return stacks == MAP_FAILED ? nullptr : stacks;
}

static inline void free_stacks(void* stacks, unsigned long long bytes) { munmap(stacks, bytes); }

// Python only notes a signal, and acts on it after the kernel. So the kernel must be told too.
static struct sigaction pythons_action;

static void on_interrupt(int number) {
    stopping = 1;
    pythons_action.sa_handler(number);
}

static bool start_listening() {
    if (sigaction(SIGINT, nullptr, &pythons_action) != 0 || pythons_action.sa_flags & SA_SIGINFO) return false;
    if (pythons_action.sa_handler == SIG_DFL || pythons_action.sa_handler == SIG_IGN) return false;
    struct sigaction ours = pythons_action;
    ours.sa_handler = on_interrupt;
    return sigaction(SIGINT, &ours, nullptr) == 0;
}

static void stop_listening() { sigaction(SIGINT, &pythons_action, nullptr); }

#endif

}  // namespace bc::lang
