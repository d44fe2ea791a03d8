/* The passes, IR to IR, and the one table that orders them (pipeline.c). */
#ifndef ENCC_PASSES_PASSES_H
#define ENCC_PASSES_PASSES_H

#include "ir/graph.h"

typedef enum WeightFormat { WEIGHTS_AS_GIVEN, WEIGHTS_F16, WEIGHTS_INT8 } WeightFormat;

typedef struct PassOptions {
    const char *stream;      /* --stream: a dimension's name, or NULL */
    int64_t stream_multiple; /* --stream-multiple: what divides every stream's length; 0 if not given */
    WeightFormat weights;
    Strings keep_float;       /* --keep-float: names of nodes */
    bool keep_float_may_miss; /* a name that fits no node is no error, as when compiling part of a model */
    bool check_finite;
    double clamp_state; /* 0 if not asked for */
} PassOptions;

/* Returns a pruned graph, which is the same one if the options give the pass nothing to do. */
typedef Graph *PassFunction(Graph *graph, const PassOptions *options);

typedef struct Pass {
    const char *name;
    PassFunction *run;
} Pass;

/* Runs the pass as a stage (ir/stage.h). The result is the same graph, or one that shares no memory with it. */
Graph *pass_run(const Pass *pass, Graph *graph, const PassOptions *options);

/* NULL if there is none of that name. */
const Pass *pass_named(const char *name);

/* In order, ending with a NULL name. A pass may appear more than once. */
extern const Pass PIPELINE[];

#endif
