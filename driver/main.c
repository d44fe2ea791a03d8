/* The encc command. options.c reads the command line, and each subcommand has a file of its name. */
#include "driver/commands.h"
#include "runtime/encc.h"
#include "support/diagnostics.h"

#include <errno.h>
#include <string.h>

static void (*const COMMANDS[COMMAND_COUNT])(const Options *options) = {
    [COMMAND_COMPILE] = command_compile, [COMMAND_INSPECT] = command_inspect, [COMMAND_RUN] = command_run,
    [COMMAND_BENCH] = command_bench,     [COMMAND_CHECK] = command_check,     [COMMAND_OPT] = command_opt,
};

int main(int count, char **arguments) {
    Options options = options_parse(count, arguments);
    diagnostics_set_file(options.input);
    if (options.help)
        fputs(options_help(options.command), stdout);
    else if (options.version)
        printf("encc %s (ABI %d)\n", ENCC_VERSION, ENCC_ABI_VERSION);
    else if (options.list_operators)
        fputs(operator_table(), stdout);
    else
        COMMANDS[options.command](&options);
    progress(NULL);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %s", strerror(errno));
    return 0;
}
