/* The two loops that find a processor's limits: multiply-adds that touch no memory, and reads that compute nothing. */
#include <stdint.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
#ifdef __aarch64__
enum { CHAINS = 24 };
#else
enum { CHAINS = 12 }; /* independent sums: more than the units' count times their latency, and all in registers */
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

/* Returns the number of operations. */
int64_t probe_arithmetic(int64_t rounds) {
    static const volatile Vector unknown = {0};
    Vector sums[CHAINS], factor = unknown, term = unknown;
    for (int i = 0; i < CHAINS; i++)
        sums[i] = unknown;
    for (int64_t round = 0; round < rounds; round++)
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + term;
    volatile Vector kept[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        kept[i] = sums[i];
    (void)kept;
    return rounds * CHAINS * 2 * (int64_t)(VECTOR_BYTES / sizeof(float));
}

/* Reads the quarters of a buffer side by side, which keeps more requests in flight. Returns the number of bytes. */
int64_t probe_reading(const volatile Vector *buffer, int64_t bytes, int64_t rounds) {
    int64_t quarter = bytes / VECTOR_BYTES / 4;
    for (int64_t round = 0; round < rounds; round++)
        for (int64_t i = 0; i < quarter; i++)
#pragma GCC unroll 4
            for (int64_t part = 0; part < 4; part++)
                (void)buffer[part * quarter + i];
    return rounds * quarter * 4 * VECTOR_BYTES;
}
