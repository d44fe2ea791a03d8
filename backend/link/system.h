/* What generated code may call in the system's libraries. */
#ifndef ENCC_BACKEND_LINK_SYSTEM_H
#define ENCC_BACKEND_LINK_SYSTEM_H

#include "backend/link/linker.h"

/* Adds stand-ins for libc, libm and libpthread. */
void system_add_libraries(Linker *linker, Architecture architecture);

bool system_defines(const char *symbol);

#endif
