#include "support/arena.h"

#include "support/diagnostics.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 1 << 18, ALIGNMENT = 16 };

/* Larger pieces get blocks of their own. Under the sanitizers all do, so that each has its bounds watched. */
#ifdef ENCC_SANITIZE
static const size_t LARGEST_PIECE = 0;
#else
static const size_t LARGEST_PIECE = BLOCK_BYTES / 8;
#endif

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    _Alignas(ALIGNMENT) char bytes[];
} ArenaBlock;

static Arena process_arena;

static char *add_block(Arena *arena, size_t bytes) {
    ArenaBlock *block = bytes < SIZE_MAX / 2 ? calloc(1, sizeof(ArenaBlock) + bytes) : NULL;
    if (!block)
        fail("out of memory: could not get %zu bytes", bytes);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_allocate(Arena *arena, size_t bytes) {
    if (bytes >= LARGEST_PIECE)
        return add_block(arena, bytes);
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->next || (size_t)(arena->end - arena->next) < bytes) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->end = arena->next + BLOCK_BYTES;
    }
    char *result = arena->next;
    arena->next += bytes;
    return result;
}

void arena_release(Arena *arena) {
    while (arena->blocks) {
        ArenaBlock *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (Arena){0};
}

void *allocate(size_t bytes) { return arena_allocate(&process_arena, bytes); }

void *duplicate(const void *source, size_t bytes) {
    void *copy = allocate(bytes);
    if (bytes)
        memcpy(copy, source, bytes);
    return copy;
}
