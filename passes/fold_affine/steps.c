/* Affine steps and their composition.
 *
 * Moving a bias past a scale or a matmul leaves an error of the bias's size times the float's precision, even where the
 * exact result is small. So only modest biases move, and masks of -1e9 or infinity stay as they are. */
#include "passes/fold_affine/affine.h"
#include "passes/magnitude.h"

static const double LARGEST_FACTOR = 0x1p20, LARGEST_BIAS = 64;

static bool is_constant_within(const Value *value, int *budget) {
    if (!value->node || value->node->regions[0] || --*budget < 0)
        return value->tensor != NULL;
    FOR_EACH(operand, value->node->operands)
        if (!is_constant_within(operand, budget))
            return false;
    return shape_is_static(value->shape);
}

static bool is_constant(const Value *value) { return is_constant_within(value, &(int){4 * MAX_AFFINE_DEPTH}); }

bool is_rank_two_weights(const Value *weights, DType dtype) {
    return weights->dtype == dtype && dtype_is_float(dtype) && weights->shape.rank == 2 && is_constant(weights);
}

const Node *sole_maker(const Folder *f, const Value *value) {
    return value->region == f->b->region && !map_get_pointer(&f->shared, value) ? value->node : NULL;
}

static bool is_at_most(const Value *constant, double limit) {
    return !constant || !value_constant(constant) || magnitudes_within(constant->tensor, 0, limit);
}

static bool fits_within(const Value *small, const Value *large) {
    for (int i = 0; i < small->shape.rank; i++)
        if (!size_is(small->shape.dims[i], 1) && (!large->shape.rank || small->shape.dims[i] != large->shape.dims[i]))
            return false;
    return true;
}

Affine affine_step(Builder *b, Op op, Values operands) {
    if ((op != OP_ADD && op != OP_SUB && op != OP_MUL) || !dtype_is_float(operands.items[0]->dtype))
        return (Affine){0};
    bool on_left = is_constant(operands.items[0]);
    Value *constant = operands.items[!on_left], *x = operands.items[on_left];
    if (on_left == is_constant(operands.items[1]) || !fits_within(constant, x) ||
        constant->shape.rank > x->shape.rank || !is_at_most(constant, LARGEST_FACTOR))
        return (Affine){0};
    if (op == OP_MUL)
        return (Affine){x, .scale = constant};
    if (op == OP_SUB && on_left)
        return (Affine){x, literal_real(x->dtype, -1), constant};
    return (Affine){x, .bias = op == OP_SUB ? build_unary(b, OP_NEG, constant) : constant};
}

static Value *combine(Builder *b, Op op, Value *x, Value *y, bool *fine) {
    if (!x || !y)
        return x ? x : y;
    *fine &= fits_within(x, y) || fits_within(y, x);
    return *fine ? build_binary(b, op, x, y) : x;
}

Affine affine_compose(Builder *b, Affine first, Affine second) {
    bool fine = true;
    Value *scale = combine(b, OP_MUL, first.scale, second.scale, &fine);
    Value *moved = first.bias ? combine(b, OP_MUL, first.bias, second.scale, &fine) : NULL;
    Value *bias = combine(b, OP_ADD, moved, second.bias, &fine);
    fine = fine && is_at_most(scale, LARGEST_FACTOR) && is_at_most(moved, LARGEST_BIAS);
    /* A product of many small scales could vanish. */
    if (fine && first.scale && second.scale && value_constant(scale))
        fine = magnitudes_within(scale->tensor, 0x1p-60, LARGEST_FACTOR);
    return fine ? (Affine){first.x, scale, bias} : (Affine){0};
}

Value *reshape_constant(Builder *b, Value *constant, Shape from, Shape to) {
    Shape narrow;
    if (!constant->shape.rank)
        return constant;
    if (follow_reshape(constant->shape, from, to, &narrow))
        return build_reshape(b, constant, narrow);
    /* When the last axes are flattened, the constant is written out along all of them. */
    Shape wide = constant->shape, flat = from;
    for (int axis = from.rank - 1; to.rank && axis >= 0 && size_is_constant(from.dims[axis]); axis--) {
        wide.dims[axis] = from.dims[axis];
        if (shape_product(from, axis, from.rank) != to.dims[to.rank - 1] || !size_is(shape_product(wide, 0, axis), 1))
            continue;
        flat = SHAPE(shape_count(wide));
        while (flat.rank < to.rank)
            flat = shape_insert(flat, 0, size_of(1));
        return build_reshape(b, build_broadcast(b, constant, wide), flat);
    }
    return NULL;
}
