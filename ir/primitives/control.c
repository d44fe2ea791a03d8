/* Primitives that define sizes, check them, branch and loop. */
#include "ir/primitives/family.h"

static void infer_measure(Node *node) {
    const Symbol *symbol = node->attributes.symbol;
    DEMAND(node, is_scalar_of(operand_of(node, 0), DTYPE_I64), "expected an i64 scalar");
    DEMAND(node, symbol && symbol->kind != SYMBOL_DIMENSION, "it must define a planned or running symbol");
}

static void evaluate_measure(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    (void)results;
    const Symbol *symbol = node->attributes.symbol;
    int64_t number = tensor_integer(operands[0], 0);
    int64_t lowest = evaluate_size(e, symbol->lowest), highest = evaluate_size(e, symbol->highest);
    number = number < lowest ? lowest : number;
    evaluator_bind(e, symbol, number > highest ? highest : number);
}

static void infer_check(Node *node) { demand_failure(node); }

static void evaluate_check(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    (void)operands, (void)results;
    if (evaluate_size(e, node->attributes.condition))
        return;
    int64_t shown[MAX_SHOWN] = {0};
    FOR_EACH(size, node->attributes.shown)
        shown[size_index] = evaluate_size(e, size);
    evaluator_stop(e, node, shown);
}

/* A result's sizes must make sense outside the region that yields it. */
static void demand_outer_sizes(const Node *node, const Region *region, Shape shape) {
    for (int i = 0; i < shape.rank; i++) {
        Size size = shape.dims[i];
        if (!size->running)
            continue;
        const Attributes *a = &node->attributes;
        bool inner = (a->symbol && size_mentions(size, a->symbol)) || (a->extent && size_mentions(size, a->extent));
        FOR_EACH(measure, region->nodes)
            inner |= measure->op == OP_MEASURE && size_mentions(size, measure->attributes.symbol);
        DEMAND(node, !inner, "the size %s of a result is known only inside", size_text(size));
    }
}

static void infer_if(Node *node) {
    const Region *yes = node->regions[0], *no = node->regions[1];
    DEMAND(node, is_scalar_of(operand_of(node, 0), DTYPE_BOOL), "the condition must be a bool scalar");
    DEMAND(node, !yes->parameters.count && !no->parameters.count, "a branch takes no parameters");
    DEMAND(node, yes->yields.count == no->yields.count, "the branches yield %d and %d values", yes->yields.count,
           no->yields.count);
    const Size *condition = value_sizes(operand_of(node, 0));
    FOR_EACH(first, yes->yields) {
        const Value *second = no->yields.items[first_index];
        DEMAND(node,
               first->dtype == second->dtype &&
                   (condition ? first->shape.rank == second->shape.rank : shape_equal(first->shape, second->shape)),
               "the branches yield %s and %s", value_type_text(first), value_type_text(second));
        demand_outer_sizes(node, yes, first->shape);
        demand_outer_sizes(node, no, second->shape);
        Shape shape = first->shape;
        for (int i = 0; condition && i < shape.rank; i++)
            if (shape.dims[i] != second->shape.dims[i])
                shape.dims[i] = size_select(*condition, shape.dims[i], second->shape.dims[i]);
        add_result(node, first->dtype, shape);
    }
}

static void evaluate_if(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Tensor **yields = evaluate_region(e, node->regions[tensor_integer(operands[0], 0) ? 0 : 1], NULL);
    for (int i = 0; yields && i < node->results.count; i++)
        results[i] = yields[i];
}

static void demand_loop_attributes(const Node *node) {
    const Attributes *a = &node->attributes;
    const Region *step = node->regions[0];
    DEMAND(node, a->symbol && a->symbol->kind == SYMBOL_RUNNING, "its position must be a running symbol");
    DEMAND(node, a->block ? a->extent && a->extent->kind == SYMBOL_RUNNING && a->extent != a->symbol : !a->extent,
           "a running symbol for the extent goes with a block");
    DEMAND(node, a->length->highest >= 0, "the length is negative");
    DEMAND(node, !a->block || a->block->highest > 0, "the block must be positive");
    DEMAND(node, !a->masked || (!a->block && !a->stops), "a masked recurrence has no block and does not stop");
    DEMAND(node, !a->divisible || a->block, "only a recurrence with a block is divisible");
    DEMAND(node, step->parameters.count == node->operands.count - a->masked,
           "the step needs a parameter for each state and sequence");
    DEMAND(node, a->states >= 0 && a->states <= step->parameters.count && a->states <= step->yields.count,
           "the step must take and yield %d states", a->states);
    DEMAND(node, !a->stops || (a->states > 0 && is_scalar_of(operand_of(node, 0), DTYPE_BOOL)),
           "to stop, state 0 must be a bool scalar");
}

static void demand_rows(const Node *node, Values values) {
    const Value *lengths = LAST(node->operands);
    DEMAND(node, lengths->dtype == DTYPE_I64 && lengths->shape.rank == 1, "the row lengths must be an i64 vector");
    FOR_EACH(value, values)
        DEMAND(node, value->shape.rank > 0 && value->shape.dims[0] == lengths->shape.dims[0],
               "%s does not have %s rows", value_type_text(value), size_text(lengths->shape.dims[0]));
}

