#include "ir/trace.h"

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
