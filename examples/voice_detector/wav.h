/* Reading a WAV file from start to end, without seeking, as mono samples at a chosen rate. */
#ifndef WAV_H
#define WAV_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct Wav {
    FILE *file;
    uint32_t rate, channels, sample_bytes;
    bool is_float;
    uint64_t bytes_left;
    float held;         /* the latest frame */
    uint32_t held_left; /* how much of it the resampler has yet to use */
} Wav;

/* Reads up to the first sample. Returns NULL, or what is wrong with the file. */
const char *wav_open(Wav *wav, FILE *file);

/* Gives samples between -1 and 1, and returns how many, which is less than `count` only at the end. */
size_t wav_read(Wav *wav, uint32_t rate, float *samples, size_t count);

#endif
