/* Beam search over the decoder's step. */
#ifndef SEARCH_H
#define SEARCH_H

#include "network.h"

typedef struct SearchOptions {
    int beam;
    int64_t longest;    /* in tokens */
    int64_t start, end; /* the tokens <s> and </s> */
} SearchOptions;

typedef struct Transcript {
    int64_t *tokens; /* without <s> and </s>, for the caller to free */
    int64_t length;
} Transcript;

/* The most probable transcript found, given the encoder's outputs for one recording. */
Transcript search(Network *decoder, const encc_tensor *encoded, SearchOptions options);

#endif
