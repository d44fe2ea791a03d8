/* Operators that rearrange or repeat elements. All are views: reshapes, transposes and broadcasts. */
#include "frontend/operators/measures.h"
#include "frontend/operators/operands.h"
#include "frontend/operators/quantized.h"

static void note_planned(const Symbol *symbol, void *found) { *(bool *)found |= symbol->kind == SYMBOL_PLANNED; }

/* Whether an entry of a new shape may be one of the codes 0 and -1. One made from dimensions is always meant as it
 * stands, so that empty inputs work; one that the caller supplies may be anything. */
static bool may_be_code(Size size) {
    bool planned = false;
    size_visit_symbols(size, note_planned, &planned);
    return size_is_constant(size) || (planned && size->lowest < 0);
}

/* Removes the sizes that both shapes have, so that what is left is simple and is not 0 when they are. */
static void cancel_sizes(Shape *a, Shape *b) {
    for (int i = a->rank - 1; i >= 0; i--) {
        int match = 0;
        while (match < b->rank && b->dims[match] != a->dims[i])
            match++;
        if (match < b->rank) {
            *a = shape_remove(*a, i);
            *b = shape_remove(*b, match);
        }
    }
}

static void require_same_count(Builder *b, Shape have, Shape want) {
    Size have_count = shape_count(have), want_count = shape_count(want);
    Shape have_rest = have, want_rest = want;
    cancel_sizes(&have_rest, &want_rest);
    Size equal = size_equal(shape_count(have_rest), shape_count(want_rest));
    if (have_count == want_count || size_is(equal, 1))
        return;
    if (size_is(equal, 0))
        build_fail(b, "cannot reshape %s to %s", shape_text(have), shape_text(want));
    build_check(b, size_equal(have_count, want_count), STATUS_SHAPE,
                "cannot reshape " SHOWN_0 " elements to a shape of " SHOWN_1, SIZES(have_count, want_count));
}

static void import_reshape(Call *call) {
    Value *x = input(call, 0);
    Sizes asked = unbounded_sizes(call, input(call, 1), "the shape");
    require_possible_rank(call, asked.count);
    bool zero_copies = !integer_attribute(call, "allowzero", 0);
    Shape shape = SCALAR_SHAPE;
    Size inferred[MAX_RANK], inferred_count = size_of(0);
    for (int axis = 0; axis < asked.count; axis++) {
        Size size = asked.items[axis];
        bool code = may_be_code(size);
        inferred[axis] = code ? size_equal(size, size_of(-1)) : size_of(0);
        inferred_count = size_add(inferred_count, inferred[axis]);
        Size copied = code && zero_copies ? size_equal(size, size_of(0)) : size_of(0);
        size = checked_size(call, size_select(inferred[axis], size_of(1), size), "a size of the new shape");
        if (axis < x->shape.rank)
            size = size_select(copied, x->shape.dims[axis], size);
        else
            build_check(call->b, size_not(copied), STATUS_SHAPE,
                        "a 0 in the new shape stands for an axis that the input lacks", (Sizes){0});
        shape = shape_append(shape, size);
    }
    build_check(call->b, size_at_most(inferred_count, size_of(1)), STATUS_SHAPE,
                "the new shape: expected at most one -1, got " SHOWN_0, SIZES(inferred_count));
    Shape have = x->shape, known = shape;
    cancel_sizes(&have, &known);
    Size missing = size_divide(shape_count(have), shape_count(known));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = size_select(inferred[axis], missing, shape.dims[axis]);
    require_same_count(call->b, x->shape, shape);
    set_output(call, 0, build_reshape(call->b, x, shape));
}

static void import_flatten(Call *call) {
    Value *x = input(call, 0);
    int rank = x->shape.rank;
    int axis = integer_attribute(call, "axis", 1) == rank ? rank : axis_attribute(call, "axis", 1, rank);
    Shape shape = SHAPE(shape_product(x->shape, 0, axis), shape_product(x->shape, axis, rank));
    set_output(call, 0, build_reshape(call->b, x, shape));
}

/* A rank cannot depend on sizes, so a dynamic size is kept and must not be 1. */
static Sizes unit_axes(Call *call, Shape shape) {
    Sizes axes = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (size_is(shape.dims[axis], 1))
            PUSH(axes, size_of(axis));
        else
            build_check(call->b, size_not(size_equal(shape.dims[axis], size_of(1))), STATUS_SHAPE,
                        format("dynamic axis %d has size 1, which changes the result's rank; name the axes to "
                               "squeeze, or fix the size with --dim",
                               axis),
                        (Sizes){0});
    return axes;
}

static void import_squeeze(Call *call) {
    Value *x = input(call, 0);
    Sizes axes = sizes_from(call, 1, "axes");
    AxisSet set = axis_set(call, axes.count ? axes : unit_axes(call, x->shape), x->shape.rank, false);
    for (int axis = 0; axis < x->shape.rank; axis++)
        build_require_equal(call->b, size_select(set.has[axis], x->shape.dims[axis], size_of(1)), size_of(1),
                            format("the size of axis %d", axis));
    set_output(call, 0, build_reshape(call->b, x, shape_without_axes(x->shape, set)));
}

