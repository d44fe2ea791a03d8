/* Views. A type rule refuses sizes that are sure to be wrong; the evaluator catches those that turn out so. */
#include "ir/primitives/family.h"

static void infer_broadcast(Node *node) {
    const Value *x = operand_of(node, 0);
    Shape shape = node->attributes.shape;
    bool fits = shape.rank == x->shape.rank;
    for (int i = 0; fits && i < shape.rank; i++) {
        Size from = x->shape.dims[i], to = shape.dims[i];
        fits = from == to || size_is(from, 1) || !size_is_constant(from) || !size_is_constant(to);
    }
    DEMAND(node, fits, "it cannot become %s", shape_text(shape));
    add_result(node, x->dtype, shape);
}

static void evaluate_broadcast(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    Tensor type = evaluate_type(e, node->results.items[0]);
    for (int i = 0; i < type.rank; i++)
        if (type.dims[i] < 0 || (operands[0]->dims[i] != type.dims[i] && operands[0]->dims[i] != 1))
            evaluator_reject(e, node, "a size is neither kept nor 1");
    results[0] = evaluator_keep(e, tensor_broadcast(operands[0], type.rank, type.dims));
}

static void infer_reshape(Node *node) {
    const Value *x = operand_of(node, 0);
    Shape shape = node->attributes.shape;
    Size surplus = size_subtract(shape_count(shape), shape_count(x->shape));
    DEMAND(node, !size_is_constant(surplus) || size_is(surplus, 0), "%s has another number of elements",
           shape_text(shape));
    add_result(node, x->dtype, shape);
}

static void evaluate_reshape(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    Tensor view = evaluate_type(e, node->results.items[0]), type = view;
    bool fits = tensor_count(&type) == tensor_count(operands[0]);
    for (int i = 0; i < type.rank; i++)
        fits &= type.dims[i] >= 0 && (type.dims[i] <= tensor_count(&type) || !tensor_count(&type));
    if (!fits)
        evaluator_reject(e, node, "the number of elements changes");
    else if (!tensor_reshape(operands[0], type.rank, type.dims, &view))
        REQUIRE(tensor_reshape(evaluator_dense(e, operands[0]), type.rank, type.dims, &view));
    results[0] = evaluator_keep(e, view);
}

static void infer_transpose(Node *node) {
    const Value *x = operand_of(node, 0);
    Shape shape = x->shape;
    Axes seen = 0;
    DEMAND(node, node->attributes.order.count == shape.rank, "the order must list %d axes", shape.rank);
    FOR_EACH(axis, node->attributes.order) {
        DEMAND(node, axis >= 0 && axis < shape.rank && !(seen & AXIS(axis)), "the order must list each axis once");
        seen |= AXIS(axis);
        shape.dims[axis_index] = x->shape.dims[axis];
    }
    add_result(node, x->dtype, shape);
}

static void evaluate_transpose(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    results[0] = evaluator_keep(e, tensor_transpose(operands[0], node->attributes.order.items));
}

static bool slice_fits(int64_t size, int64_t start, int64_t length, int64_t step) {
    __int128 last = start + ((__int128)length - 1) * step;
    return length == 0 || (length > 0 && start >= 0 && start < size && last >= 0 && last < size);
}

static void infer_slice(Node *node) {
    const Value *x = operand_of(node, 0);
    const Attributes *a = &node->attributes;
    Size size = x->shape.dims[demand_axis(node, x)];
    if (shape_is_static(SHAPE(size, a->start, a->length, a->step)))
        DEMAND(node, slice_fits(size->constant, a->start->constant, a->length->constant, a->step->constant),
               "%s elements from %s on are out of range", size_text(a->length), size_text(a->start));
    add_result(node, x->dtype, shape_with(x->shape, a->axis, a->length));
}

static void evaluate_slice(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Attributes *a = &node->attributes;
    int64_t start = evaluate_size(e, a->start), length = evaluate_size(e, a->length), step = evaluate_size(e, a->step);
    if (slice_fits(operands[0]->dims[a->axis], start, length, step))
        results[0] = evaluator_keep(e, tensor_slice(operands[0], a->axis, start, length, step));
    else
        evaluator_reject(e, node, "out of range");
}

