/* The IR as text. What is printed parses, and then prints the same. Large constants appear by type and hash. */
#ifndef ENCC_IR_TEXT_H
#define ENCC_IR_TEXT_H

#include "ir/graph.h"
#include "support/files.h"

const char *graph_text(const Graph *graph);

/* Fails with the line and what was expected. Nothing is folded. */
Graph *graph_parse(Bytes text);

#endif
