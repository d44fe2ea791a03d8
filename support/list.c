#include "support/list.h"

#include <string.h>

void *list_make_room(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 2;
    void *larger = arena_allocate(arena, (size_t)*capacity * item_bytes);
    if (count)
        memcpy(larger, items, (size_t)count * item_bytes);
    return larger;
}
