/* Shapes are measured an element at a time, each traced back through the concats and elementwise nodes that built the
 * vector. So in [batch, max(lengths), -1] only the middle element becomes a new symbol. */
#include "frontend/operators/measures.h"
#include "frontend/operators/operands.h"

/* Exporters' shape arithmetic is a few nodes deep. */
enum { MAX_TRACED_DEPTH = 6 };

static int64_t count_of(const Value *x) { return shape_count(x->shape)->constant; }

/* One element, as a scalar, of a tensor of a static shape. */
static Value *element_at(Builder *b, Value *x, int64_t index, int depth) {
    const Node *node = x->shape.rank && depth < MAX_TRACED_DEPTH ? x->node : NULL;
    for (int i = 0; node && i < node->operands.count; i++)
        if (!shape_is_static(node->operands.items[i]->shape))
            node = NULL;
    if (node && node->op == OP_RESHAPE)
        return element_at(b, node->operands.items[0], index, depth + 1);
    if (node && node->op == OP_CONCAT && node->attributes.axis == 0)
        FOR_EACH(part, node->operands) {
            if (index < count_of(part))
                return element_at(b, part, index, depth + 1);
            index -= count_of(part);
        }
    if (node && op_is_elementwise(node->op) && node->op != OP_EXPECT && x->shape.rank == 1) {
        Values operands = {0};
        FOR_EACH(operand, node->operands)
            PUSH(operands, element_at(b, operand, count_of(operand) == 1 ? 0 : index, depth + 1));
        return build_node(b, &(Node){node->op, node->attributes, operands}).items[0];
    }
    return x->shape.rank ? build_pick(b, flattened(b, x), 0, size_of(index)) : x;
}

typedef struct Bound {
    Size lowest, highest;
    Status status; /* of a call that exceeds it; STATUS_OK clamps */
    const char *message;
} Bound;

static Size measured_element(Builder *b, Value *element, Bound bound) {
    const Size *planned = build_measure(b, element, NULL, NULL);
    if (planned)
        return *planned;
    element = build_cast(b, element, DTYPE_I64);
    if (bound.status != STATUS_OK) {
        Value *highest = literal_size(bound.highest);
        Value *valid = build_binary(b, OP_AND, build_binary(b, OP_LESS_EQUAL, literal_size(bound.lowest), element),
                                    build_binary(b, OP_LESS_EQUAL, element, highest));
        element = build_expect(b, element, valid, bound.status, bound.message, element, highest);
    }
    return *build_measure(b, element, bound.lowest, bound.highest);
}

static Sizes measured(Call *call, Value *x, Bound bound, const char *what) {
    if (value_is_literal(x) || dtype_is_float(x->dtype) || !shape_is_static(x->shape) ||
        count_of(x) > MAX_LITERAL_SIZES)
        return sizes_of_value(call, x, what);
    Sizes sizes = {0};
    for (int64_t i = 0; i < count_of(x); i++)
        PUSH(sizes, measured_element(call->b, element_at(call->b, x, i, 0), bound));
    return sizes;
}

Sizes clamped_sizes(Call *call, Value *x, Size lowest, Size highest, const char *what) {
    return measured(call, x, (Bound){lowest, highest}, what);
}

Sizes sizes_up_to(Call *call, Value *x, Size highest, const char *what) {
    const char *message = format("%s: expected 0 to " SHOWN_1 ", got " SHOWN_0, what);
    return measured(call, x, (Bound){size_of(0), highest, STATUS_VALUE, message}, what);
}

Sizes unbounded_sizes(Call *call, Value *x, const char *what) {
    if (value_is_literal(x))
        return sizes_of_value(call, x, what);
    Size largest = size_of(1);
    FOR_EACH(port, call->b->graph->body->parameters)
        for (int axis = 0; axis < port->shape.rank; axis++)
            largest = size_max(largest, port->shape.dims[axis]);
    const char *message =
        format("%s depends on values: expected 0 to " SHOWN_1 ", the largest size of an input, got " SHOWN_0, what);
    return measured(call, x, (Bound){size_of(0), largest, STATUS_LIMIT, message}, what);
}
