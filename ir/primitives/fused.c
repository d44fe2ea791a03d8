/* What the fusing passes make. The evaluator runs a formula on whole tensors, node by node. */
#include "ir/primitives/family.h"

static void demand_formula_values(const Node *node, Values values) {
    FOR_EACH(value, values)
        DEMAND(node, value->shape.rank == 0 && (value->region == node->regions[0] || value->tensor),
               "a formula uses only its own scalars and constant ones");
}

static void demand_formula(const Node *node, int parameter_count) {
    const Region *formula = node->regions[0];
    DEMAND(node, formula->parameters.count == parameter_count, "the formula must take %d parameters", parameter_count);
    DEMAND(node, formula->yields.count > 0, "the formula yields nothing");
    demand_formula_values(node, formula->parameters);
    demand_formula_values(node, formula->yields);
    FOR_EACH(inner, formula->nodes) {
        DEMAND(node, op_is_elementwise(inner->op), "a formula cannot hold a %s", op_name(inner->op));
        demand_formula_values(node, inner->operands);
    }
}

static void demand_parameter(const Node *node, int index, DType dtype) {
    DEMAND(node, node->regions[0]->parameters.items[index]->dtype == dtype, "parameter %d must be %s", index,
           dtype_name(dtype));
}

static void infer_nest(Node *node) {
    const Attributes *a = &node->attributes;
    demand_formula(node, node->operands.count);
    FOR_EACH(operand, node->operands) {
        demand_broadcast(node, operand, a->shape);
        demand_parameter(node, operand_index, operand->dtype);
    }
    DEMAND(node, a->folds.count == node->regions[0]->yields.count, "expected a fold for each yield");
    Shape reduced = reduced_shape(node, a->shape);
    FOR_EACH(yield, node->regions[0]->yields) {
        Fold fold = (Fold)a->folds.items[yield_index];
        if (fold)
            demand_fold(node, fold, yield->dtype);
        add_result(node, yield->dtype, fold ? reduced : a->shape);
    }
}

static void evaluate_nest(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Attributes *a = &node->attributes;
    Tensor points = evaluate_type(e, &(Value){.shape = a->shape});
    const Tensor **yields = evaluate_region(e, node->regions[0], operands);
    for (int i = 0; yields && i < node->results.count; i++) {
        results[i] = evaluator_keep(e, tensor_broadcast(yields[i], points.rank, points.dims));
        if (a->folds.items[i])
            results[i] = reduce_tensor(e, results[i], a->axes, (Fold)a->folds.items[i]);
    }
}

static void infer_panel(Node *node) {
    const Attributes *a = &node->attributes;
    int parameters = node->operands.count - 1 - a->masked;
    DEMAND(node, a->gates >= 1 && a->gates <= parameters, "expected an input and the weights of %d gates", a->gates);
    demand_formula(node, parameters);
    const Value *x = operand_of(node, 0), *weights = operand_of(node, 1), *lengths = LAST(node->operands);
    Shape shape = product_shape(node, x, weights);
    for (int i = 0; i < parameters; i++) {
        const Value *operand = operand_of(node, i + 1);
        if (i < a->gates)
            DEMAND(node, has_type(operand, weights->dtype, weights->shape), "the gates' weights differ in type");
        else
            demand_broadcast(node, operand, shape);
        demand_parameter(node, i, i < a->gates ? product_dtype(x->dtype, weights->dtype) : operand->dtype);
    }
    DEMAND(node, !a->masked || (shape.rank > 2 && has_type(lengths, DTYPE_I64, SHAPE(shape.dims[1]))),
           "expected an i64 length for each row");
    FOR_EACH(yield, node->regions[0]->yields)
        add_result(node, yield->dtype, shape);
}

static void evaluate_panel(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Attributes *a = &node->attributes;
    const Region *formula = node->regions[0];
    const Tensor **arguments = evaluator_list(e, formula->parameters.count);
    for (int i = 0; i < formula->parameters.count; i++)
        arguments[i] = i < a->gates ? multiply_tensors(e, operands[0], operands[i + 1], a->depth) : operands[i + 1];
    const Tensor **yields = evaluate_region(e, formula, arguments);
    for (int i = 0; yields && i < node->results.count; i++)
        results[i] = evaluator_keep(e, tensor_broadcast(yields[i], arguments[0]->rank, arguments[0]->dims));
}

const Primitive FUSED_PRIMITIVES[OP_COUNT] = {
    [OP_NEST] = {"nest", ANY_COUNT, 1, USES(shape) | USES(axes) | USES(folds), infer_nest, evaluate_nest},
    [OP_PANEL] = {"panel", ANY_COUNT, 1, USES(depth) | USES(gates) | USES(masked), infer_panel, evaluate_panel},
};
