/* A loop nest. A unit is one index of the outer kept axes, or a piece of the vector axis if there are none.
 *
 * If the vector axis is reduced, each lane folds its own share and the lanes are folded at the end. Otherwise the
 * reduced loops run inside the vector loop. Either way the order of a fold depends only on sizes. */
#include "backend/emit/point.h"

enum {
    PIECE = 1024,
    /* A short formula is reduced for several vectors at once: their sums are independent, and each visit of a row
     * reads more of it. */
    VECTORS_TOGETHER = 4,
    SHORT_FORMULA = 4,
};

typedef struct NestBody {
    KernelBody k;
    int outer_axes;
    int vectors;                          /* that the loops now take together */
    Expressions totals[VECTORS_TOGETHER]; /* for each store: a variable if it is a reduction, else NULL */
} NestBody;

static int outer_axes_of(const Computation *computation) {
    int count = 0;
    while (count < computation->shape.rank - 1 && !(computation->reduced & AXIS(count)))
        count++;
    return count;
}

static bool reduces_vector_axis(const Computation *computation) {
    return computation->reduced & AXIS(computation->shape.rank - 1);
}

static bool has_pieces(const Computation *computation) {
    return !outer_axes_of(computation) && !reduces_vector_axis(computation);
}

Size nest_units(const Computation *computation) {
    if (has_pieces(computation))
        return size_divide_up(computation->shape.dims[computation->shape.rank - 1], size_of(PIECE));
    return shape_product(computation->shape, 0, outer_axes_of(computation));
}

/* Runs `body` with the coordinates at each of the vectors that are taken together. */
static void each_together(NestBody *nest, void (*body)(KernelBody *k, Expressions totals)) {
    KernelBody *k = &nest->k;
    Expression *coordinate = &k->coordinates[k->computation->shape.rank - 1], first = *coordinate;
    for (int i = 0; i < nest->vectors; i++) {
        *coordinate = i ? add(k->c, first, integer(k->c, (int64_t)i * k->c->target->lanes)) : first;
        body(k, nest->totals[i]);
    }
    *coordinate = first;
}

static void start_totals(KernelBody *k, Expressions totals) {
    FOR_EACH(store, k->computation->stores)
        if (totals.items[store_index])
            store_field(k->c, totals.items[store_index], 0, fold_identity(k->c, store.fold, store.view.dtype));
}

static void store_totals(KernelBody *k, Expressions totals) {
    FOR_EACH(store, k->computation->stores) {
        if (!totals.items[store_index])
            continue;
        Expression total = read_variable(k->c, totals.items[store_index]);
        if (reduces_vector_axis(k->computation))
            total = fold_lanes(k->c, store.fold, store.view.dtype, total);
        store_point(k, store_index, total);
    }
}

static void compute_vector(KernelBody *k, Expressions totals) {
    Code *c = k->c;
    Expressions yields = compute_point(k, (Expressions){0});
    FOR_EACH(store, k->computation->stores) {
        Expression value = yields.items[store.yield], total = totals.items[store_index];
        if (!total) {
            store_point(k, store_index, value);
            continue;
        }
        if (k->count && reduces_vector_axis(k->computation))
            value = choose(c, lane_mask(k), value, fold_identity(c, store.fold, store.view.dtype));
        store_field(c, total, 0, emit_fold(c, store.fold, store.view.dtype, value, read_variable(c, total)));
    }
}

static void visit_point(KernelBody *k, void *context) {
    (void)k;
    each_together(context, compute_vector);
}

static void visit_reduced_axes(NestBody *nest, int axis) {
    KernelBody *k = &nest->k;
    Expression size = kernel_size(k, k->computation->shape.dims[axis]);
    if (axis < k->computation->shape.rank - 1) {
        Counter counter = begin_for(k->c, integer(k->c, 0), size, integer(k->c, 1));
        k->coordinates[axis] = counter.index;
        visit_reduced_axes(nest, axis + 1);
        end_for(k->c, counter);
    } else if (reduces_vector_axis(k->computation)) {
        for_each_vector(k, integer(k->c, 0), size, visit_point, nest);
    } else {
        visit_point(k, nest);
    }
}

static void reduce_and_store(KernelBody *k, void *context) {
    (void)k;
    NestBody *nest = context;
    each_together(nest, start_totals);
    visit_reduced_axes(nest, nest->outer_axes);
    each_together(nest, store_totals);
}

static void visit_kept_vectors(NestBody *nest, Expression first, Expression end) {
    KernelBody *k = &nest->k;
    Code *c = k->c;
    const Computation *computation = k->computation;
    int axis = computation->shape.rank - 1;
    if (computation->reduced && (!computation->formula || computation->formula->nodes.count <= SHORT_FORMULA)) {
        int64_t width = (int64_t)VECTORS_TOGETHER * c->target->lanes;
        Expression wide_end = LLVMBuildAnd(c->builder, end, integer(c, -width), "");
        Counter wide = begin_for(c, first, wide_end, integer(c, width));
        k->coordinates[axis] = wide.index;
        nest->vectors = VECTORS_TOGETHER;
        reduce_and_store(k, nest);
        nest->vectors = 1;
        end_for(c, wide);
        first = wide_end;
    }
    for_each_vector(k, first, end, reduce_and_store, nest);
}

static void visit_unit(NestBody *nest, Expression unit) {
    KernelBody *k = &nest->k;
    Code *c = k->c;
    const Shape *shape = &k->computation->shape;
    for (int axis = nest->outer_axes - 1; axis > 0; axis--) {
        Expression size = kernel_size(k, shape->dims[axis]);
        k->coordinates[axis] = LLVMBuildURem(c->builder, unit, size, "");
        unit = LLVMBuildUDiv(c->builder, unit, size, "");
    }
    k->coordinates[0] = unit;
    if (reduces_vector_axis(k->computation))
        reduce_and_store(k, nest);
    else
        visit_kept_vectors(nest, integer(c, 0), kernel_size(k, shape->dims[shape->rank - 1]));
}

void emit_nest(Code *c, const char *name, const Computation *computation) {
    begin_function(c, name, "vppii");
    NestBody nest = {begin_kernel(c, computation), outer_axes_of(computation), .vectors = 1};
    for (int i = 0; i < VECTORS_TOGETHER; i++)
        FOR_EACH(store, computation->stores)
            PUSH(nest.totals[i], store.fold && !store.indexed ? variable(c, vector_type(c, store.view.dtype)) : NULL);
    Expression first = parameter(c, 2), end = parameter(c, 3);
    if (has_pieces(computation)) {
        Expression size = kernel_size(&nest.k, computation->shape.dims[computation->shape.rank - 1]);
        visit_kept_vectors(&nest, multiply(c, first, integer(c, PIECE)),
                           least(c, multiply(c, end, integer(c, PIECE)), size));
    } else {
        Counter unit = begin_for(c, first, end, integer(c, 1));
        visit_unit(&nest, unit.index);
        end_for(c, unit);
    }
    LLVMBuildRetVoid(c->builder);
}
