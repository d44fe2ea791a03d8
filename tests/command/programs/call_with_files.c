/* call_with_files LIBRARY THREADS < inputs > outputs: one call, for tests under an emulator.
 * Each tensor is an encc_tensor whose capacity is its size, and then its bytes. The exit status is the call's. */
#include "encc.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_PORTS = 64, BAD_USE = 99 };

int main(int count, char **arguments) {
    void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    const encc_model *model = library ? dlsym(library, "encc_entry") : NULL;
    if (!model) {
        fprintf(stderr, "%s\n", dlerror());
        return BAD_USE;
    }
    static encc_tensor inputs[MAX_PORTS], outputs[MAX_PORTS];
    for (encc_tensor *input = inputs; input < inputs + model->input_count; input++) {
        if (fread(input, sizeof *input, 1, stdin) != 1)
            return BAD_USE;
        input->data = malloc(input->capacity);
        if (fread(input->data, 1, input->capacity, stdin) != input->capacity)
            return BAD_USE;
    }
    encc_pool *pool;
    size_t bytes;
    encc_error error = {""};
    encc_status status = model->pool_create(atoi(arguments[2]), &pool);
    if (status == ENCC_OK)
        status = model->plan(inputs, outputs, pool, &bytes, &error);
    for (int i = 0; status == ENCC_OK && i < model->output_count; i++)
        outputs[i].data = malloc(outputs[i].capacity);
    if (status == ENCC_OK)
        status = model->run(inputs, outputs, pool, malloc(bytes), bytes, &error);
    if (status != ENCC_OK)
        fprintf(stderr, "%s\n", error.message);
    for (int i = 0; status == ENCC_OK && i < model->output_count; i++) {
        fwrite(&outputs[i], sizeof *outputs, 1, stdout);
        fwrite(outputs[i].data, 1, outputs[i].capacity, stdout);
    }
    return status;
}