/* The shape of the sequence that has this element. */
static Shape sequence_shape(const Node *node, const Value *element) {
    const Attributes *a = &node->attributes;
    if (!a->block)
        return shape_insert(element->shape, 0, a->length);
    DEMAND(node, element->shape.rank > 0 && element->shape.dims[0] == a->extent->size,
           "the element %s does not start with the extent", value_type_text(element));
    return shape_with(element->shape, 0, a->length);
}

static void infer_recurrence(Node *node) {
    const Region *step = node->regions[0];
    int states = node->attributes.states;
    demand_loop_attributes(node);
    if (node->attributes.masked) {
        demand_rows(node, step->parameters);
        demand_rows(node, step->yields);
    }
    FOR_EACH(parameter, step->parameters) {
        Shape shape = parameter_index < states ? parameter->shape : sequence_shape(node, parameter);
        DEMAND(node, has_type(operand_of(node, parameter_index), parameter->dtype, shape),
               "operand %d does not fit the parameter %s", parameter_index, value_type_text(parameter));
    }
    FOR_EACH(yield, step->yields) {
        Shape shape = yield_index < states ? yield->shape : sequence_shape(node, yield);
        DEMAND(node, yield_index >= states || has_type(operand_of(node, yield_index), yield->dtype, shape),
               "state %d becomes %s", yield_index, value_type_text(yield));
        demand_outer_sizes(node, step, shape);
        add_result(node, yield->dtype, shape);
    }
}

/* Copies the rows that have not ended at this position; all of them if there are no lengths. */
static void copy_active_rows(const Tensor *target, const Tensor *source, const Tensor *lengths, int64_t position) {
    if (!lengths)
        tensor_copy(target, source);
    for (int64_t row = 0; lengths && row < lengths->dims[0]; row++)
        if (position < tensor_integer(lengths, row)) {
            Tensor into = tensor_pick(target, 0, row), from = tensor_pick(source, 0, row);
            tensor_copy(&into, &from);
        }
}

static Tensor element_of(const Node *node, const Tensor *sequence, int64_t position, int64_t extent) {
    return node->attributes.block ? tensor_slice(sequence, 0, position, extent, 1) : tensor_pick(sequence, 0, position);
}

/* The states live in `results`. The step gets copies of them, since what it yields may be views of what it took. */
static void take_step(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results,
                      int64_t position, int64_t extent) {
    const Attributes *a = &node->attributes;
    const Region *step = node->regions[0];
    const Tensor **arguments = evaluator_list(e, step->parameters.count);
    evaluator_bind(e, a->symbol, position);
    if (a->extent)
        evaluator_bind(e, a->extent, extent);
    for (int i = 0; i < a->states; i++) {
        arguments[i] = evaluator_new(e, step->parameters.items[i]);
        tensor_copy(arguments[i], results[i]);
    }
    for (int i = a->states; i < step->parameters.count; i++)
        arguments[i] = evaluator_keep(e, element_of(node, operands[i], position, extent));
    const Tensor **yields = evaluate_region(e, step, arguments);
    for (int i = 0; yields && i < step->yields.count; i++) {
        Tensor place = i < a->states ? *results[i] : element_of(node, results[i], position, extent);
        copy_active_rows(&place, yields[i], a->masked ? operands[node->operands.count - 1] : NULL, position);
    }
}

static void evaluate_recurrence(Evaluator *e, const Node *node, const Tensor *const *operands, const Tensor **results) {
    const Attributes *a = &node->attributes;
    int64_t length = evaluate_size(e, a->length), block = a->block ? evaluate_size(e, a->block) : 1;
    if (length < 0 || (length > 0 && block < 1)) {
        evaluator_reject(e, node, "the length is negative, or the block is not positive");
        return;
    }
    FOR_EACH(result, node->results)
        results[result_index] = evaluator_new(e, result);
    for (int i = 0; i < a->states; i++)
        tensor_copy(results[i], operands[i]);
    Arena *outer = e->arena, temporaries = {0};
    e->arena = &temporaries;
    int64_t steps = length ? (length - 1) / block + 1 : 0;
    for (int64_t i = 0; i < steps && !e->status && (!a->stops || tensor_integer(results[0], 0)); i++) {
        int64_t position = (a->reverse ? steps - 1 - i : i) * block;
        take_step(e, node, operands, results, position, length - position < block ? length - position : block);
        arena_release(&temporaries);
    }
    e->arena = outer;
}

const Primitive CONTROL_PRIMITIVES[OP_COUNT] = {
    [OP_MEASURE] = {"measure", 1, 0, USES(symbol), infer_measure, evaluate_measure},
    [OP_CHECK] = {"check", 0, 0, USES(condition) | USES(status) | USES(message) | USES(shown), infer_check,
                  evaluate_check},
    [OP_IF] = {"if", 1, 2, 0, infer_if, evaluate_if},
    [OP_RECURRENCE] = {"recurrence", ANY_COUNT, 1,
                       USES(length) | USES(states) | USES(reverse) | USES(masked) | USES(stops) | USES(block) |
                           USES(divisible) | USES(symbol) | USES(extent) | USES(start),
                       infer_recurrence, evaluate_recurrence},
};
