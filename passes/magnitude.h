/* The range of a constant's elements, for passes that must know that arithmetic on it is safe. */
#ifndef ENCC_PASSES_MAGNITUDE_H
#define ENCC_PASSES_MAGNITUDE_H

#include "ir/tensor.h"

/* Whether low <= element <= high for every element. NaN is in no range. */
bool elements_within(const Tensor *tensor, double low, double high);
/* The same for the elements' absolute values. */
bool magnitudes_within(const Tensor *tensor, double low, double high);

#endif
