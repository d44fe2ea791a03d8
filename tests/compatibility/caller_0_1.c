/* A program of release 0.1, which knows only that release's header. It runs model_0_1.ir and prints what it gets. */
#include "encc_0_1.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void print_port(const encc_port *port) {
    printf("%s type %d flags %u:", port->name, port->dtype, port->flags);
    for (int axis = 0; axis < port->rank; axis++)
        printf(" %s=%d", port->dims[axis], (int)port->shape[axis]);
    printf("\n");
}

int main(int count, char **arguments) {
    void *library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    const encc_model *model = library ? dlsym(library, "encc_entry") : NULL;
    if (!model || model->abi_version != ENCC_ABI_VERSION || model->size < sizeof *model)
        return 1;
    for (int i = 0; i < model->input_count; i++)
        print_port(&model->inputs[i]);
    for (int i = 0; i < model->output_count; i++)
        print_port(&model->outputs[i]);

    float x[] = {1, 2, 3, 4, 5, 6}, y[6], last[2];
    encc_tensor input = {x, 0, 1, 3, {3, 1, 2}}, outputs[2];
    encc_pool *pool;
    encc_error error;
    size_t bytes;
    if (model->pool_create(2, &pool) != ENCC_OK || model->plan(&input, outputs, pool, &bytes, &error) != ENCC_OK)
        return 1;
    printf("threads %d capacities %zu %zu\n", pool->threads, outputs[0].capacity, outputs[1].capacity);
    outputs[0].data = y;
    outputs[1].data = last;
    void *workspace = malloc(bytes);
    if (model->run(&input, outputs, pool, workspace, bytes, &error) != ENCC_OK)
        return 1;
    printf("%g %g %g %g %g %g, %g %g\n", y[0], y[1], y[2], y[3], y[4], y[5], last[0], last[1]);
    input.shape[2] = 3;
    printf("status %d\n", model->run(&input, outputs, pool, workspace, bytes, &error));
    model->pool_destroy(pool);
    return 0;
}
