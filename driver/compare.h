/* How far computed tensors are from the expected ones. */
#ifndef ENCC_DRIVER_COMPARE_H
#define ENCC_DRIVER_COMPARE_H

#include "ir/evaluate.h"

/* The largest difference, as a share of the largest expected magnitude. Infinite if shapes or integers differ, or if
 * a NaN or an infinity is in only one of them. */
double tensor_error(const Tensor *got, const Tensor *expected);

/* The largest error among the outputs; infinite if the statuses differ. */
double evaluation_error(Evaluation got, Evaluation expected);

/* An error within the tolerance, or within rounding for float16, agrees. */
bool tensor_agrees(const Tensor *got, const Tensor *expected, double tolerance);
bool evaluation_agrees(Evaluation got, Evaluation expected, double tolerance);

/* Such as "off by 1.2e-07 of its range". */
const char *difference_text(const Tensor *got, const Tensor *expected);

#endif
