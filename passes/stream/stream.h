/* --stream: turns a graph over whole sequences into one over chunks. docs/streaming.md has the promises. */
#ifndef ENCC_PASSES_STREAM_STREAM_H
#define ENCC_PASSES_STREAM_STREAM_H

#include "passes/passes.h"

PassFunction stream;

/* Lines for a person: the state's size, and each output's rate and delay. The graph is one that the pass would take. */
const char *stream_summary(const Graph *graph, const PassOptions *options);

#endif
