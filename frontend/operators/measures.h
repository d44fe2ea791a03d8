/* Inputs that decide a shape and may depend on values, such as the largest of a batch's lengths. `plan` must bound
 * every size, so each function here has a bound for the elements that only `run` can know. */
#ifndef ENCC_FRONTEND_OPERATORS_MEASURES_H
#define ENCC_FRONTEND_OPERATORS_MEASURES_H

#include "frontend/operator.h"

/* For an operator that would clamp them to this range anyway. */
Sizes clamped_sizes(Call *call, Value *x, Size lowest, Size highest, const char *what);
/* Outside 0 to `highest`, the call fails with STATUS_VALUE. */
Sizes sizes_up_to(Call *call, Value *x, Size highest, const char *what);
/* Where the operator implies no bound: outside 0 to the largest size of any input, the call fails with STATUS_LIMIT. */
Sizes unbounded_sizes(Call *call, Value *x, const char *what);

#endif
