/* The header of --header. */
#ifndef ENCC_DRIVER_HEADER_H
#define ENCC_DRIVER_HEADER_H

#include "ir/graph.h"

/* All of encc.h, the entry's declaration, and a constant for each port's index. A NULL name means "encc". */
const char *header_text(const Graph *graph, const char *name);

#endif
