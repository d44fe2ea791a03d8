/* Expansions that other operators are built from. Each has the meaning of the ONNX operator of its name. */
#ifndef ENCC_FRONTEND_OPERATORS_EXPANSIONS_H
#define ENCC_FRONTEND_OPERATORS_EXPANSIONS_H

#include "frontend/operator.h"

Value *expand_matmul(Builder *b, Value *x, Value *y);
/* The result of a node with Gemm's inputs and attributes. */
Value *expand_gemm(Call *call);
/* Takes Conv's attributes from the node. Padding is zero, any numeric type works, and the bias may be NULL. */
Value *expand_convolution(Call *call, Value *x, Value *weights, Value *bias);
/* Whether a convolution with such weights is a matmul for each group, and not a sum for each channel. */
bool convolves_by_matmul(Shape weights, Size groups);

Value *expand_softmax(Builder *b, Value *x, Axes axes);
Value *expand_log_softmax(Builder *b, Value *x, Axes axes);
/* The i64 position of the first or last extreme, FOLD_MAX or FOLD_MIN, which NaN is. The axis stays, with size 1. */
Value *expand_arg_extreme(Builder *b, Value *x, int axis, Fold fold, bool last);

/* Any x to a constant power. Small whole powers and square roots avoid OP_POW. */
Value *expand_power(Builder *b, Value *x, double exponent);
/* The indices are i64 and in range. */
Value *expand_gather_elements(Builder *b, Value *x, Value *indices, int axis);

#endif
