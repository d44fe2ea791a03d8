/* Views. Those that change nothing vanish, two of a kind become one, and a broadcast moves behind the others, where
 * elementwise nodes can see it. */
#include "ir/builder/rules.h"

Value *broadcast_unchecked(Builder *b, Value *x, Shape shape) {
    Shape own = x->shape;
    while (own.rank < shape.rank)
        own = shape_insert(own, 0, size_of(1));
    /* A size that cannot be 1 is kept, and only its form changes. */
    for (int i = 0; i < own.rank; i++) {
        Size from = own.dims[i], to = shape.dims[i];
        if (from != to && !size_is(from, 1) &&
            (size_is(size_equal(from, size_of(1)), 0) || size_is(to, 1) || build_knows(b, size_equal(from, to))))
            own.dims[i] = to;
    }
    x = build_reshape(b, x, own);
    return shape_equal(own, shape) ? x : build_one(b, OP_BROADCAST, (Attributes){.shape = shape}, VALUES(x));
}

Value *build_broadcast(Builder *b, Value *x, Shape shape) {
    if (x->shape.rank > shape.rank)
        build_fail(b, "the shape %s does not broadcast to %s", shape_text(x->shape), shape_text(shape));
    for (int i = 0; i < x->shape.rank; i++) {
        Size from = x->shape.dims[i], to = shape.dims[shape.rank - x->shape.rank + i];
        if (from != to && !size_is(from, 1))
            build_check(b, size_or(size_equal(from, to), size_equal(from, size_of(1))), STATUS_SHAPE,
                        "the size " SHOWN_0 " does not broadcast to " SHOWN_1, SIZES(from, to));
    }
    return broadcast_unchecked(b, x, shape);
}

Value *build_fill(Builder *b, DType dtype, Shape shape, double number) {
    return build_broadcast(b, literal_real(dtype, number), shape);
}

Value *build_reshape(Builder *b, Value *x, Shape shape) {
    return shape_equal(x->shape, shape) ? x : build_one(b, OP_RESHAPE, (Attributes){.shape = shape}, VALUES(x));
}

Value *build_squeeze(Builder *b, Value *x, int axis) {
    require_axis(b, x, axis);
    build_require_equal(b, x->shape.dims[axis], size_of(1), "the size of a squeezed axis");
    /* The slice makes the 1 plain to see, for passes that move unit axes. */
    return build_reshape(b, build_slice(b, x, axis, size_of(0), size_of(1)), shape_remove(x->shape, axis));
}

Value *build_unsqueeze(Builder *b, Value *x, int axis) {
    if (axis != x->shape.rank)
        require_axis(b, x, axis);
    return build_reshape(b, x, shape_insert(x->shape, axis, size_of(1)));
}

Value *build_transpose(Builder *b, Value *x, const int *order) {
    return build_one(b, OP_TRANSPOSE, (Attributes){.order = {(int *)order, x->shape.rank}}, VALUES(x));
}

Value *build_move_axis(Builder *b, Value *x, int from, int to) {
    require_axis(b, x, from);
    require_axis(b, x, to);
    int order[MAX_RANK];
    for (int i = 0, next = 0; i < x->shape.rank; i++) {
        next += i != to && next == from;
        order[i] = i == to ? from : next++;
    }
    return from == to ? x : build_transpose(b, x, order);
}

Value *build_slice(Builder *b, Value *x, int axis, Size start, Size length) {
    return build_strided_slice(b, x, axis, start, length, size_of(1));
}

Value *build_strided_slice(Builder *b, Value *x, int axis, Size start, Size length, Size step) {
    return build_one(b, OP_SLICE, (Attributes){.axis = axis, .start = start, .length = length, .step = step},
                     VALUES(x));
}

Value *build_pick(Builder *b, Value *x, int axis, Size index) {
    return build_squeeze(b, build_slice(b, x, axis, index, size_of(1)), axis);
}

Value *build_flip(Builder *b, Value *x, int axis) {
    require_axis(b, x, axis);
    return build_strided_slice(b, x, axis, size_plus(x->shape.dims[axis], -1), x->shape.dims[axis], size_of(-1));
}

