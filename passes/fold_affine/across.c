/* Moving affine steps across other nodes: forward to the matmul that uses them, or back into the weights before. */
#include "passes/fold_affine/affine.h"
#include "passes/magnitude.h"
#include "passes/rearrange.h"

#include <float.h>
#include <math.h>

static bool varies_along(const Value *constant, Axes axes) {
    for (int i = 0; constant && i < constant->shape.rank; i++)
        if (axes & AXIS(i) && !size_is(constant->shape.dims[i], 1))
            return true;
    return false;
}

static bool keeps_order(Affine a) {
    return !a.scale || (value_constant(a.scale) && elements_within(a.scale->tensor, FLT_MIN, DBL_MAX));
}

/* Whether the node gives the same if the affine step comes after it and not before. */
static bool commutes(const Node *node, Affine a) {
    const Attributes *attributes = &node->attributes;
    Axes axes = node->op == OP_REDUCE ? attributes->axes : AXIS(attributes->axis);
    bool uniform = !varies_along(a.scale, axes) && !varies_along(a.bias, axes);
    const Value *fill = LAST(node->operands);
    switch (node->op) {
    case OP_WINDOW: return uniform && !attributes->padding;
    case OP_PAD:
        return uniform && (value_is_all(fill, 0)
                               ? !a.bias
                               : (value_is_all(fill, -INFINITY) || value_is_all(fill, INFINITY)) && keeps_order(a));
    case OP_REDUCE: return uniform && (attributes->fold == FOLD_MAX || attributes->fold == FOLD_MIN) && keeps_order(a);
    default: return true;
    }
}

/* The constant that applies to the node's result as this one does to its operand. NULL if there is none. */
static Value *constant_after(Builder *b, const Node *node, Value *constant) {
    const Attributes *a = &node->attributes;
    if (!constant->shape.rank)
        return constant;
    switch (node->op) {
    case OP_TRANSPOSE: return rearrange_transpose(b, constant, a->order.items);
    case OP_RESHAPE: return reshape_constant(b, constant, node->operands.items[0]->shape, a->shape);
    case OP_WINDOW: return build_unsqueeze(b, constant, a->axis);
    case OP_SLICE:
        if (!varies_along(constant, AXIS(a->axis)))
            return constant;
        return shape_is_static(SHAPE(a->start, a->length, a->step))
                   ? build_strided_slice(b, constant, a->axis, a->start, a->length, a->step)
                   : NULL;
    default: return constant;
    }
}

static Affine peel_across(Folder *f, const Node *node, int depth) {
    Affine inner = peel_affine(f, node->operands.items[0], depth + 1), outer = {0};
    if ((!inner.scale && !inner.bias) || !commutes(node, inner))
        return outer;
    outer.scale = inner.scale ? constant_after(f->b, node, inner.scale) : NULL;
    outer.bias = inner.bias ? constant_after(f->b, node, inner.bias) : NULL;
    if (!outer.scale != !inner.scale || !outer.bias != !inner.bias)
        return outer;
    Node draft = *node;
    draft.operands = (Values){(Value *[]){inner.x, LAST(node->operands)}, node->operands.count};
    outer.x = build_node(f->b, &draft).items[0];
    return outer;
}

Affine peel_affine(Folder *f, Value *x, int depth) {
    const Node *node = depth == 0 && x->region == f->b->region ? x->node : sole_maker(f, x);
    Affine found = {0};
    if (!node || depth > MAX_AFFINE_DEPTH)
        return (Affine){x};
    if ((op_is_view(node->op) && node->op != OP_BROADCAST) || node->op == OP_PAD || node->op == OP_REDUCE) {
        found = peel_across(f, node, depth);
    } else {
        Affine step = affine_step(f->b, node->op, node->operands);
        if (step.x) {
            found = affine_compose(f->b, peel_affine(f, step.x, depth + 1), step);
            found = found.x ? found : step;
        }
    }
    return found.x ? found : (Affine){x};
}

static Value *scale_matmul(Builder *b, const Node *node, Value *scale) {
    Value *x = node->operands.items[0], *weights = node->operands.items[1];
    int last = node->results.items[0]->shape.rank - 1;
    if (!is_rank_two_weights(weights, x->dtype) || varies_along(scale, ~AXIS(last)))
        return NULL;
    Value *columns = build_reshape(b, scale, SHAPE(size_of(1), shape_count(scale->shape)));
    return build_matmul(b, x, build_binary(b, OP_MUL, weights, columns), node->attributes.depth);
}

Value *scale_weights(Folder *f, Value *x, Value *scale, int depth) {
    const Node *node = depth < MAX_AFFINE_DEPTH ? sole_maker(f, x) : NULL;
    if (!node || !node->operands.count)
        return NULL;
    Builder *b = f->b;
    Value *source = node->operands.items[0], *earlier = NULL;
    if (node->op == OP_MATMUL)
        return scale_matmul(b, node, scale);
    if (node->op == OP_MUL || node->op == OP_ADD) {
        /* Such as a depthwise convolution's weights, or a bias before a view. */
        Affine step = affine_step(b, node->op, node->operands);
        Affine both = step.x ? affine_compose(b, step, (Affine){.scale = scale}) : step;
        if (both.x && node->op == OP_MUL)
            return build_binary(b, OP_MUL, both.x, both.scale);
        Value *scaled = both.x ? scale_weights(f, both.x, scale, depth + 1) : NULL;
        return scaled ? build_binary(b, OP_ADD, scaled, both.bias) : NULL;
    }
    if (node->op == OP_TRANSPOSE)
        earlier = rearrange_undo(b, scale, node->attributes.order.items);
    else if (node->op == OP_RESHAPE)
        earlier = reshape_constant(b, scale, x->shape, source->shape);
    else if (node->op == OP_REDUCE && node->attributes.fold == FOLD_SUM)
        earlier = scale;
    Value *scaled = earlier ? scale_weights(f, source, earlier, depth + 1) : NULL;
    return scaled ? build_node(b, &(Node){node->op, node->attributes, VALUES(scaled), .origin = node->origin}).items[0]
                  : NULL;
}
