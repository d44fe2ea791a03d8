/* Each member has a share: a range of tasks in one atomic word. It takes from one end, and others from the other.
 * A member reads which function to call only after it has taken a task, when the leader cannot have moved on. */
#include "runtime/team.h"

#include "runtime/processor.h"
#include "runtime/system.h"

enum {
    MAX_MEMBERS = 64,
    CACHE_LINE = 64,
    SPINS_BEFORE_YIELDING = 2000,
    STALL_NANOSECONDS = 1000000, /* longer than any task: its thread has lost its processor */
    STALLS_FORGIVEN = 2,
};

enum { END_SHIFT = 32 };
static const uint64_t BACKWARDS = (uint64_t)1 << 63;

typedef struct Share {
    _Alignas(CACHE_LINE) uint64_t range; /* the first task in the low half, the end in the high half, and BACKWARDS */
} Share;

struct Team {
    void (*lead)(Team *team, void *context);
    void *lead_context;
    int64_t started, stalls, stalled_nanoseconds;
    int arrived, capacity;
    bool dismissed;
    _Alignas(CACHE_LINE) Task *task;
    void *context;
    int sharers;
    _Alignas(CACHE_LINE) int64_t posted;
    _Alignas(CACHE_LINE) int64_t finished;
    Share shares[MAX_MEMBERS];
};

static uint32_t end_of(uint64_t range) { return (uint32_t)((range & ~BACKWARDS) >> END_SHIFT); }

static bool is_empty(uint64_t range) { return (uint32_t)range == end_of(range); }

static bool take(Share *share, bool is_own, int64_t *index) {
    uint64_t range = __atomic_load_n(&share->range, __ATOMIC_RELAXED);
    while (!is_empty(range)) {
        bool from_end = is_own == (range >= BACKWARDS);
        uint64_t rest = from_end ? range - ((uint64_t)1 << END_SHIFT) : range + 1;
        if (__atomic_compare_exchange_n(&share->range, &range, rest, true, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            *index = from_end ? end_of(rest) : (uint32_t)range;
            return true;
        }
    }
    return false;
}

static void take_tasks(Team *team, int member) {
    int sharers = __atomic_load_n(&team->sharers, __ATOMIC_RELAXED);
    for (int i = 0; i < sharers; i++) {
        int64_t done = 0;
        for (int64_t index = 0; take(&team->shares[(member + i) % sharers], i == 0, &index); done++)
            team->task(team->context, index);
        if (done)
            __atomic_fetch_add(&team->finished, done, __ATOMIC_RELEASE);
    }
}

static void help(Team *team, int member) {
    for (int idle = 0; !__atomic_load_n(&team->dismissed, __ATOMIC_RELAXED);) {
        if (!is_empty(__atomic_load_n(&team->shares[member].range, __ATOMIC_ACQUIRE))) {
            take_tasks(team, member);
            idle = 0;
        } else if (idle < SPINS_BEFORE_YIELDING) {
            spin_hint();
            idle++;
        } else {
            sched_yield();
        }
    }
}

static void join(void *argument, int32_t job) {
    (void)job;
    Team *team = argument;
    int member = __atomic_fetch_add(&team->arrived, 1, __ATOMIC_RELAXED);
    uint64_t mode = encc_enter_float_mode();
    if (member == 0) {
        team->lead(team, team->lead_context);
        __atomic_store_n(&team->dismissed, true, __ATOMIC_RELAXED);
    } else if (member < team->capacity) {
        help(team, member);
    }
    encc_restore_float_mode(mode);
}

void encc_team_run(encc_pool *pool, void (*lead)(Team *team, void *context), void *context) {
    Team team;
    int capacity = pool->threads < MAX_MEMBERS ? pool->threads : MAX_MEMBERS;
    __builtin_memset(&team, 0, offsetof(Team, shares) + (size_t)capacity * sizeof(Share));
    team.lead = lead;
    team.lead_context = context;
    team.capacity = capacity;
    team.started = encc_nanoseconds();
    pool->each(pool, join, &team);
}

int encc_team_size(const Team *team) {
    if (!team || __atomic_load_n(&team->dismissed, __ATOMIC_RELAXED))
        return 1;
    int arrived = __atomic_load_n(&team->arrived, __ATOMIC_RELAXED);
    return arrived < team->capacity ? arrived : team->capacity;
}

/* When other programs take the processors, waiting for a helper costs more than it gives: the leader goes on alone. */
static void note_stall(Team *team, int64_t since) {
    int64_t now = encc_nanoseconds();
    if (now - since < STALL_NANOSECONDS)
        return;
    int64_t stalls = __atomic_add_fetch(&team->stalls, 1, __ATOMIC_RELAXED);
    int64_t lost = __atomic_add_fetch(&team->stalled_nanoseconds, now - since, __ATOMIC_RELAXED);
    if (stalls > STALLS_FORGIVEN && 4 * lost > now - team->started)
        __atomic_store_n(&team->dismissed, true, __ATOMIC_RELAXED);
}

int64_t encc_team_wait(Team *team, const int64_t *counter, int64_t goal) {
    int64_t value = 0, since = 0;
    for (int spins = 0; (value = __atomic_load_n(counter, __ATOMIC_ACQUIRE)) < goal;) {
        if (spins++ < SPINS_BEFORE_YIELDING) {
            spin_hint();
            continue;
        }
        since = since ? since : encc_nanoseconds();
        spins = SPINS_BEFORE_YIELDING;
        sched_yield();
    }
    if (since)
        note_stall(team, since);
    return value;
}

void encc_team_for(Team *team, int64_t count, bool backwards, Task *task, void *context) {
    int size = encc_team_size(team);
    if (size == 1 || count < 2 || count > INT32_MAX) {
        for (int64_t i = 0; i < count; i++)
            task(context, backwards ? count - 1 - i : i);
        return;
    }
    int sharers = count < size ? (int)count : size;
    if (team->task != task || team->context != context || team->sharers != sharers) { /* else helpers keep this line */
        team->task = task;
        team->context = context;
        __atomic_store_n(&team->sharers, sharers, __ATOMIC_RELAXED);
    }
    team->posted += count;
    for (int i = sharers - 1; i >= 0; i--) {
        uint64_t first = (uint64_t)(count * i / sharers), end = (uint64_t)(count * (i + 1) / sharers);
        __atomic_store_n(&team->shares[i].range, first | end << END_SHIFT | (backwards ? BACKWARDS : 0),
                         __ATOMIC_RELEASE);
    }
    take_tasks(team, 0);
    encc_team_wait(team, &team->finished, team->posted);
}
