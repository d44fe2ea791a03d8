/* Which way a panel runs, from its sizes and the cache's. No choice that depends on the threads changes a result. */
#ifndef ENCC_RUNTIME_STRATEGY_H
#define ENCC_RUNTIME_STRATEGY_H

#include "runtime/panel.h"
#include "runtime/processor.h"

/* Work is counted in about the time of one multiply-add of a large matrix product. */
enum {
    WORK_PER_WEIGHT_BYTE = 2, /* for reading it from beyond the first cache */
    WORK_PER_NEST_OPERATION = 4,
    WORK_WORTH_SHARING = 1 << 19, /* a few microseconds: several times the cost of posting tasks */
    /* A recurrent step also passes its state between the threads, and finds its weights in the cache. */
    STEP_WORK_WORTH_SHARING = 5 * WORK_WORTH_SHARING,
};

/* Of a whole run: what repays entering the pool, and what outlasts a rest from contention. */
static const uint64_t WORK_WORTH_A_POOL = (uint64_t)4 * WORK_WORTH_SHARING, LONG_RUN_WORK = (uint64_t)1 << 33;

enum {
    SWEEP_WEIGHT_BYTES = 192 << 10, /* smaller weights are read too fast for the sweep to repay its extra calls */
    SWEEP_CACHED_ROWS = 2,          /* more rows than this hide the reading of weights that are in the cache */
    SWEEP_MAX_THREADS = 3,          /* its threads follow each other, so more would only wait */
};

static inline bool fits_cache(int64_t bytes) { return bytes <= encc_cache_bytes() * 3 / 4; }

/* Whether most of each thread's share of some weights has to come from the shared cache or from memory. */
static inline bool comes_from_afar(int64_t weight_bytes, int threads) {
    return weight_bytes > threads * encc_cache_bytes() * 5 / 4;
}

static inline bool is_worth_sharing(const Panel *panel, int64_t work, int64_t weight_bytes) {
    return work >= WORK_WORTH_SHARING &&
           (!panel->recurs || work >= STEP_WORK_WORTH_SHARING || !fits_cache(weight_bytes));
}

/* Whether a recurrence sums in the sweep's order. */
static inline bool is_worth_sweeping(int64_t rows, int64_t weight_bytes) {
    return rows <= SWEEP_CACHED_ROWS || (rows <= SWEEP_MAX_ROWS && !fits_cache(weight_bytes));
}

/* Whether that many threads should sweep, or each work on its own columns, which then stay in its cache. */
static inline bool threads_should_sweep(int threads, int64_t weight_bytes) {
    return threads == 1 || (threads <= SWEEP_MAX_THREADS && comes_from_afar(weight_bytes, threads));
}

#endif
