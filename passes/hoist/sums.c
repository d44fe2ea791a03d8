/* A gate is written as (x W + h R) + b as often as in any other order. Each sum in a step is kept as three partial
 * sums, one for each role, so that the bias joins the product that will be hoisted and the step adds just once. */
#include "passes/hoist/hoist.h"

typedef struct Sum {
    Value *terms[ROLE_SERIAL + 1]; /* by role; NULL if there are none */
} Sum;

typedef struct Sums {
    const Step *step; /* the innermost */
    Map of_value;
} Sums;

static Value *add(Builder *b, Value *x, Value *y) {
    if (x && y)
        return build_binary(b, OP_ADD, x, y);
    return x ? x : y;
}

static Sum sum_of(const Sums *sums, const Value *old, Value *value) {
    const Sum *known = map_get_pointer(&sums->of_value, old);
    if (known && old->uses == 1 && old->region == sums->step->body)
        return *known;
    Sum sum = {0};
    sum.terms[step_role(sums->step, old)] = value;
    return sum;
}

static bool regroup(Rewriter *r, Node *node, Values operands) {
    Sums *sums = r->context;
    if (node->op == OP_RECURRENCE) {
        const Step *outer = sums->step, step = step_of(node);
        sums->step = &step;
        rewrite_copy(r, node, operands);
        sums->step = outer;
        return true;
    }
    if (node->op != OP_ADD || !sums->step || node->parent != sums->step->body ||
        step_node_role(sums->step, node) == ROLE_INVARIANT || !dtype_is_float(node->results.items[0]->dtype))
        return false;
    Builder *b = &r->builder;
    Sum left = sum_of(sums, node->operands.items[0], operands.items[0]);
    Sum right = sum_of(sums, node->operands.items[1], operands.items[1]);
    Sum *sum = NEW(Sum);
    for (int role = 0; role < COUNT_OF(sum->terms); role++)
        sum->terms[role] = add(b, left.terms[role], right.terms[role]);
    map_put_pointer(&sums->of_value, node->results.items[0], sum);
    if (!sum->terms[ROLE_SCANNED])
        return false;
    Value *early = add(b, sum->terms[ROLE_SCANNED], sum->terms[ROLE_INVARIANT]);
    return rewrite_replace(r, node->results.items[0], add(b, sum->terms[ROLE_SERIAL], early));
}

Graph *regroup_sums(Graph *graph) { return rewrite_graph(graph, regroup, &(Sums){0}); }