Value *build_window(Builder *b, Value *x, int axis, Size taps, Size stride, Size dilation) {
    return build_same_window(b, x, axis, taps, stride, dilation, PADDING_NONE, NULL);
}

Value *build_same_window(Builder *b, Value *x, int axis, Size taps, Size stride, Size dilation, Padding padding,
                         Value *fill) {
    Attributes attributes = {.axis = axis, .taps = taps, .stride = stride, .dilation = dilation, .padding = padding};
    return build_one(b, OP_WINDOW, attributes, padding ? VALUES(x, fill) : VALUES(x));
}

bool is_plain_broadcast(const Node *node) {
    Shape from = node->operands.items[0]->shape;
    for (int i = 0; i < from.rank; i++)
        if (from.dims[i] != node->attributes.shape.dims[i] && !size_is(from.dims[i], 1))
            return false;
    return true;
}

bool follow_reshape(Shape narrow, Shape from, Shape to, Shape *result) {
    *result = to;
    for (int j = 0; j < to.rank; j++)
        result->dims[j] = size_of(1);
    for (int i = 0, j = 0; i < narrow.rank; i++) {
        if (size_is(narrow.dims[i], 1))
            continue;
        while (j < to.rank && (to.dims[j] != from.dims[i] || shape_product(to, 0, j) != shape_product(from, 0, i)))
            j++;
        if (j == to.rank)
            return false;
        result->dims[j++] = narrow.dims[i];
    }
    return true;
}

static Value *view_of_broadcast(Builder *b, const Node *node, Value *source) {
    const Attributes *a = &node->attributes;
    Shape shape = result_of(node)->shape, narrow;
    if (size_is(shape_count(source->shape), 1) && !a->padding)
        source = build_reshape(b, source, SCALAR_SHAPE);
    else if (node->op == OP_RESHAPE && follow_reshape(source->shape, node->operands.items[0]->shape, shape, &narrow))
        source = build_reshape(b, source, narrow);
    else if (node->op == OP_TRANSPOSE || (node->op == OP_SLICE && !size_is(source->shape.dims[a->axis], 1)))
        source = build_one(b, node->op, *a, VALUES(source));
    else if (node->op != OP_SLICE)
        return NULL;
    return broadcast_unchecked(b, source, shape);
}

static Value *shortcut_transpose(Builder *b, Value *x, Integers order) {
    const Node *inner = value_made_by(x, OP_TRANSPOSE);
    int composed[MAX_RANK];
    bool identity = true;
    FOR_EACH(axis, order) {
        composed[axis_index] = inner ? inner->attributes.order.items[axis] : axis;
        identity &= axis == axis_index;
    }
    return identity ? x : inner ? build_transpose(b, inner->operands.items[0], composed) : NULL;
}

static Value *shortcut_slice(Builder *b, Value *x, const Attributes *a) {
    if (size_is(a->length, 1) && !size_is(a->step, 1))
        return build_slice(b, x, a->axis, a->start, a->length);
    if (a->length == x->shape.dims[a->axis] && size_is(a->start, 0) && size_is(a->step, 1))
        return x;
    const Node *inner = value_made_by(x, OP_SLICE);
    if (!inner || inner->attributes.axis != a->axis)
        return NULL;
    Size step = inner->attributes.step, start = size_add(inner->attributes.start, size_multiply(a->start, step));
    return build_strided_slice(b, inner->operands.items[0], a->axis, start, a->length, size_multiply(a->step, step));
}

Value *shortcut_view(Builder *b, const Node *node) {
    Value *x = node->operands.items[0];
    Shape shape = result_of(node)->shape;
    bool reshapes = node->op == OP_RESHAPE || node->op == OP_BROADCAST;
    if (reshapes && shape_equal(x->shape, shape))
        return x;
    if (reshapes && value_made_by(x, node->op))
        return (node->op == OP_RESHAPE ? build_reshape : broadcast_unchecked)(b, x->node->operands.items[0], shape);
    if (value_made_by(x, OP_BROADCAST) && is_plain_broadcast(x->node))
        return view_of_broadcast(b, node, x->node->operands.items[0]);
    if (node->op == OP_TRANSPOSE)
        return shortcut_transpose(b, x, node->attributes.order);
    return node->op == OP_SLICE ? shortcut_slice(b, x, &node->attributes) : NULL;
}
