/* Primitives that put elements in new places, and those that make indices. */
#include "ir/primitives/family.h"

#include <math.h>
#include <stdlib.h>

static void copy_into_slice(const Tensor *target, int axis, int64_t start, int64_t length, const Tensor *source) {
    Tensor place = tensor_slice(target, axis, start, length, 1);
    tensor_copy(&place, source);
}

static void infer_concat(Node *node) {
    DEMAND(node, node->operands.count > 0, "expected an operand");
    const Value *first = operand_of(node, 0);
    int axis = demand_axis(node, first);
    Size total = size_of(0);
    FOR_EACH(part, node->operands) {
        DEMAND(node,
               part->shape.rank == first->shape.rank &&
                   has_type(part, first->dtype, shape_with(first->shape, axis, part->shape.dims[axis])),
               "the types may differ only on axis %d", axis);
        total = size_add(total, part->shape.dims[axis]);
    }
    add_result(node, first->dtype, shape_with(first->shape, axis, total));
}

static void evaluate_concat(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    int axis = node->attributes.axis;
    int64_t start = 0;
    results[0] = evaluator_new(e, node->results.items[0]);
    for (int i = 0; i < node->operands.count; start += operands[i++]->dims[axis])
        copy_into_slice(results[0], axis, start, operands[i]->dims[axis], operands[i]);
}

static void infer_pad(Node *node) {
    const Value *x = operand_of(node, 0);
    const Attributes *a = &node->attributes;
    Size size = x->shape.dims[demand_axis(node, x)];
    DEMAND(node, is_scalar_of(operand_of(node, 1), x->dtype), "the fill must be a scalar of that type");
    DEMAND(node, a->before->highest >= 0 && a->after->highest >= 0, "an amount is negative");
    add_result(node, x->dtype, shape_with(x->shape, a->axis, size_add(size, size_add(a->before, a->after))));
}

const Tensor *pad_tensor(Evaluator *e, const Tensor *x, const Tensor *fill, int axis, int64_t before, int64_t after) {
    Tensor type = *x;
    type.dims[axis] += before + after;
    Tensor *result = tensor_new_in(e->arena, type.dtype, type.rank, type.dims);
    copy_into_slice(result, axis, 0, before, fill);
    copy_into_slice(result, axis, before, x->dims[axis], x);
    copy_into_slice(result, axis, before + x->dims[axis], after, fill);
    return result;
}

static void evaluate_pad(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    int64_t before = evaluate_size(e, node->attributes.before), after = evaluate_size(e, node->attributes.after);
    if (before < 0 || after < 0)
        evaluator_reject(e, node, "an amount is negative");
    else
        results[0] = pad_tensor(e, operands[0], operands[1], node->attributes.axis, before, after);
}

static void infer_iota(Node *node) { add_result(node, DTYPE_I64, SHAPE(node->attributes.length)); }

static void evaluate_iota(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    (void)operands;
    results[0] = evaluator_new(e, node->results.items[0]);
    for (int64_t i = 0; i < results[0]->dims[0]; i++)
        ((int64_t *)results[0]->data)[i] = i;
}

static void infer_gather(Node *node) {
    const Value *x = operand_of(node, 0), *indices = operand_of(node, 1);
    int axis = demand_axis(node, x);
    DEMAND(node, indices->dtype == DTYPE_I64, "the indices must be i64");
    Shape shape = shape_remove(x->shape, axis);
    for (int i = 0; i < indices->shape.rank; i++)
        shape = shape_insert(shape, axis + i, indices->shape.dims[i]);
    add_result(node, x->dtype, shape);
}

