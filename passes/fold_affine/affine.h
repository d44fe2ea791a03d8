/* What the parts of fold-affine share. A "constant" here may also be a node on constants that are given by hash. */
#ifndef ENCC_PASSES_FOLD_AFFINE_AFFINE_H
#define ENCC_PASSES_FOLD_AFFINE_AFFINE_H

#include "ir/rewrite.h"

/* x * scale + bias. Both are constants that broadcast to x, or NULL. */
typedef struct Affine {
    Value *x, *scale, *bias;
} Affine;

typedef struct Folder {
    Builder *b;
    Map sensitive; /* old values */
    Map shared;    /* new values that have several uses */
    Map elements;  /* old parameters of recurrences, to the Affine that their matmuls must apply */
    bool narrows;  /* whether --weights is given */
} Folder;

/* How far back from one node the pass looks. */
enum { MAX_AFFINE_DEPTH = 12 };

/* The node that made the value, if rebuilding it here replaces it and does not repeat it. */
const Node *sole_maker(const Folder *f, const Value *value);
bool is_rank_two_weights(const Value *weights, DType dtype);

/* The add, sub or mul by a tame constant as an Affine; otherwise one whose x is NULL. */
Affine affine_step(Builder *b, Op op, Values operands);
/* The second after the first, or an Affine whose x is NULL if one step would be larger or less accurate. */
Affine affine_compose(Builder *b, Affine first, Affine second);
/* The constant as it is after a reshape of what it broadcasts to, or NULL. */
Value *reshape_constant(Builder *b, Value *constant, Shape from, Shape to);

/* x as an affine function of something earlier, seen through views, pads and pools. It may be x alone. */
Affine peel_affine(Folder *f, Value *x, int depth);
/* x * scale by changing the weights that made x, or NULL. */
Value *scale_weights(Folder *f, Value *x, Value *scale, int depth);

#endif
