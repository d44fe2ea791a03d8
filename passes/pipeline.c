/* The order of the passes. */
#include "passes/passes.h"

PassFunction fuse_gates, fuse;
PassFunction roll_loops, guard, split_gates, hoist;
PassFunction stream;
PassFunction simplify, lower_same_padding, choose_layouts, fold_affine, merge_matmuls;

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
    {"split-gates", split_gates},
    {"hoist", hoist},
    {"merge-matmuls", merge_matmuls},
    {"simplify", simplify},
    {"fuse-gates", fuse_gates},
    {"fuse", fuse},
    {NULL, NULL},
};
/* clang-format on */

const Pass *pass_named(const char *name) {
    for (const Pass *pass = PIPELINE; pass->name; pass++)
        if (same_string(pass->name, name))
            return pass;
    return NULL;
}
