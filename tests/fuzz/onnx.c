/* Whatever imports is a valid graph. */
#include "frontend/frontend.h"
#include "ir/stage.h"
#include "ir/verify.h"
#include "tests/fuzz/fuzzer.h"

static void verify(void *graph) { graph_verify(graph, "import"); }

void fuzz_read(Bytes bytes) {
    /* Interned constants outlive the input, and may point into it. */
    Model *model = model_parse((Bytes){duplicate(bytes.data, bytes.size), bytes.size}, NULL);
    model_summary(model);
    Graph *graph = model_import(model, &(ImportOptions){.max_trips = 100});
    must_succeed(verify, graph);
    graph_release(graph);
}
