/* The views of --emit. */
#ifndef ENCC_DRIVER_EMIT_H
#define ENCC_DRIVER_EMIT_H

#include "driver/stages.h"

bool view_exists(const char *name);
const char *view_names(void);
const char *view_text(const char *name, Stages stages, const Options *options);

/* Writes to the file that -o names, or else to standard output. */
void emit_text(const char *text, const Options *options);

#endif
