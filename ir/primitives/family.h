/* What the families of primitives share. Each file holds a family's type rules and evaluators, and ends with its
 * descriptors. */
#ifndef ENCC_IR_PRIMITIVES_FAMILY_H
#define ENCC_IR_PRIMITIVES_FAMILY_H

#include "ir/evaluator.h"
#include "support/diagnostics.h"

/* Indexed by Op. The entries of other families' primitives are empty. */
extern const Primitive ELEMENTWISE_PRIMITIVES[OP_COUNT], VIEW_PRIMITIVES[OP_COUNT], PLACEMENT_PRIMITIVES[OP_COUNT],
    REDUCTION_PRIMITIVES[OP_COUNT], CONTROL_PRIMITIVES[OP_COUNT], FUSED_PRIMITIVES[OP_COUNT];

/* Fails with the origin, the primitive and the operands' types before the message. */
_Noreturn void malformed(const Node *node, const char *pattern, ...) PRINTF_LIKE(2);
#define DEMAND(node, condition, ...) ((condition) ? (void)0 : malformed(node, __VA_ARGS__))

static inline Value *operand_of(const Node *node, int index) { return node->operands.items[index]; }
static inline bool is_scalar_of(const Value *value, DType dtype) { return value->dtype == dtype && !value->shape.rank; }
static inline bool has_type(const Value *value, DType dtype, Shape shape) {
    return value->dtype == dtype && shape_equal(value->shape, shape);
}

void add_result(Node *node, DType dtype, Shape shape);
int demand_axis(const Node *node, const Value *x);
void demand_broadcast(const Node *node, const Value *x, Shape shape);
void demand_failure(const Node *node); /* a status and a message */
void demand_fold(const Node *node, Fold fold, DType dtype);
Shape reduced_shape(const Node *node, Shape shape); /* over the node's axes */
DType product_dtype(DType a, DType b);
Shape product_shape(const Node *node, const Value *a, const Value *b);

/* Folds the source into the target, which broadcasts to the source's sizes and has a type of the same kind. */
void fold_into(const Tensor *target, const Tensor *source, Fold fold);
const Tensor *reduce_tensor(Evaluator *e, const Tensor *x, Axes axes, Fold fold);
const Tensor *multiply_tensors(Evaluator *e, const Tensor *a, const Tensor *b, int depth);
const Tensor *pad_tensor(Evaluator *e, const Tensor *x, const Tensor *fill, int axis, int64_t before, int64_t after);

#endif
