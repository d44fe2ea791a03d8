/* IR to machine code. Nothing outside this folder knows LLVM. */
#ifndef ENCC_BACKEND_BACKEND_H
#define ENCC_BACKEND_BACKEND_H

#include "backend/link/link.h"
#include "ir/graph.h"

typedef struct BackendOptions {
    const char *target; /* as for --target; NULL gives code for every processor of this architecture */
    const char *name;   /* the library exports NAME_entry; NULL means "encc" */
    bool profile;       /* it also exports NAME_profile (runtime/profile.h) */
} BackendOptions;

bool backend_knows_target(const char *target);

/* Takes any verified graph without SAME padding; the fusing passes only make it faster.
 * The graph's constants are read when the program's weights are written, and not after. */
Program backend_compile(const Graph *graph, const BackendOptions *options);

const char *backend_llvm_text(const Graph *graph, const BackendOptions *options);
const char *backend_assembly(const Graph *graph, const BackendOptions *options);

/* A buffer of the workspace, for views of the plan. Sizes and offsets are those of size_estimate. */
typedef struct PlannedBuffer {
    const Value *value; /* NULL for scratch space */
    int64_t offset, bytes;
    int first_step, last_step;
} PlannedBuffer;
typedef LIST(PlannedBuffer) PlannedBuffers;

PlannedBuffers backend_workspace_layout(const Graph *graph);

#endif
