/* simplify: rebuilding folds constants, merges equal nodes and drops dead ones. */
#include "ir/rewrite.h"
#include "passes/passes.h"

Graph *simplify(Graph *graph, const PassOptions *options) {
    (void)options;
    return rewrite_graph(graph, NULL, NULL);
}
