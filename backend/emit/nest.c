/* A loop nest. A unit is one index of the outer kept axes, or a piece of the vector axis if there are none.
 *
 * If the vector axis is reduced, each lane folds its own share and the lanes are folded at the end. Otherwise the
 * reduced loops run inside the vector loop. Either way the order of a fold depends only on sizes. */
#include "backend/emit/point.h"

enum { PIECE = 1024 };

typedef struct NestBody {
    KernelBody k;
    int outer_axes;
    Expressions totals; /* for each store: a variable if it is a reduction, else NULL */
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

static void visit_point(KernelBody *k, void *context) {
    const NestBody *nest = context;
    Code *c = k->c;
    Expressions yields = compute_point(k, (Expressions){0});
    FOR_EACH(store, k->computation->stores) {
        Expression value = yields.items[store.yield], total = nest->totals.items[store_index];
        if (!total) {
            store_point(k, store_index, value);
            continue;
        }
        if (k->count && reduces_vector_axis(k->computation))
            value = choose(c, lane_mask(k), value, fold_identity(c, store.fold, store.view.dtype));
        store_field(c, total, 0, emit_fold(c, store.fold, store.view.dtype, value, read_variable(c, total)));
    }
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
    NestBody *nest = context;
    Code *c = k->c;
    FOR_EACH(store, k->computation->stores)
        if (nest->totals.items[store_index])
            store_field(c, nest->totals.items[store_index], 0, fold_identity(c, store.fold, store.view.dtype));
    visit_reduced_axes(nest, nest->outer_axes);
    FOR_EACH(store, k->computation->stores) {
        if (!nest->totals.items[store_index])
            continue;
        Expression total = read_variable(c, nest->totals.items[store_index]);
        if (reduces_vector_axis(k->computation))
            total = fold_lanes(c, store.fold, store.view.dtype, total);
        store_point(k, store_index, total);
    }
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
        for_each_vector(k, integer(c, 0), kernel_size(k, shape->dims[shape->rank - 1]), reduce_and_store, nest);
}

void emit_nest(Code *c, const char *name, const Computation *computation) {
    begin_function(c, name, "vppii");
    NestBody nest = {begin_kernel(c, computation), outer_axes_of(computation)};
    FOR_EACH(store, computation->stores)
        PUSH(nest.totals, store.fold && !store.indexed ? variable(c, vector_type(c, store.view.dtype)) : NULL);
    Expression first = parameter(c, 2), end = parameter(c, 3);
    if (has_pieces(computation)) {
        Expression size = kernel_size(&nest.k, computation->shape.dims[computation->shape.rank - 1]);
        for_each_vector(&nest.k, multiply(c, first, integer(c, PIECE)),
                        least(c, multiply(c, end, integer(c, PIECE)), size), reduce_and_store, &nest);
    } else {
        Counter unit = begin_for(c, first, end, integer(c, 1));
        visit_unit(&nest, unit.index);
        end_for(c, unit);
    }
    LLVMBuildRetVoid(c->builder);
}
