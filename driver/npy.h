/* NumPy's .npy files. */
#ifndef ENCC_DRIVER_NPY_H
#define ENCC_DRIVER_NPY_H

#include "ir/tensor.h"
#include "support/files.h"

/* Takes every version of the format, either order of axes and either order of bytes, and gives a dense tensor.
 * `path` is only for messages. */
const Tensor *npy_parse(Bytes bytes, const char *path);

void npy_write(const char *path, const Tensor *tensor);

#endif
