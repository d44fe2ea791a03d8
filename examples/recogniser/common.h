/* Failure and memory, for a program that may simply end when either goes wrong. */
#ifndef COMMON_H
#define COMMON_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(bool condition, const char *subject, const char *problem) {
    if (!condition) {
        fprintf(stderr, "recognise: %s: %s\n", subject, problem);
        exit(1);
    }
}

/* Like realloc, for `count` elements. */
static inline void *resize(void *memory, size_t count, size_t size) {
    memory = reallocarray(memory, count ? count : 1, size);
    require(memory != NULL, "memory", "there is not enough");
    return memory;
}

#endif
