/* The verifier. */
#ifndef ENCC_IR_VERIFY_H
#define ENCC_IR_VERIFY_H

#include "ir/graph.h"

/* Fails unless every value and symbol is defined before its uses and in their scope, and every type follows its
 * primitive's rule. `stage` names what made the graph, for the message. */
void graph_verify(const Graph *graph, const char *stage);

#endif
