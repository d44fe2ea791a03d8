/* Finds the zero padding around a convolution's outermost taps, so that the panel can leave it out. */
#include "backend/schedule/lower.h"

enum { NARROWEST_MARGINS = 4 }; /* less padding is not worth the loops that it keeps apart */

/* One axis of one value. */
typedef struct Trail {
    const Value *value;
    int axis;
} Trail;

static bool pads_with_zeros(const Node *node) {
    return node && node->op == OP_PAD && value_is_all(node->operands.items[1], 0);
}

/* Goes back through transposes, and through the windows and zero pads of other axes. */
static Trail follow(Trail trail) {
    for (const Node *node = trail.value->node; node; node = trail.value->node) {
        int own = node->attributes.axis;
        if (node->op == OP_TRANSPOSE)
            trail.axis = node->attributes.order.items[trail.axis];
        else if (node->op == OP_WINDOW && trail.axis != own && trail.axis != own + 1)
            trail.axis -= trail.axis > own;
        else if (!pads_with_zeros(node) || trail.axis == own)
            break;
        trail.value = node->operands.items[0];
    }
    return trail;
}

Margins find_margins(const Value *a, int rows) {
    Trail taps = follow((Trail){a, rows});
    const Node *window = value_made_by(taps.value, OP_WINDOW);
    if (!window || taps.axis != window->attributes.axis + 1 || window->attributes.taps->lowest <= 1)
        return (Margins){0};
    const Node *pad = follow((Trail){window->operands.items[0], window->attributes.axis}).value->node;
    if (!pads_with_zeros(pad) || size_add(pad->attributes.before, pad->attributes.after)->lowest < NARROWEST_MARGINS)
        return (Margins){0};
    for (int axis = 0; axis < rows; axis++) {
        Trail positions = follow((Trail){a, axis});
        if (positions.value == taps.value && positions.axis == window->attributes.axis)
            return (Margins){window->attributes.stride, window->attributes.dilation, pad->attributes.before,
                             pad->operands.items[0]->shape.dims[pad->attributes.axis], axis};
    }
    return (Margins){0};
}
