/* The triangular sweep: a recurrent step that reads only half of its weights.
 *
 * The state is cut into groups of columns. Even steps compute them in ascending order, and odd steps in descending
 * order. When a group's turn comes, the groups before it are known for both this step's state and the next one's.
 * So one pass over their weights gives this step's sums, and a head start on the next step's, which is kept. The next
 * step runs the other way: it finds that part done, and reads only the weights that this step left out.
 *
 * Threads take groups in order, each following the progress of those before it. */
#include "runtime/kernels/product.h"
#include "runtime/team.h"

typedef struct SweepJob {
    Frame *frame;
    const Panel *panel;
    const char *rows[2 * SWEEP_MAX_ROWS]; /* this step's and the next step's, in the order of a group's sums */
    int64_t coordinates[SWEEP_MAX_ROWS];
    int64_t row_count, groups, group_columns, strip_stride;
    bool descending, has_head_start;
    _Alignas(64) int64_t taken;
    _Alignas(64) int64_t finished;
} SweepJob;

/* The first step of the depth that a group's columns make up. */
INLINE int64_t first_step_of(const SweepJob *job, int64_t group) {
    return smaller(group * job->group_columns / ELEMENTS_PER_STEP, job->panel->run);
}

/* Adds the products with the state's groups from `first` to before `end`. */
INLINE void add_groups(const SweepJob *job, Product *product, const char *weights, int64_t first, int64_t end) {
    int64_t step = first_step_of(job, first);
    product->offset = step * (int64_t)sizeof(Sum);
    product->run = first_step_of(job, end) - step;
    product->weights = weights + step * LINE_BYTES;
    if (product->run > 0)
        KERNEL(multiply)(product);
}

/* The same for the groups whose turns those are. Descending, the latest of them come first in memory, but must be
 * added last if threads are not to wait. So the nearest groups are always taken singly, in the order of their turns. */
INLINE void add_turns(const SweepJob *job, Product *product, const char *weights, int64_t first, int64_t end) {
    if (job->descending)
        add_groups(job, product, weights, job->groups - end, job->groups - first);
    else
        add_groups(job, product, weights, first, end);
}

enum { SINGLE_TURNS = 2 };

static void take_turn(SweepJob *job, int64_t turn) {
    const Panel *panel = job->panel;
    const int64_t group = job->descending ? job->groups - 1 - turn : turn, rows = job->row_count;
    const int64_t first = group * job->group_columns, end = smaller(first + job->group_columns, panel->columns);
    const int64_t strips = divide_up(end - first, STRIP_COLUMNS) * panel->gates, width = strips * STRIP_COLUMNS;
    const int64_t group_bytes = job->group_columns / STRIP_COLUMNS * panel->gates * job->strip_stride;
    const char *weights = panel->weights + group * group_bytes;
    Sum *sums = (Sum *)(panel->memory + SWEEP_HEADER_BYTES) + first * panel->gates * 2 * rows;

    Product both = {job->rows,
                    2 * rows,
                    .segments = 1,
                    .strips = strips,
                    .strip_stride = job->strip_stride,
                    .tile = sums,
                    .tile_stride = width,
                    .resume = true};
    Product now = both;
    now.row_count = rows;
    now.rows += job->descending ? rows : 0;
    now.tile += job->descending ? rows * width : 0;
    if (!job->has_head_start) {
        __builtin_memset(sums, 0, (size_t)(2 * rows * width) * sizeof(Sum));
        add_turns(job, &now, weights, turn + 1, job->groups);
    }
    add_turns(job, &now, weights, turn, turn + 1);
    for (int64_t done = 0, goal = larger(turn - SINGLE_TURNS, 1); done < turn; done = goal++) {
        if (__atomic_load_n(&job->finished, __ATOMIC_ACQUIRE) < goal)
            encc_team_wait(job->frame->team, &job->finished, goal);
        both.upcoming = done              ? NULL
                        : job->descending ? weights - group_bytes + first_step_of(job, job->groups - goal) * LINE_BYTES
                                          : weights + group_bytes;
        add_turns(job, &both, weights, done, goal);
    }
    panel->epilogue(job->frame, panel->arguments, now.tile, width * (int64_t)sizeof(Sum), job->coordinates, rows, first,
                    end);
    __atomic_store_n(&job->finished, turn + 1, __ATOMIC_RELEASE);
    for (int64_t i = 0; i < rows * width; i += SUM_LANES)
        *(volatile Sums *)(now.tile + i) = 0;
}

static void take_turns(void *context, int64_t thread) {
    (void)thread;
    SweepJob *job = context;
    for (int64_t turn = 0; (turn = __atomic_fetch_add(&job->taken, 1, __ATOMIC_RELAXED)) < job->groups;)
        take_turn(job, turn);
}

extern PanelKernel KERNEL(panel);

void KERNEL(sweep)(Frame *frame, const Panel *panel) {
    PREFER_VNNI(sweep, frame, panel)
    if (panel->axes[0].size > SWEEP_MAX_ROWS) {
        KERNEL(panel)(frame, panel);
        return;
    }
    SweepJob job;
    job.frame = frame;
    job.panel = panel;
    job.row_count = job.taken = job.finished = 0;
    for (int64_t row = 0; row < panel->axes[0].size; row++)
        if (!panel->lengths || panel->position < panel->lengths[row])
            job.coordinates[job.row_count++] = row;
    /* Rows only leave, or only join, so an equal count means the same rows. */
    int64_t *previous_rows = (int64_t *)panel->memory;
    job.has_head_start = panel->position != panel->first_step && *previous_rows == job.row_count;
    *previous_rows = job.row_count;
    if (!job.row_count)
        return;

    job.descending = panel->position & 1;
    for (int64_t i = 0; i < job.row_count; i++) {
        int64_t offset = job.coordinates[i] * panel->axes[0].stride;
        job.rows[i + (job.descending ? job.row_count : 0)] = panel->a + offset;
        job.rows[i + (job.descending ? 0 : job.row_count)] = panel->next_a + offset;
    }
    job.group_columns = blocks_per_group(panel->gates) * STRIP_COLUMNS;
    job.groups = divide_up(panel->columns, job.group_columns);
    job.strip_stride = panel->run * LINE_BYTES;
    int threads = encc_team_size(frame->team);
    if (threads > 1)
        encc_team_for(frame->team, smaller(threads, SINGLE_TURNS + 2), false, take_turns, &job);
    else
        for (int64_t turn = 0; turn < job.groups; turn++)
            take_turn(&job, turn);
}
