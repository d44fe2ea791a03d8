/* The IR as text. What is printed parses, and then prints the same. Large constants appear by type and hash.
 * docs/ir.md describes the form. */
#ifndef ENCC_IR_TEXT_H
#define ENCC_IR_TEXT_H

#include "ir/graph.h"
#include "support/files.h"

const char *graph_text(const Graph *graph);
/* The same, and maps the address of each Value that the text names to that name, such as "%12". */
const char *graph_text_and_names(const Graph *graph, Map *names);

/* Fails with the line and what was expected. Nothing is folded or dropped; the graph is verified and its uses are
 * counted. */
Graph *graph_parse(Bytes text);

#endif
