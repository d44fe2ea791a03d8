/* The runtime as it is built into the compiler. */
#ifndef ENCC_RUNTIME_IMAGES_H
#define ENCC_RUNTIME_IMAGES_H

#include <stdint.h>

typedef struct RuntimeImage {
    const char *name; /* "x86_64.o" holds all of an architecture's kernels; "math_v3.bc" is one level's math.c */
    const void *data;
    uint64_t size;
} RuntimeImage;

/* Ends with a NULL name. */
extern const RuntimeImage RUNTIME_IMAGES[];

#endif
