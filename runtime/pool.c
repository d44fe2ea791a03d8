/* The library's own pool. Workers and the caller take jobs from one counter, so a worker that is slow to wake delays
 * nobody. After a run, workers spin for a moment in case another follows, and then sleep. */
#include "runtime/processor.h"
#include "runtime/system.h"

enum { AWAKE_NANOSECONDS = 500000, SPINS_BETWEEN_YIELDS = 256, MAX_PROCESSORS = 4096 };

typedef struct Pool {
    encc_pool interface;
    void (*job)(void *argument, int32_t i);
    void *argument;
    int32_t waiting, unfinished; /* jobs */
    int32_t round;               /* raised to wake the workers */
    int32_t sleepers, workers;
    int process;
    bool closing;
    Thread threads[];
} Pool;

static void take_jobs(Pool *pool) {
    int32_t waiting = __atomic_load_n(&pool->waiting, __ATOMIC_RELAXED);
    while (waiting > 0) {
        if (!__atomic_compare_exchange_n(&pool->waiting, &waiting, waiting - 1, true, __ATOMIC_ACQUIRE,
                                         __ATOMIC_RELAXED))
            continue;
        pool->job(pool->argument, pool->interface.threads - waiting);
        __atomic_fetch_sub(&pool->unfinished, 1, __ATOMIC_RELEASE);
        waiting = __atomic_load_n(&pool->waiting, __ATOMIC_RELAXED);
    }
}

static void await_round(Pool *pool, int32_t seen) {
    for (int64_t start = encc_nanoseconds(); encc_nanoseconds() - start < AWAKE_NANOSECONDS; sched_yield())
        for (int i = 0; i < SPINS_BETWEEN_YIELDS; i++, spin_hint())
            if (__atomic_load_n(&pool->round, __ATOMIC_RELAXED) != seen)
                return;
    __atomic_fetch_add(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&pool->round, __ATOMIC_SEQ_CST) == seen)
        syscall(SYSTEM_FUTEX, &pool->round, (long)FUTEX_SLEEP, (long)seen, NULL);
    __atomic_fetch_sub(&pool->sleepers, 1, __ATOMIC_RELAXED);
}

static void *work(void *argument) {
    Pool *pool = argument;
    for (int32_t seen = 0;;) {
        await_round(pool, seen);
        seen = __atomic_load_n(&pool->round, __ATOMIC_ACQUIRE);
        if (__atomic_load_n(&pool->closing, __ATOMIC_RELAXED))
            return NULL;
        take_jobs(pool);
    }
}

static void start_round(Pool *pool) {
    __atomic_fetch_add(&pool->round, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&pool->sleepers, __ATOMIC_SEQ_CST))
        syscall(SYSTEM_FUTEX, &pool->round, (long)FUTEX_WAKE_UP, (long)INT32_MAX);
}

static void each(encc_pool *interface, void (*job)(void *argument, int32_t i), void *argument) {
    Pool *pool = (Pool *)interface;
    pool->job = job;
    pool->argument = argument;
    __atomic_store_n(&pool->unfinished, interface->threads, __ATOMIC_RELAXED);
    __atomic_store_n(&pool->waiting, interface->threads, __ATOMIC_RELEASE);
    start_round(pool);
    take_jobs(pool);
    for (unsigned spins = 1; __atomic_load_n(&pool->unfinished, __ATOMIC_ACQUIRE); spins++, spin_hint())
        if (spins % SPINS_BETWEEN_YIELDS == 0)
            sched_yield();
}

static int32_t usable_processors(void) {
    uint64_t mask[MAX_PROCESSORS / 64] = {0};
    int32_t count = 0;
    if (sched_getaffinity(0, sizeof mask, mask) == 0)
        for (int i = 0; i < MAX_PROCESSORS / 64; i++)
            count += __builtin_popcountll(mask[i]);
    return count ? count : 1;
}

encc_status encc_pool_create(int32_t threads, encc_pool **result) {
    if (!result)
        return ENCC_ERROR_POINTER;
    *result = NULL;
    if (threads < 0)
        return ENCC_ERROR_VALUE;
    /* More threads than processors would only take turns, and stall each other. */
    int32_t processors = usable_processors();
    int32_t running = threads && threads < processors ? threads : processors;
    Pool *pool = calloc(1, sizeof(Pool) + (size_t)running * sizeof(Thread));
    if (!pool)
        return ENCC_ERROR_RESOURCE;
    pool->interface = (encc_pool){.threads = threads ? threads : processors, .each = each};
    pool->process = getpid();
    for (; pool->workers < running - 1; pool->workers++) {
        if (pthread_create(&pool->threads[pool->workers], NULL, work, pool) != 0) {
            encc_pool_destroy(&pool->interface);
            return ENCC_ERROR_RESOURCE;
        }
    }
    *result = &pool->interface;
    return ENCC_OK;
}

void encc_pool_destroy(encc_pool *interface) {
    Pool *pool = (Pool *)interface;
    if (!pool)
        return;
    if (pool->process == getpid()) { /* a forked child has no workers to join */
        __atomic_store_n(&pool->closing, true, __ATOMIC_RELAXED);
        start_round(pool);
        for (int i = 0; i < pool->workers; i++)
            pthread_join(pool->threads[i], NULL);
    }
    free(pool);
}
