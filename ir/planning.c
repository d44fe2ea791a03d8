#include "ir/planning.h"

bool node_is_planned(const Node *node) {
    if (node->parent->parent)
        return false;
    if (node->op == OP_MEASURE)
        return node->attributes.symbol->kind == SYMBOL_PLANNED;
    if (node->op != OP_CHECK || node->attributes.condition->running)
        return false;
    FOR_EACH(size, node->attributes.shown)
        if (size->running)
            return false;
    return true;
}

static void mark(Value *value, void *context) {
    if (value->node)
        map_put_pointer(context, value->node, value->node);
}

/* Walks backwards, so each node's users have been seen. What only `plan` uses is left out of `run`. */
Phases graph_phases(const Graph *graph) {
    Map for_plan = {0}, for_run = {0};
    FOR_EACH(output, graph->body->yields)
        mark(output, &for_run);
    for (int i = graph->body->nodes.count - 1; i >= 0; i--) {
        Node *node = graph->body->nodes.items[i];
        if (node_is_planned(node) || map_get_pointer(&for_plan, node)) {
            map_put_pointer(&for_plan, node, node);
            node_visit_inputs(node, mark, &for_plan);
        } else {
            map_put_pointer(&for_run, node, node);
        }
        if (map_get_pointer(&for_run, node))
            node_visit_inputs(node, mark, &for_run);
    }
    Phases phases = {0};
    FOR_EACH(node, graph->body->nodes) {
        if (map_get_pointer(&for_plan, node))
            PUSH(phases.planning, node);
        if (map_get_pointer(&for_run, node))
            PUSH(phases.running, node);
    }
    return phases;
}
