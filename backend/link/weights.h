/* Getting the weights into a linked file without passing them through the linker. */
#ifndef ENCC_BACKEND_LINK_WEIGHTS_H
#define ENCC_BACKEND_LINK_WEIGHTS_H

#include "backend/link/elf.h"

const char *weights_section(const Program *program);

/* An object that defines WEIGHTS_SYMBOL, in a short section of that name. */
Bytes weights_stand_in(const Program *program, OutputKind kind);

/* The size of the file that weights_splice writes. */
size_t weights_spliced_size(const Program *program, ElfImage image);

/* Writes the image with the weights in their stand-in's place. In a shared library that must be the highest address. */
void weights_splice(const Program *program, ElfImage image, FILE *file);

#endif
