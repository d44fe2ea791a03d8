/* fold-affine: constant scales and biases, such as a batch norm's, go into the weights of a neighbouring matmul.
 *
 * As the graph is rebuilt, steps in a row become one product and one sum, and the product goes back into the weights
 * before it if there are any. A matmul, also one on a recurrence's element, takes in the steps that remain before it.
 */
#include "passes/fold_affine/affine.h"
#include "passes/narrow/grid.h"
#include "passes/passes.h"
#include "passes/sensitive.h"

/* The step together with the product and the sum before it. */
static Value *fold_step(Folder *f, Affine step) {
    bool changed = false;
    for (int i = 0; i < 2 && sole_maker(f, step.x); i++) {
        Affine earlier = affine_step(f->b, step.x->node->op, step.x->node->operands);
        Affine both = earlier.x ? affine_compose(f->b, earlier, step) : earlier;
        if (!both.x)
            break;
        step = both;
        changed = true;
    }
    Value *x = step.scale ? scale_weights(f, step.x, step.scale, 0) : NULL;
    if (!x && !changed)
        return NULL;
    if (!x)
        x = step.scale ? build_binary(f->b, OP_MUL, step.x, step.scale) : step.x;
    return step.bias ? build_binary(f->b, OP_ADD, x, step.bias) : x;
}

static bool varies_only_in_last(const Value *constant, int axes) {
    return !constant || !constant->shape.rank ||
           size_is(shape_product(constant->shape, 0, constant->shape.rank - axes), 1);
}

/* Whether a matmul of this depth can take the step in. */
static bool suits_matmul(Builder *b, Affine a, int depth) {
    return (a.scale || a.bias) && varies_only_in_last(a.scale, depth) && varies_only_in_last(a.bias, depth) &&
           affine_compose(b, a, (Affine){0}).x;
}

/* The constant's element for each row of the weights, in a matrix of the given shape. */
static Value *along_summed_axes(Builder *b, Value *constant, Shape x, int depth, Shape matrix) {
    Shape summed = SCALAR_SHAPE, own = SCALAR_SHAPE;
    for (int i = depth; i > 0; i--) {
        summed = shape_append(summed, x.dims[x.rank - i]);
        own = shape_append(own, constant->shape.rank ? constant->shape.dims[constant->shape.rank - i] : size_of(1));
    }
    return build_reshape(b, build_broadcast(b, build_reshape(b, constant, own), summed), matrix);
}

/* (x * scale + bias) W = x (scale W) + bias W */
static Value *matmul_of_affine(Builder *b, Affine a, Value *weights, int depth) {
    Size k = weights->shape.dims[0];
    Value *scaled = weights;
    if (a.scale)
        scaled =
            build_binary(b, OP_MUL, weights, along_summed_axes(b, a.scale, a.x->shape, depth, SHAPE(k, size_of(1))));
    Value *product = build_matmul(b, a.x, scaled, depth);
    if (!a.bias)
        return product;
    Value *row = along_summed_axes(b, a.bias, a.x->shape, depth, SHAPE(k));
    return build_binary(b, OP_ADD, product, build_matmul(b, row, weights, 1));
}

/* Scaling their rows would take quantised weights off their grid. And narrow products need their input as the model
 * normalised it: rounding errors would grow with its mean and its loudest feature. */
static bool takes_steps_in(const Folder *f, const Value *weights, DType dtype) {
    return !f->narrows && is_rank_two_weights(weights, dtype) && !is_on_grid(weights);
}

static Value *fold_into_matmul(Folder *f, const Node *node, Value *x, Value *weights) {
    const Affine *owed = map_get_pointer(&f->elements, node->operands.items[0]);
    int depth = node->attributes.depth;
    if (owed)
        return matmul_of_affine(f->b, (Affine){x, owed->scale, owed->bias}, weights, depth);
    if (!takes_steps_in(f, weights, x->dtype))
        return NULL;
    Affine a = peel_affine(f, x, 1);
    return suits_matmul(f->b, a, depth) ? matmul_of_affine(f->b, a, weights, depth) : NULL;
}

/* Counts, for each parameter, the matmuls that could apply a step for it. */
static int *count_matmuls(const Folder *f, const Region *step) {
    int *counts = NEW_ARRAY(int, step->parameters.count);
    FOR_EACH(node, step->nodes) {
        const Value *x = node->op == OP_MATMUL ? node->operands.items[0] : NULL;
        if (x && !x->node && x->region == step && node->attributes.depth == 1)
            counts[x->index] += takes_steps_in(f, node->operands.items[1], x->dtype);
    }
    return counts;
}

/* A sequence may serve several recurrences, as in the two directions of a layer. Rows that have ended do not matter,
 * since the step's results for them are dropped. */
static void peel_sequences(Folder *f, const Node *node, Values operands) {
    const Region *step = node->regions[0];
    const int *matmuls = count_matmuls(f, step);
    for (int i = node->attributes.states; i < step->parameters.count; i++) {
        const Value *element = step->parameters.items[i];
        if (matmuls[i] != element->uses)
            continue;
        Affine a = peel_affine(f, operands.items[i], 0);
        if (element->shape.rank + !node->attributes.block > 1 && suits_matmul(f->b, a, 1)) {
            operands.items[i] = a.x;
            map_put_pointer(&f->elements, element, duplicate(&a, sizeof a));
        }
    }
}

static Value *fold(Folder *f, const Node *node, Values operands) {
    if (node->op == OP_MATMUL)
        return fold_into_matmul(f, node, operands.items[0], operands.items[1]);
    if (node->op == OP_RECURRENCE)
        peel_sequences(f, node, operands);
    if (!op_is_elementwise(node->op) || map_get_pointer(&f->sensitive, node->results.items[0]))
        return NULL;
    Affine step = affine_step(f->b, node->op, operands);
    return step.x ? fold_step(f, step) : NULL;
}

static bool fold_node(Rewriter *r, Node *node, Values operands) {
    Folder *f = r->context;
    f->b = &r->builder;
    Value *folded = fold(f, node, operands);
    if (folded)
        rewrite_replace_reshaped(r, node->results.items[0], folded);
    else
        rewrite_copy(r, node, operands);
    FOR_EACH(result, node->results)
        if (result->uses > 1)
            map_put_pointer(&f->shared, rewritten(r, result), result);
    return true;
}

Graph *fold_affine(Graph *graph, const PassOptions *options) {
    Folder f = {.sensitive = find_sensitive_values(graph)};
    f.narrows = options->weights != WEIGHTS_AS_GIVEN;
    return rewrite_graph(graph, fold_node, &f);
}
