#include "support/map.h"

#include "support/arena.h"

#include <string.h>

typedef struct MapEntry {
    uint64_t hash;
    const void *key, *value;
    size_t key_bytes;
} MapEntry;

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t count, uint64_t seed) {
    const char *next = bytes;
    uint64_t hash = mix(seed, count), word = 0;
    for (; count >= sizeof word; count -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = mix(hash, word);
    }
    word = 0;
    if (count)
        memcpy(&word, next, count);
    return mix(mix(hash, word), 0);
}

/* The entry that holds the key, or the empty one where it belongs. */
static MapEntry *find(const Map *map, uint64_t hash, const void *key, size_t key_bytes) {
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->key_bytes == key_bytes &&
                            (!key_bytes || memcmp(entry->key, key, key_bytes) == 0)))
            return entry;
    }
}

static void *map_allocate(const Map *map, size_t bytes) {
    return map->arena ? arena_allocate(map->arena, bytes) : allocate(bytes);
}

static void grow(Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->entries = map_allocate(map, map->capacity * sizeof(MapEntry));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *find(map, old.entries[i].hash, old.entries[i].key, old.entries[i].key_bytes) = old.entries[i];
}

void *map_get(const Map *map, const void *key, size_t key_bytes) {
    return map->count ? (void *)find(map, hash_bytes(key, key_bytes, 0), key, key_bytes)->value : NULL;
}

void map_put(Map *map, const void *key, size_t key_bytes, const void *value) {
    if (4 * map->count >= 3 * map->capacity)
        grow(map);
    uint64_t hash = hash_bytes(key, key_bytes, 0);
    MapEntry *entry = find(map, hash, key, key_bytes);
    if (!entry->key) {
        void *copy = map_allocate(map, key_bytes);
        if (key_bytes)
            memcpy(copy, key, key_bytes);
        *entry = (MapEntry){.hash = hash, .key = copy, .key_bytes = key_bytes};
        map->count++;
    }
    entry->value = value;
}

void *map_get_pointer(const Map *map, const void *key) { return map_get(map, (const void *)&key, sizeof key); }

void map_put_pointer(Map *map, const void *key, const void *value) {
    map_put(map, (const void *)&key, sizeof key, value);
}

void *map_get_string(const Map *map, const char *key) { return map_get(map, key, strlen(key)); }

void map_put_string(Map *map, const char *key, const void *value) { map_put(map, key, strlen(key), value); }
