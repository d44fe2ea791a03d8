/* The order of the passes. */
#include "passes/passes.h"

PassFunction simplify, lower_same_padding;

/* clang-format off */
const Pass PIPELINE[] = {
    {"simplify", simplify},
    {"lower-same-padding", lower_same_padding},
    {"simplify", simplify},
    {NULL, NULL},
};
/* clang-format on */

const Pass *pass_named(const char *name) {
    for (const Pass *pass = PIPELINE; pass->name; pass++)
        if (same_string(pass->name, name))
            return pass;
    return NULL;
}
