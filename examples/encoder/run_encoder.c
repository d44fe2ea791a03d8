/* Loads a compiled models/encoder.onnx and encodes one second of made-up features: dlopen, plan, allocate, run.
 * scripts/demo builds and runs it. */
#include "encc.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { FLOAT32 = 1, FRAMES = 100, FEATURES = 40, SHOWN = 4 };

static void require(int condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "run_encoder: %s\n", message);
        exit(1);
    }
}

static void print_ends(const encc_tensor *encoded) {
    const float *numbers = encoded->data;
    long frames = encoded->shape[1], width = encoded->shape[2];
    printf("%d frames of %d features became %ld frames of %ld\n", FRAMES, FEATURES, frames, width);
    for (long frame = 0; frame < frames; frame += frames - 1) {
        printf("frame %2ld:", frame);
        for (int i = 0; i < SHOWN; i++)
            printf(" %9.6f", numbers[frame * width + i]);
        printf(" ...\n");
    }
}

int main(int count, char **arguments) {
    require(count == 2, "usage: run_encoder ./encoder.so");
    void *library = dlopen(arguments[1], RTLD_NOW);
    const encc_model *model = library ? dlsym(library, "encc_entry") : NULL;
    require(model != NULL, dlerror());
    require(model->abi_version == ENCC_ABI_VERSION, "the library has another ABI version");
    require(model->input_count == 1 && model->output_count == 1, "expected a model with one input and one output");

    static float features[FRAMES * FEATURES];
    for (int i = 0; i < FRAMES * FEATURES; i++)
        features[i] = (float)sin(0.1 * i);
    encc_tensor input = {.data = features, .dtype = FLOAT32, .rank = 3, .shape = {1, FRAMES, FEATURES}};

    /* plan says how much memory the call needs. The buffers would also serve any shorter input. */
    encc_tensor output;
    size_t workspace_bytes;
    encc_error error;
    require(model->plan(&input, &output, NULL, &workspace_bytes, &error) == ENCC_OK, error.message);
    output.data = malloc(output.capacity);
    void *workspace = malloc(workspace_bytes);
    require(output.data && workspace, "out of memory");

    require(model->run(&input, &output, NULL, workspace, workspace_bytes, &error) == ENCC_OK, error.message);
    print_ends(&output);

    free(workspace);
    free(output.data);
    dlclose(library);
    return 0;
}
