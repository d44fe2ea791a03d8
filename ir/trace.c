#include "ir/trace.h"

int axis_before_view(const Node *view, int axis) {
    if (view->op == OP_TRANSPOSE)
        return view->attributes.order.items[axis];
    Shape from = view->operands.items[0]->shape, to = view->results.items[0]->shape;
    for (int i = 0; i < from.rank; i++)
        if (from.dims[i] == to.dims[axis] && shape_product(from, i, from.rank) == shape_product(to, axis, to.rank))
            return i;
    return NO_AXIS;
}

int axis_after_view(const Node *view, int axis) {
    for (int i = 0; i < view->results.items[0]->shape.rank; i++)
        if (axis_before_view(view, i) == axis)
            return i;
    return NO_AXIS;
}

static bool pads_with_zeros(const Node *node) { return node->op == OP_PAD && value_is_all(node->operands.items[1], 0); }

const Node *maker_of_axis(const Value *x, int *axis) {
    for (int steps = 0; steps < 2 * MAX_RANK && x->node; steps++, x = x->node->operands.items[0]) {
        const Attributes *a = &x->node->attributes;
        if (x->node->op == OP_TRANSPOSE)
            *axis = a->order.items[*axis];
        else if (x->node->op == OP_WINDOW && !a->padding && *axis != a->axis && *axis != a->axis + 1)
            *axis -= *axis > a->axis;
        else if (!pads_with_zeros(x->node) || *axis == a->axis)
            break;
    }
    return x->node;
}

PaddedWindow padded_window_of(const Value *x, int axis) {
    const Node *window = maker_of_axis(x, &axis);
    if (!window || window->op != OP_WINDOW || window->attributes.padding || axis != window->attributes.axis + 1)
        return (PaddedWindow){0};
    axis--;
    const Node *pad = maker_of_axis(window->operands.items[0], &axis);
    return pad && pads_with_zeros(pad) && pad->attributes.axis == axis ? (PaddedWindow){window, pad}
                                                                       : (PaddedWindow){0};
}
