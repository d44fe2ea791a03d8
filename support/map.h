/* A hash table whose keys are runs of bytes. A zeroed map is empty, and a missing key gives NULL.
 * It cannot be iterated, so no result depends on addresses. Putting into a map makes its copies invalid. */
#ifndef ENCC_SUPPORT_MAP_H
#define ENCC_SUPPORT_MAP_H

#include <stddef.h>
#include <stdint.h>

typedef struct Map {
    struct MapEntry *entries;
    size_t count, capacity;
    struct Arena *arena; /* where its memory comes from; NULL for the current one */
} Map;

void *map_get(const Map *map, const void *key, size_t key_bytes);
/* Copies the key, and replaces an earlier value. */
void map_put(Map *map, const void *key, size_t key_bytes, const void *value);

/* Keys that are addresses. */
void *map_get_pointer(const Map *map, const void *key);
void map_put_pointer(Map *map, const void *key, const void *value);

/* Keys that are strings. */
void *map_get_string(const Map *map, const char *key);
void map_put_string(Map *map, const char *key, const void *value);

/* The same on every run and every little-endian machine. Not cryptographic. */
uint64_t hash_bytes(const void *bytes, size_t count, uint64_t seed);

#endif
