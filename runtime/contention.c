#include "runtime/contention.h"

#include "runtime/processor.h"

enum {
    STALL_NANOSECONDS = 700000, /* the system's time slices are longer */
    LONGEST_COUNTED = 5000000,  /* a process that was stopped for a second is not to rest for a minute */
    AT_ONCE = 8,                /* times the stall */
    GROWTH = 4,
    LONGEST_REST = 64, /* times the stall, which bounds what stalls can cost */
};

static int64_t alone_until, rest_factor;

int64_t encc_alone_until(void) { return __atomic_load_n(&alone_until, __ATOMIC_RELAXED); }

void encc_note_wait(int64_t since, int64_t expected) {
    int64_t now = encc_nanoseconds(), lost = now - since - expected, rested = encc_alone_until();
    if (lost < STALL_NANOSECONDS || since < rested)
        return;
    lost = lost < LONGEST_COUNTED ? lost : LONGEST_COUNTED;
    int64_t factor = __atomic_load_n(&rest_factor, __ATOMIC_RELAXED);
    if (since - rested < AT_ONCE * lost)
        factor = factor * GROWTH < LONGEST_REST ? factor * GROWTH : LONGEST_REST;
    else
        factor /= GROWTH;
    factor = factor ? factor : 1;
    __atomic_store_n(&rest_factor, factor, __ATOMIC_RELAXED);
    __atomic_store_n(&alone_until, now + factor * lost, __ATOMIC_RELAXED);
}
