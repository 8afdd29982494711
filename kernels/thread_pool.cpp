// A persistent pool of threads that share the chunks of one loop at a time.
// It has no destructors and its workers are detached, so a process may exit at any moment.

#include <pthread.h>
#include <signal.h>
#include <time.h>

namespace {

using Function = void (*)(const void* arguments, long long begin, long long end);

constexpr long long chunks_per_thread = 8;
constexpr long long spin_nanoseconds = 50000;  // about the cost of going to sleep and being woken
constexpr size_t stack_bytes = 8 << 20;        // glibc's default; other systems give threads far less

// Pool::state holds the number of the current job, whether workers may still join it, and how many are in it.
// The caller waits only for those that joined, so a worker that is slow to wake delays nobody.
constexpr unsigned long long joined_mask = 0xffff;
constexpr unsigned long long open_bit = 1 << 16;
constexpr int job_shift = 17;

struct Job {
    Function function;
    const void* arguments;
    long long items, grain, chunks;
};

struct Pool {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t job_posted = PTHREAD_COND_INITIALIZER;
    pthread_cond_t job_finished = PTHREAD_COND_INITIALIZER;
    bool busy = false;
    int workers = 0;
    Job job = {};
    alignas(64) unsigned long long state = 0;
    alignas(64) long long next_chunk = 0;
} pool;

unsigned long long read_state() { return __atomic_load_n(&pool.state, __ATOMIC_ACQUIRE); }

long long now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

template <class Condition>
void wait_until(pthread_cond_t& signal, Condition holds) {
    for (const long long deadline = now() + spin_nanoseconds; now() < deadline; relax()) {
        if (holds()) return;
    }
    pthread_mutex_lock(&pool.mutex);
    while (!holds()) pthread_cond_wait(&signal, &pool.mutex);
    pthread_mutex_unlock(&pool.mutex);
}

void wake(pthread_cond_t& signal, long long sleepers) {
    // Whoever has tested the old state holds the mutex until it is asleep, where the signal will reach it.
    pthread_mutex_lock(&pool.mutex);
    pthread_mutex_unlock(&pool.mutex);
    if (sleepers < 0) pthread_cond_broadcast(&signal);
    for (long long i = 0; i < sleepers; ++i) pthread_cond_signal(&signal);
}

long long chunk_start(const Job& job, long long chunk) {
    if (chunk == job.chunks) return job.items;
    const long long grains = job.items / job.grain;
    const long long longer_chunks = grains % job.chunks;
    return (chunk * (grains / job.chunks) + (chunk < longer_chunks ? chunk : longer_chunks)) * job.grain;
}

void run_chunks() {
    const Job job = pool.job;
    for (long long chunk; (chunk = __atomic_fetch_add(&pool.next_chunk, 1, __ATOMIC_RELAXED)) < job.chunks;) {
        job.function(job.arguments, chunk_start(job, chunk), chunk_start(job, chunk + 1));
    }
}

bool try_to_join(unsigned long long& state) {
    while (state & open_bit) {
        if (__atomic_compare_exchange_n(&pool.state, &state, state + 1, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
            return true;
        }
    }
    return false;
}

void* work(void*) {
    for (unsigned long long state = 0;;) {
        const unsigned long long last_job = state >> job_shift;
        wait_until(pool.job_posted, [&] { return (state = read_state()) >> job_shift != last_job; });
        if (!try_to_join(state)) continue;
        run_chunks();
        const unsigned long long after = __atomic_sub_fetch(&pool.state, 1, __ATOMIC_ACQ_REL);
        if ((after & (open_bit | joined_mask)) == 0) wake(pool.job_finished, 1);
    }
}

// If the system refuses a thread, the loop runs on those that there are.
void start_workers(long long wanted) {
#ifndef _WIN32
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);  // workers inherit this, and leave signals to the interpreter
#endif
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_t thread;
    while (pool.workers < wanted && pthread_create(&thread, &attributes, work, nullptr) == 0) ++pool.workers;
    pthread_attr_destroy(&attributes);
#ifndef _WIN32
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
#endif
}

#ifndef _WIN32
// The child of a fork has none of the workers, and starts its own when it needs them.
__attribute__((constructor)) void prepare_for_forks() {
    pthread_atfork(nullptr, nullptr, [] { pool = Pool(); });
}
#endif

}  // namespace

extern "C" void parallel_for(Function function, const void* arguments, long long items, long long grain, int threads) {
    if (grain < 1) grain = 1;
    const long long most_chunks = threads * chunks_per_thread;
    const long long chunks = items / grain < most_chunks ? items / grain : most_chunks;
    // A second caller finds the cores taken, and does its own work.
    if (chunks < 2 || threads < 2 || __atomic_test_and_set(&pool.busy, __ATOMIC_ACQUIRE)) {
        return function(arguments, 0, items);
    }
    const long long wanted = (chunks < threads ? chunks : threads) - 1;
    if (pool.workers < wanted) start_workers(wanted);

    pool.job = {function, arguments, items, grain, chunks};
    pool.next_chunk = 0;
    const unsigned long long job_number = (read_state() >> job_shift) + 1;
    __atomic_store_n(&pool.state, job_number << job_shift | open_bit, __ATOMIC_RELEASE);
    wake(pool.job_posted, wanted < pool.workers ? wanted : -1);

    run_chunks();
    __atomic_fetch_and(&pool.state, ~open_bit, __ATOMIC_ACQ_REL);
    wait_until(pool.job_finished, [] { return (read_state() & joined_mask) == 0; });
    __atomic_clear(&pool.busy, __ATOMIC_RELEASE);
}
