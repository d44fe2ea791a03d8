#include "support/map.h"

#include "support/arena.h"
#include "support/diagnostics.h"

#include <string.h>

/* Most keys are addresses, which lie in the entry itself. */
typedef struct MapEntry {
    uint32_t hash; /* 0 if the entry is empty */
    uint32_t key_bytes;
    union {
        char bytes[sizeof(void *)];
        const void *copy; /* of a longer one */
    } key;
    const void *value;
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

static uint32_t hash_key(const void *key, size_t key_bytes) {
    REQUIRE(key_bytes <= UINT32_MAX);
    return (uint32_t)hash_bytes(key, key_bytes, 0) | (uint32_t)1 << 31;
}

static const void *key_of(const MapEntry *entry) {
    return entry->key_bytes <= sizeof entry->key ? entry->key.bytes : entry->key.copy;
}

/* The entry that holds the key, or the empty one where it belongs. */
static MapEntry *find(const Map *map, uint32_t hash, const void *key, size_t key_bytes) {
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->hash || (entry->hash == hash && entry->key_bytes == key_bytes &&
                             (!key_bytes || memcmp(key_of(entry), key, key_bytes) == 0)))
            return entry;
    }
}

static void grow(Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->entries = arena_allocate(map->arena, map->capacity * sizeof(MapEntry));
    for (size_t i = 0; i < old.capacity; i++) {
        const MapEntry *entry = &old.entries[i];
        if (entry->hash)
            *find(map, entry->hash, key_of(entry), entry->key_bytes) = *entry;
    }
    arena_discard(old.entries, old.capacity * sizeof(MapEntry));
}

void *map_get(const Map *map, const void *key, size_t key_bytes) {
    return map->count ? (void *)find(map, hash_key(key, key_bytes), key, key_bytes)->value : NULL;
}

void map_put(Map *map, const void *key, size_t key_bytes, const void *value) {
    if (4 * map->count >= 3 * map->capacity)
        grow(map);
    uint32_t hash = hash_key(key, key_bytes);
    MapEntry *entry = find(map, hash, key, key_bytes);
    if (!entry->hash) {
        *entry = (MapEntry){hash, (uint32_t)key_bytes};
        if (key_bytes > sizeof entry->key)
            entry->key.copy = arena_duplicate(map->arena, key, key_bytes);
        else if (key_bytes)
            memcpy(entry->key.bytes, key, key_bytes);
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
