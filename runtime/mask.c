/* The rows of a recurrence that have ended. */
#include "runtime/program.h"

void encc_mask_rows(const RowMask *mask) {
    for (int64_t row = 0; row < mask->rows && mask->row_bytes; row++) {
        if (mask->position < mask->lengths[row])
            continue;
        char *target = mask->target + row * mask->row_stride;
        if (mask->source)
            __builtin_memcpy(target, mask->source + row * mask->row_stride, (size_t)mask->row_bytes);
        else
            __builtin_memset(target, 0, (size_t)mask->row_bytes);
    }
}
