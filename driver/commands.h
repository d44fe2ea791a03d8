/* The subcommands. Each has a file of its name, and ends in `fail` or returns after success. */
#ifndef ENCC_DRIVER_COMMANDS_H
#define ENCC_DRIVER_COMMANDS_H

#include "driver/options.h"

void command_compile(const Options *options);
void command_inspect(const Options *options);
void command_run(const Options *options);
void command_bench(const Options *options);
void command_check(const Options *options);
void command_opt(const Options *options);

#endif