static void infer_window(Node *node) {
    const Attributes *a = &node->attributes;
    DEMAND(node, (unsigned)a->padding <= PADDING_SAME_LOWER, "unknown padding");
    DEMAND(node, node->operands.count == (a->padding ? 2 : 1), "expected a fill with same padding, and only then");
    const Value *x = operand_of(node, 0);
    Size size = x->shape.dims[demand_axis(node, x)];
    DEMAND(node, !a->padding || is_scalar_of(operand_of(node, 1), x->dtype), "the fill must be a scalar of that type");
    DEMAND(node, a->taps->highest > 0 && a->stride->highest > 0 && a->dilation->highest > 0,
           "taps, stride and dilation must be positive");
    Size reach = size_plus(size_multiply(size_plus(a->taps, -1), a->dilation), 1);
    Size length = a->padding ? size_divide_up(size, a->stride)
                             : size_max(size_of(0), size_plus(size_divide(size_subtract(size, reach), a->stride), 1));
    add_result(node, x->dtype, shape_insert(shape_with(x->shape, a->axis, length), a->axis + 1, a->taps));
}

static void evaluate_window(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Attributes *a = &node->attributes;
    const Tensor *x = operands[0];
    Tensor view = evaluate_type(e, node->results.items[0]);
    int64_t stride = evaluate_size(e, a->stride), dilation = evaluate_size(e, a->dilation);
    int64_t length = view.dims[a->axis], taps = view.dims[a->axis + 1];
    if (taps < 1 || stride < 1 || dilation < 1) {
        evaluator_reject(e, node, "taps, stride and dilation must be positive");
        return;
    }
    int64_t missing = length ? (length - 1) * stride + (taps - 1) * dilation + 1 - x->dims[a->axis] : 0;
    if (a->padding && missing > 0) {
        int64_t before = (missing + (a->padding == PADDING_SAME_LOWER)) / 2;
        x = pad_tensor(e, x, operands[1], a->axis, before, missing - before);
    }
    view.data = x->data;
    for (int i = 0; i < view.rank; i++)
        view.strides[i] = x->strides[i <= a->axis ? i : i - 1];
    view.strides[a->axis] *= length > 1 ? stride : 1;
    view.strides[a->axis + 1] *= length && taps > 1 ? dilation : 1;
    results[0] = evaluator_keep(e, view);
}

static void infer_repack(Node *node) {
    const Value *x = operand_of(node, 0);
    DType dtype = node->attributes.dtype;
    int last = x->shape.rank - 1;
    DEMAND(node, dtype_is_valid((int)dtype) && last >= 0, "expected an element type and an axis");
    Size bytes = size_times(x->shape.dims[last], dtype_bytes(x->dtype));
    DEMAND(node, size_is_constant(bytes) && bytes->constant % dtype_bytes(dtype) == 0,
           "the last axis does not hold a fixed number of %s", dtype_name(dtype));
    add_result(node, dtype, shape_with(x->shape, last, size_of(bytes->constant / dtype_bytes(dtype))));
}

/* It copies, because the operand may not be aligned for the new type. */
static void evaluate_repack(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Tensor *result = results[0] = evaluator_new(e, node->results.items[0]);
    tensor_copy(tensor_over(operands[0]->dtype, operands[0]->rank, operands[0]->dims, result->data), operands[0]);
}

const Primitive VIEW_PRIMITIVES[OP_COUNT] = {
    [OP_BROADCAST] = {"broadcast", 1, 0, USES(shape), infer_broadcast, evaluate_broadcast},
    [OP_RESHAPE] = {"reshape", 1, 0, USES(shape), infer_reshape, evaluate_reshape},
    [OP_TRANSPOSE] = {"transpose", 1, 0, USES(order), infer_transpose, evaluate_transpose},
    [OP_SLICE] = {"slice", 1, 0, USES(axis) | USES(start) | USES(length) | USES(step), infer_slice, evaluate_slice},
    [OP_WINDOW] = {"window", ANY_COUNT, 0, USES(axis) | USES(taps) | USES(stride) | USES(dilation) | USES(padding),
                   infer_window, evaluate_window},
    [OP_REPACK] = {"repack", 1, 0, USES(dtype), infer_repack, evaluate_repack},
};
