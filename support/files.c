#include "support/files.h"

#include "support/diagnostics.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

Bytes file_map(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        fail("cannot open '%s': %s", path, strerror(errno));
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(descriptor);
        fail("cannot read '%s': it is not a regular file", path);
    }
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    int reason = errno;
    close(descriptor);
    if (data == MAP_FAILED)
        fail("cannot read '%s': %s", path, strerror(reason));
    return (Bytes){data, size};
}

void file_unmap(Bytes mapping) {
    if (mapping.size)
        munmap((void *)mapping.data, mapping.size);
}

const char *path_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return !slash ? "." : slash == path ? "/" : format("%.*s", (int)(slash - path), path);
}
