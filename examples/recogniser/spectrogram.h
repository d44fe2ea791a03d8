/* The features that OpenNMT-py trains its audio models on. */
#ifndef SPECTROGRAM_H
#define SPECTROGRAM_H

#include <stdint.h>

typedef struct Spectrogram {
    float *values; /* [frames, bins], for the caller to free */
    int64_t frames, bins;
} Spectrogram;

/* Takes more than window / 2 samples on a scale of -1 to 1. Silence, which cannot be normalised, gives no frames. */
Spectrogram spectrogram_of(const float *samples, int64_t count, int window, int hop);

#endif