static void import_unsqueeze(Call *call) {
    Value *x = input(call, 0);
    if (!optional_input(call, 1) && !has_attribute(call, "axes"))
        build_fail(call->b, "the axes are missing");
    Sizes axes = sizes_from(call, 1, "axes");
    int rank = x->shape.rank + axes.count;
    require_possible_rank(call, rank);
    AxisSet set = axis_set(call, axes, rank, true);
    Shape shape = SCALAR_SHAPE;
    Size inserted = size_of(0);
    for (int axis = 0; axis < rank; axis++) {
        Size size = size_of(1);
        for (int source = 0; source < x->shape.rank; source++)
            size = size_select(size_equal(inserted, size_of(axis - source)), x->shape.dims[source], size);
        shape = shape_append(shape, size_select(set.has[axis], size_of(1), size));
        inserted = size_add(inserted, set.has[axis]);
    }
    set_output(call, 0, build_reshape(call->b, x, shape));
}

static void import_transpose(Call *call) {
    Value *x = input(call, 0);
    int rank = x->shape.rank, order[MAX_RANK];
    Numbers given = integers_attribute(call, "perm");
    if (given.count && given.count != rank)
        build_fail(call->b, "perm: expected %d axes, got %d", rank, given.count);
    Axes seen = 0;
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = given.count ? checked_axis(call, given.items[axis], rank) : rank - 1 - axis;
        if (seen & AXIS(order[axis]))
            build_fail(call->b, "perm names axis %d twice", order[axis]);
        seen |= AXIS(order[axis]);
    }
    Value *y = build_transpose(call->b, x, order);
    note_transposed(call, x, y, order);
    set_output(call, 0, y);
}

static void import_expand(Call *call) {
    Value *x = input(call, 0);
    Shape asked = checked_shape(call, unbounded_sizes(call, input(call, 1), "the shape"), "a size of the shape");
    set_output(call, 0, build_broadcast(call->b, x, build_common_shape(call->b, x->shape, asked)));
}

static void import_tile(Call *call) {
    Builder *b = call->b;
    Value *x = input(call, 0);
    Shape repeats = checked_shape(call, unbounded_sizes(call, input(call, 1), "repeats"), "a number of repeats");
    if (repeats.rank != x->shape.rank)
        build_fail(b, "repeats: expected %d numbers, got %d", x->shape.rank, repeats.rank);
    for (int axis = repeats.rank - 1; axis >= 0; axis--) {
        Size times = repeats.dims[axis];
        Shape tiled = shape_with(x->shape, axis, size_multiply(x->shape.dims[axis], times));
        if (size_is(x->shape.dims[axis], 1) || size_is(times, 1)) {
            x = build_broadcast(b, x, tiled);
        } else {
            Value *copies = build_broadcast(b, build_unsqueeze(b, x, axis), shape_insert(x->shape, axis, times));
            x = build_reshape(b, copies, tiled);
        }
    }
    set_output(call, 0, x);
}

static Size block_size(Call *call) {
    int64_t block = required_integer(call, "blocksize");
    if (block < 1 || block > 1 << 20)
        build_fail(call->b, "blocksize: expected 1 to 2^20, got %lld", (long long)block);
    return size_of(block);
}

static Size exact_quotient(Builder *b, Size size, Size divisor, const char *what) {
    build_check(b, size_equal(size_modulo(size, divisor), size_of(0)), STATUS_SHAPE,
                format("%s: expected a multiple of " SHOWN_0 ", got " SHOWN_1, what), SIZES(divisor, size));
    return size_divide(size, divisor);
}

static bool is_depth_last(Call *call) {
    return choice_attribute(call, "mode", (const char *const[]){"DCR", "CRD", NULL}) == 0;
}

static void import_depth_to_space(Call *call) {
    Builder *b = call->b;
    Value *x = ranked_input(call, 0, 4);
    Size block = block_size(call), batch = x->shape.dims[0], height = x->shape.dims[2], width = x->shape.dims[3];
    Size depth = exact_quotient(b, x->shape.dims[1], size_multiply(block, block), "the number of channels");
    if (is_depth_last(call))
        x = build_transpose(b, build_reshape(b, x, SHAPE(batch, block, block, depth, height, width)),
                            (int[]){0, 3, 4, 1, 5, 2});
    else
        x = build_transpose(b, build_reshape(b, x, SHAPE(batch, depth, block, block, height, width)),
                            (int[]){0, 1, 4, 2, 5, 3});
    Shape shape = SHAPE(batch, depth, size_multiply(height, block), size_multiply(width, block));
    set_output(call, 0, build_reshape(b, x, shape));
}

static void import_space_to_depth(Call *call) {
    Builder *b = call->b;
    Value *x = ranked_input(call, 0, 4);
    Size block = block_size(call), batch = x->shape.dims[0], depth = x->shape.dims[1];
    Size height = exact_quotient(b, x->shape.dims[2], block, "the height");
    Size width = exact_quotient(b, x->shape.dims[3], block, "the width");
    x = build_reshape(b, x, SHAPE(batch, depth, height, block, width, block));
    x = build_transpose(b, x, is_depth_last(call) ? (int[]){0, 3, 5, 1, 2, 4} : (int[]){0, 1, 3, 5, 2, 4});
    Shape shape = SHAPE(batch, size_multiply(depth, size_multiply(block, block)), height, width);
    set_output(call, 0, build_reshape(b, x, shape));
}

const Operator RESHAPING_OPERATORS[] = {
    {"DepthToSpace", import_depth_to_space},
    {"Expand", import_expand},
    {"Flatten", import_flatten},
    {"Reshape", import_reshape},
    {"SpaceToDepth", import_space_to_depth},
    {"Squeeze", import_squeeze, 0, "Without axes, a dynamic size must not be 1"},
    {"Tile", import_tile},
    {"Transpose", import_transpose},
    {"Unsqueeze", import_unsqueeze},
    {0},
};
