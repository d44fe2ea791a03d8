/* A compiled model, loaded from a shared library, with buffers that grow to fit its inputs. */
#ifndef NETWORK_H
#define NETWORK_H

#include "encc.h"

/* The ports that `python -m encc.opennmt` writes. The encoder's outputs are the decoder's last inputs. */
enum { ENCODER_SPECTROGRAM, ENCODER_LENGTHS, ENCODER_INPUTS };
enum { ENCODER_MEMORY, ENCODER_KEYS, ENCODER_MEMORY_LENGTHS, ENCODER_OUTPUTS };
enum { DECODER_TOKENS, DECODER_STATE, DECODER_ENCODED, DECODER_INPUTS = DECODER_ENCODED + ENCODER_OUTPUTS };
enum { DECODER_LOG_PROBABILITIES, DECODER_NEXT_STATE, DECODER_ATTENTION, DECODER_OUTPUTS };
enum { FLOAT32 = 1, INT64 = 7, MOST_OUTPUTS = 3 };

typedef struct Network {
    const encc_model *model;
    encc_tensor outputs[MOST_OUTPUTS]; /* of the latest run */
    void *workspace;
    size_t workspace_bytes;
    encc_error error;
} Network;

/* Ends the program unless the library loads and has that many ports. */
Network network_load(const char *path, int input_count, int output_count);

/* Returns NULL, or the library's message. */
const char *network_run(Network *network, const encc_tensor *inputs);

#endif
