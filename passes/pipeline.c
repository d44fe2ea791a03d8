/* The order of the passes. */
#include "ir/stage.h"
#include "passes/passes.h"

/* In the order of their first rows. docs/passes.md says what each does. */
PassFunction simplify, roll_loops, guard, lower_same_padding, stream, choose_layouts, fold_affine, share_mirrored,
    factor_fourier, split_gates, hoist, merge_matmuls, fold_embeddings, defer_softmax, narrow_weights,
    keep_half_weights, fuse_gates, skip_padding, fuse, block_time, tile_attention;

/* clang-format off */
const Pass PIPELINE[] = {
    {"simplify", simplify},
    {"roll-loops", roll_loops},
    {"simplify", simplify},
    {"guard", guard},
    {"lower-same-padding", lower_same_padding},
    {"stream", stream},
    {"choose-layouts", choose_layouts},
    {"fold-affine", fold_affine},
    {"share-mirrored", share_mirrored},
    {"factor-fourier", factor_fourier},
    {"split-gates", split_gates},
    {"hoist", hoist},
    {"merge-matmuls", merge_matmuls},
    {"fold-embeddings", fold_embeddings},
    {"simplify", simplify},
    {"defer-softmax", defer_softmax},
    {"narrow-weights", narrow_weights},
    {"keep-half-weights", keep_half_weights},
    {"fuse-gates", fuse_gates},
    {"skip-padding", skip_padding},
    {"fuse", fuse},
    {"block-time", block_time},
    {"tile-attention", tile_attention},
    {NULL, NULL},
};
/* clang-format on */

Graph *pass_run(const Pass *pass, Graph *graph, const PassOptions *options) {
    StageMemory memory;
    stage_begin(&memory);
    const Graph *result = pass->run(graph, options);
    Graph *saved = stage_end(&memory, result == graph ? NULL : result);
    return saved ? saved : graph;
}

const Pass *pass_named(const char *name) {
    for (const Pass *pass = PIPELINE; pass->name; pass++)
        if (same_string(pass->name, name))
            return pass;
    return NULL;
}
