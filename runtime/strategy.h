/* Which way panels and tracks run, from its sizes and the cache's. No choice that depends on the threads changes a
 * result. */
#ifndef ENCC_RUNTIME_STRATEGY_H
#define ENCC_RUNTIME_STRATEGY_H

#include "runtime/panel.h"
#include "runtime/processor.h"
#include "runtime/tracks.h"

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
    SWEEP_WEIGHT_BYTES = 96 << 10, /* for each cached row: less is read too fast for the sweep to repay its calls */
    SWEEP_CACHED_ROWS = 2,         /* more rows than this hide the reading of weights that are in the cache */
    SWEEP_MAX_THREADS = 3,         /* its threads follow each other, so more would only wait */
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
    if (rows <= SWEEP_CACHED_ROWS)
        return weight_bytes >= rows * SWEEP_WEIGHT_BYTES;
    return rows <= SWEEP_MAX_ROWS && !fits_cache(weight_bytes);
}

/* Whether that many threads should sweep, or each work on its own columns, which then stay in its cache. */
static inline bool threads_should_sweep(int threads, int64_t weight_bytes) {
    return threads == 1 || (threads <= SWEEP_MAX_THREADS && comes_from_afar(weight_bytes, threads));
}

enum {
    TURN_WORK = 2 * WORK_WORTH_SHARING, /* repays passing a track from one thread to another */
    TURNS_PER_TRACK = 16,               /* a pipeline takes a turn to fill, and one to drain */
    FEWEST_TURN_POSITIONS = 12,         /* a turn reads all the track's weights afresh */
    LARGEST_COPIED_FRAME = 8 << 10,     /* the stack has room for that beside a panel's tile */
};

/* An even number. */
static inline int64_t positions_per_turn(int64_t length, int64_t work) {
    int64_t turns = work / TURN_WORK < TURNS_PER_TRACK ? work / TURN_WORK : TURNS_PER_TRACK;
    int64_t portion = turns > 1 ? length / turns : length;
    return (portion / FEWEST_TURN_POSITIONS + 1) * FEWEST_TURN_POSITIONS;
}

/* How many of these tracks, from the first, run side by side. One for each thread keeps the fewest weights in use, and
 * the last round takes in those that would be too few for another. */
static inline int64_t tracks_together(const Frame *frame, const Track *tracks, int64_t count, int threads) {
    if (threads == 1 || frame->bytes > LARGEST_COPIED_FRAME || tracks->work < TURN_WORK)
        return 1;
    return count < 2 * (int64_t)threads ? count : threads;
}

#endif
