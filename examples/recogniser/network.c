/* Every run is planned first, which costs only arithmetic on sizes. A buffer is replaced when it is too small. */
#include "network.h"

#include "common.h"

#include <dlfcn.h>

Network network_load(const char *path, int input_count, int output_count) {
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, "cannot load a model", dlerror());
    const encc_model *model = dlsym(library, "encc_entry");
    require(model && model->input_count == input_count && model->output_count == output_count, path,
            "expected a library that `python -m encc.opennmt` wrote");
    return (Network){.model = model};
}

static void reserve(void **buffer, size_t *capacity, size_t needed) {
    if (needed > *capacity) {
        *buffer = resize(*buffer, needed, 1);
        *capacity = needed;
    }
}

const char *network_run(Network *network, const encc_tensor *inputs) {
    const encc_model *model = network->model;
    encc_tensor planned[MOST_OUTPUTS];
    size_t workspace_bytes;
    if (model->plan(inputs, planned, NULL, &workspace_bytes, &network->error) != ENCC_OK)
        return network->error.message;
    for (int i = 0; i < model->output_count; i++)
        reserve(&network->outputs[i].data, &network->outputs[i].capacity, planned[i].capacity);
    reserve(&network->workspace, &network->workspace_bytes, workspace_bytes);
    if (model->run(inputs, network->outputs, NULL, network->workspace, network->workspace_bytes, &network->error))
        return network->error.message;
    return NULL;
}
