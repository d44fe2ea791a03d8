/* Heapsort of indices, which needs no scratch space. Ties go by index, which makes it stable. */
#include "runtime/program.h"

#include <stdbool.h>

typedef bool Precedes(const void *keys, int64_t i, int64_t j);

static bool integer_precedes(const void *keys, int64_t i, int64_t j) {
    const int64_t *key = keys;
    return key[i] != key[j] ? key[i] < key[j] : i < j;
}

static bool real_precedes(const void *keys, int64_t i, int64_t j) {
    const double *key = keys;
    bool i_is_nan = __builtin_isnan(key[i]), j_is_nan = __builtin_isnan(key[j]);
    if (i_is_nan != j_is_nan)
        return j_is_nan;
    return i_is_nan || key[i] == key[j] ? i < j : key[i] < key[j];
}

static void sift_down(const void *keys, Precedes *precedes, int64_t *heap, int64_t root, int64_t count) {
    int64_t moved = heap[root];
    for (int64_t child = 2 * root + 1; child < count; root = child, child = 2 * root + 1) {
        child += child + 1 < count && precedes(keys, heap[child], heap[child + 1]);
        if (!precedes(keys, moved, heap[child]))
            break;
        heap[root] = heap[child];
    }
    heap[root] = moved;
}

static void sort_row(const void *keys, Precedes *precedes, int64_t *indices, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        indices[i] = i;
    for (int64_t root = length / 2 - 1; root >= 0; root--)
        sift_down(keys, precedes, indices, root, length);
    for (int64_t last = length - 1; last > 0; last--) {
        int64_t largest = indices[0];
        indices[0] = indices[last];
        indices[last] = largest;
        sift_down(keys, precedes, indices, 0, last);
    }
}

void encc_sort_i64(const int64_t *keys, int64_t *indices, int64_t rows, int64_t length) {
    for (int64_t row = 0; row < rows && length; row++)
        sort_row(keys + row * length, integer_precedes, indices + row * length, length);
}

void encc_sort_f64(const double *keys, int64_t *indices, int64_t rows, int64_t length) {
    for (int64_t row = 0; row < rows && length; row++)
        sort_row(keys + row * length, real_precedes, indices + row * length, length);
}
