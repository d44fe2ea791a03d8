/* The order of the passes. */
#include "passes/passes.h"

PassFunction factor_fourier, fold_embeddings, narrow_weights, fuse_gates, fuse, block_time, tile_attention;
PassFunction roll_loops, guard, split_gates, hoist;
PassFunction stream, defer_softmax;
PassFunction simplify, lower_same_padding, choose_layouts, fold_affine, merge_matmuls, keep_half_weights;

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
    {"fuse", fuse},
    {"block-time", block_time},
    {"tile-attention", tile_attention},
    {NULL, NULL},
};
/* clang-format on */

const Pass *pass_named(const char *name) {
    for (const Pass *pass = PIPELINE; pass->name; pass++)
        if (same_string(pass->name, name))
            return pass;
    return NULL;
}
