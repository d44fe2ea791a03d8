/* encc MODEL -o LIBRARY. The outputs are opened first, so that a wrong path is reported before the long work, and
 * none replaces an older file until all are written. */
#include "driver/commands.h"
#include "driver/emit.h"
#include "driver/header.h"
#include "support/diagnostics.h"
#include "support/output.h"

#include <string.h>
#include <sys/stat.h>

static OutputKind kind_of(const char *path) {
    if (!path)
        fail_usage("no output file: add -o model.so, or --emit VIEW");
    if (ends_with(path, ".a"))
        return OUTPUT_ARCHIVE;
    if (ends_with(path, ".o"))
        return OUTPUT_OBJECT;
    const char *version = strstr(path, ".so.");
    if (!ends_with(path, ".so") && !(version && !version[3 + strspn(version + 3, ".0123456789")]))
        fail_usage("-o: expected a name that ends in .so, .a or .o, got '%s'", path);
    return OUTPUT_SHARED;
}

static void require_distinct(const char *a, const char *b) {
    struct stat first, second;
    if (!a || !b)
        return;
    bool both_exist = stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode);
    if (same_string(output_target(a), output_target(b)) ||
        (both_exist && first.st_dev == second.st_dev && first.st_ino == second.st_ino))
        fail_usage("'%s' would overwrite '%s'", b, a);
}

void command_compile(const Options *options) {
    OutputKind kind = options->view ? OUTPUT_SHARED : kind_of(options->output);
    require_distinct(options->input, options->output);
    require_distinct(options->input, options->header);
    require_distinct(options->output, options->header);
    Output *library = options->view ? NULL : output_begin(options->output, kind == OUTPUT_SHARED);
    Output *header = options->header ? output_begin(options->header, false) : NULL;

    Stages stages = stages_begin(stages_read_model(options), options);
    stages_run_pipeline(&stages, PIPELINE, options);
    const Graph *graph = LAST(stages).graph;
    if (header) {
        fputs(header_text(graph, options->backend.name), header->file);
        output_flush(header);
    }

    progress("generating code");
    if (library) {
        Program program = backend_compile(graph, &options->backend);
        progress("linking, and writing the weights");
        link_program(&program, kind, library->file);
        output_finish(library);
    } else {
        emit_text(view_text(options->view, stages, options), options);
    }
    if (header)
        output_finish(header);
}