static void evaluate_gather(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    int axis = node->attributes.axis;
    const Tensor *x = operands[0], *indices = evaluator_dense(e, operands[1]);
    Tensor type = *x, flat; /* the result, with one axis for all those of the indices */
    type.dims[axis] = tensor_count(indices);
    results[0] = evaluator_new(e, node->results.items[0]);
    REQUIRE(tensor_reshape(results[0], type.rank, type.dims, &flat));
    for (int64_t i = 0; i < type.dims[axis]; i++) {
        int64_t index = ((const int64_t *)indices->data)[i];
        if (index < 0 || index >= x->dims[axis])
            continue;
        Tensor row = tensor_slice(x, axis, index, 1, 1);
        copy_into_slice(&flat, axis, i, 1, &row);
    }
}

static void infer_scatter(Node *node) {
    const Value *x = operand_of(node, 0), *indices = operand_of(node, 1);
    DEMAND(node, x->shape.rank > 0, "a scalar has no rows");
    DEMAND(node, indices->dtype == DTYPE_I64 && indices->shape.rank == 1, "the indices must be an i64 vector");
    DEMAND(node, has_type(operand_of(node, 2), x->dtype, shape_with(x->shape, 0, indices->shape.dims[0])),
           "expected a row of updates for each index");
    if (node->attributes.fold)
        demand_fold(node, node->attributes.fold, x->dtype);
    add_result(node, x->dtype, x->shape);
}

static void evaluate_scatter(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    results[0] = evaluator_new(e, node->results.items[0]);
    tensor_copy(results[0], operands[0]);
    for (int64_t i = 0; i < operands[1]->dims[0]; i++) {
        int64_t index = tensor_integer(operands[1], i);
        if (index < 0 || index >= results[0]->dims[0])
            continue;
        Tensor row = tensor_pick(results[0], 0, index), update = tensor_pick(operands[2], 0, i);
        if (node->attributes.fold)
            fold_into(&row, &update, node->attributes.fold);
        else
            tensor_copy(&row, &update);
    }
}

static void infer_sort(Node *node) {
    const Value *keys = operand_of(node, 0);
    DEMAND(node, (keys->dtype == DTYPE_F64 || keys->dtype == DTYPE_I64) && keys->shape.rank > 0,
           "the keys must be f64 or i64, and have an axis");
    add_result(node, DTYPE_I64, keys->shape);
}

static int compare_keys(const void *left, const void *right, void *context) {
    const Run *keys = context;
    int64_t i = *(const int64_t *)left, j = *(const int64_t *)right;
    int order = 0;
    if (keys->dtype == DTYPE_I64) {
        int64_t x = ((const int64_t *)keys->data)[i], y = ((const int64_t *)keys->data)[j];
        order = (x > y) - (x < y);
    } else {
        double x = ((const double *)keys->data)[i], y = ((const double *)keys->data)[j];
        order = isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
    }
    return order ? order : (i > j) - (i < j);
}

static void evaluate_sort(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Tensor *keys = evaluator_dense(e, operands[0]);
    int64_t length = keys->dims[keys->rank - 1];
    results[0] = evaluator_new(e, node->results.items[0]);
    for (int64_t start = 0; start < tensor_count(keys); start += length) {
        int64_t *indices = (int64_t *)results[0]->data + start;
        for (int64_t i = 0; i < length; i++)
            indices[i] = i;
        Run row = {keys->dtype, (int64_t *)keys->data + start, 1};
        qsort_r(indices, (size_t)length, sizeof *indices, compare_keys, &row);
    }
}

const Primitive PLACEMENT_PRIMITIVES[OP_COUNT] = {
    [OP_CONCAT] = {"concat", ANY_COUNT, 0, USES(axis), infer_concat, evaluate_concat},
    [OP_PAD] = {"pad", 2, 0, USES(axis) | USES(before) | USES(after), infer_pad, evaluate_pad},
    [OP_IOTA] = {"iota", 0, 0, USES(length), infer_iota, evaluate_iota},
    [OP_GATHER] = {"gather", 2, 0, USES(axis), infer_gather, evaluate_gather},
    [OP_SCATTER] = {"scatter", 3, 0, USES(fold), infer_scatter, evaluate_scatter},
    [OP_SORT] = {"sort", 1, 0, 0, infer_sort, evaluate_sort},
};
