/* Whatever parses prints as text that parses, and that prints the same. */
#include "ir/text.h"
#include "tests/fuzz/fuzzer.h"

#include <string.h>

static void print_and_parse(void *graph) {
    const char *text = graph_text(graph);
    Graph *again = graph_parse((Bytes){text, strlen(text)});
    if (!same_string(text, graph_text(again)))
        fail("this text:\n%s\nprints as:\n%s", text, graph_text(again));
}

void fuzz_read(Bytes bytes) { must_succeed(print_and_parse, graph_parse(bytes)); }
