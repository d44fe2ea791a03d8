/* What narrowing does to one constant matrix [batch..., depth, columns], judged from its numbers alone. */
#ifndef ENCC_PASSES_NARROW_WEIGHTS_H
#define ENCC_PASSES_NARROW_WEIGHTS_H

#include "ir/tensor.h"

/* The same matrix as dense f32 [batch..., columns, depth], which the functions below take. */
const Tensor *columns_of(const Tensor *weights);

/* Whether the columns are windowed sinusoids. Such a basis separates weak bands from strong ones only because its
 * products cancel, and rounding would let the strong ones leak. */
bool is_filter_bank(const Tensor *columns);

typedef enum HalfFit { HALF_FITS, HALF_OVERFLOWS, HALF_UNDERFLOWS } HalfFit;
HalfFit half_fit(const Tensor *columns);

/* weights = integers * scales. No two neighbours along the depth can saturate a 16-bit sum of products. */
typedef struct ByteWeights {
    const Tensor *integers;      /* i8, in the shape of the weights */
    const Tensor *scales, *sums; /* f32 [batch..., columns]; the sums are those of the scaled columns */
    double error; /* root mean square, over the typical weight's magnitude; infinite if one is not finite */
} ByteWeights;

ByteWeights quantize_weights(const Tensor *columns);

#endif
