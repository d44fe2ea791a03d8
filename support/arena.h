/* Memory for the compiler. Nothing is freed piece by piece: the process ends, or a whole arena goes. */
#ifndef ENCC_SUPPORT_ARENA_H
#define ENCC_SUPPORT_ARENA_H

#include <stddef.h>

typedef struct Arena {
    struct ArenaBlock *blocks;
    char *next, *end;
} Arena;

/* Zeroed memory, aligned to 16 bytes and never NULL. Running out is reported with fail. */
void *arena_allocate(Arena *arena, size_t bytes);

/* Returns everything to the system. The arena can be used again. */
void arena_release(Arena *arena);

void *allocate(size_t bytes);
void *duplicate(const void *source, size_t bytes);

#define NEW(T) ((T *)allocate(sizeof(T)))
#define NEW_ARRAY(T, count) ((T *)allocate(sizeof(T) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

#endif
