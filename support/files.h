/* Reading whole files. */
#ifndef ENCC_SUPPORT_FILES_H
#define ENCC_SUPPORT_FILES_H

#include <stddef.h>

typedef struct Bytes {
    const void *data;
    size_t size;
} Bytes;

/* Maps a regular file for reading. Fails with the path and the system's reason. */
Bytes file_map(const char *path);
void file_unmap(Bytes mapping);

/* The path up to its last slash, or ".". */
const char *path_folder(const char *path);

#endif
