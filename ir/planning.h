/* Which of a graph's top-level nodes `plan` computes, and which `run` does. */
#ifndef ENCC_IR_PLANNING_H
#define ENCC_IR_PLANNING_H

#include "ir/graph.h"

/* Both are in the body's order. A node that both need is in both. */
typedef struct Phases {
    Nodes planning; /* the measures of planned symbols with all that they need, and the checks of planned sizes */
    Nodes running;
} Phases;

Phases graph_phases(const Graph *graph);

/* Whether the node is a top-level measure or check that `plan` settles. */
bool node_is_planned(const Node *node);

#endif
