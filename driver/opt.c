/* encc opt: IR in, the named passes, IR out. */
#include "driver/commands.h"
#include "driver/emit.h"

void command_opt(const Options *options) {
    Stages stages = stages_begin(stages_read_model(options), options);
    stages_run_named(&stages, options);
    emit_text(view_text("ir", stages, options), options);
}
