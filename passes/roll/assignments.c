/* `result[t] = h` carries the whole result as a state and copies it at every step. If nothing else reads that state,
 * the step can output its indices and updates, and one scatter after the loop applies them in the same order.
 * Where the index is the position, the updates are simply the rows of the result. */
#include "passes/roll/roll.h"

typedef struct Assignment {
    int state;
    const Node *scatter;
    Nodes before, after; /* the views that lead from the state to the scatter, and back; each last to first */
} Assignment;

static Value *skip_views(const Step *step, Value *value, Nodes *views) {
    while (value->region == step->body && value->uses == 1 &&
           (value_made_by(value, OP_RESHAPE) || value_made_by(value, OP_TRANSPOSE))) {
        PUSH(*views, value->node);
        value = value->node->operands.items[0];
    }
    return value;
}

/* Whether the views after the scatter undo those before it. */
static bool views_cancel(const Assignment *found) {
    if (found->before.count != found->after.count)
        return false;
    FOR_EACH(view, found->before) {
        const Node *back = found->after.items[found->after.count - 1 - view_index];
        if (view->op != back->op || !shape_equal(view->operands.items[0]->shape, back->results.items[0]->shape))
            return false;
        FOR_EACH(axis, view->attributes.order)
            if (back->attributes.order.items[axis] != axis_index)
                return false;
    }
    return true;
}

static bool is_assignment(const Step *step, int state, Assignment *found) {
    *found = (Assignment){state};
    const Value *written = skip_views(step, step->next_states.items[state], &found->after);
    found->scatter = value_made_by(written, OP_SCATTER);
    if (!found->scatter || written->region != step->body || written->uses != 1)
        return false;
    const Value *read = skip_views(step, found->scatter->operands.items[0], &found->before);
    Size count = found->scatter->operands.items[1]->shape.dims[0];
    return read == step->states.items[state] && read->uses == 1 && views_cancel(found) &&
           written->shape.rank + 1 < MAX_RANK && step_role(step, literal_size(count)) == ROLE_INVARIANT;
}

static Value *apply_views(Rewriter *r, Nodes views, Value *value) {
    for (int i = views.count - 1; i >= 0; i--)
        value = rewrite_copy(r, views.items[i], VALUES(value)).items[0];
    return value;
}

/* [length, count, ...] as [length * count, ...], in the order of the steps. */
static Value *in_order(Builder *b, const Step *step, Value *sequence) {
    if (step->node->attributes.reverse)
        sequence = build_flip(b, sequence, 0);
    Size count = shape_product(sequence->shape, 0, 2);
    return build_reshape(b, sequence, shape_with(shape_remove(sequence->shape, 0), 0, count));
}

/* The updates between the rows that they leave alone, or NULL unless the index is plus or minus the position. */
static Value *as_rows(Rewriter *r, const Step *step, const Node *scatter, Value *target, Value *updates) {
    Builder *b = &r->builder;
    const Size *index = value_sizes(scatter->operands.items[1]);
    int64_t slope;
    Size first, length = updates->shape.dims[0], rows = target->shape.dims[0];
    if (!index || !size_is(updates->shape.dims[1], 1) || scatter->attributes.fold != FOLD_NONE ||
        !size_is_linear_in(index[0], step->node->attributes.symbol, &slope, &first) || (slope != 1 && slope != -1) ||
        step_role(step, literal_size(first)) != ROLE_INVARIANT)
        return NULL;
    first = rewritten_size(r, first);
    if (slope < 0)
        first = size_subtract(first, size_plus(length, -1));
    Size end = size_add(first, length);
    if (!size_is(size_at_most(size_of(0), first), 1) || !size_is(size_at_most(end, rows), 1))
        return NULL;
    updates = build_squeeze(b, updates, 1);
    return build_concat(b,
                        VALUES(build_slice(b, target, 0, size_of(0), first),
                               slope < 0 ? build_flip(b, updates, 0) : updates,
                               build_slice(b, target, 0, end, size_subtract(rows, end))),
                        0);
}

static Value *assign_all(Rewriter *r, const Step *step, const Assignment *found, Value *initial, Values sequences) {
    Builder *b = &r->builder;
    b->origin = found->scatter->origin;
    Value *target = apply_views(r, found->before, initial);
    Value *written = as_rows(r, step, found->scatter, target, sequences.items[1]);
    if (!written)
        written = build_scatter(b, target, in_order(b, step, sequences.items[0]), in_order(b, step, sequences.items[1]),
                                found->scatter->attributes.fold);
    return apply_views(r, found->after, written);
}

static bool collect(Rewriter *r, Node *node, Values operands) {
    const Attributes *a = &node->attributes;
    if (node->op != OP_RECURRENCE || a->block || a->masked || a->stops)
        return false;
    Step step = step_of(node);
    LIST(Assignment) assignments = {0};
    for (int state = 0; state < a->states && !step.keeps_checks; state++) {
        Assignment found;
        if (is_assignment(&step, state, &found))
            PUSH(assignments, found);
    }
    if (!assignments.count)
        return false;
    /* The states stay for now. Nothing uses them afterwards, so they are pruned. */
    Loop loop = step_loop(r, &step, operands);
    step_begin(r, &step, &loop);
    rewrite_replace_all(r, step.states, loop.states);
    rewrite_replace_all(r, step.elements, loop.elements);
    FOR_EACH(inner, step.body->nodes)
        rewrite_node(r, inner);
    Values outputs = rewritten_all(r, step.outputs);
    FOR_EACH(found, assignments) {
        PUSH(outputs, rewritten(r, found.scatter->operands.items[1]));
        PUSH(outputs, rewritten(r, found.scatter->operands.items[2]));
    }
    Values results = step_end(r, &step, &loop, rewritten_all(r, step.next_states), outputs);
    rewrite_replace_all(r, node->results, results);
    FOR_EACH(found, assignments) {
        int first = node->results.count + (2 * found_index);
        rewrite_replace(
            r, node->results.items[found.state],
            assign_all(r, &step, &found, operands.items[found.state], values_between(results, first, first + 2)));
    }
    *(bool *)r->context = true;
    return true;
}

Graph *collect_assignments(Graph *graph, bool *changed) { return rewrite_graph(graph, collect, changed); }
