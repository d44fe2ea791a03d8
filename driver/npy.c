/* A .npy file is a magic string, a version, the length of a header, the header, which is a Python dictionary such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, and then the elements. */
#include "driver/npy.h"

#include "driver/ports.h"
#include "support/diagnostics.h"
#include "support/output.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, HEADER_ALIGNMENT = 64 };

typedef struct Header {
    const char *path, *text;
    Tensor layout; /* the element type and the dimensions */
    bool big_endian;
} Header;

static const char *type_code(DType dtype) {
    const char *kind = dtype == DTYPE_BOOL ? "b" : dtype_is_float(dtype) ? "f" : dtype_is_signed(dtype) ? "i" : "u";
    return format("%s%d", kind, dtype_bytes(dtype));
}

static _Noreturn void fail_on_header(const Header *header, const char *key) {
    fail("'%s' is damaged: its header has no valid '%s'", header->path, key);
}

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

/* What follows the key and its colon. */
static const char *value_of(const Header *header, const char *key) {
    const char *found = strstr(header->text, key);
    const char *quote = found ? found + strlen(key) : "";
    if ((*quote != '\'' && *quote != '"') || *skip_spaces(quote + 1) != ':')
        fail_on_header(header, key);
    return skip_spaces(skip_spaces(quote + 1) + 1);
}

static void read_type(Header *header) {
    const char *value = value_of(header, "descr");
    if (*value != '\'' && *value != '"')
        fail("'%s' holds records: expected a plain array of numbers", header->path);
    const char *description = format("%.*s", (int)strcspn(value + 1, "'\""), value + 1);
    header->big_endian = *description == '>';
    for (int dtype = 0; dtype <= DTYPE_U64; dtype++)
        if (dtype_is_valid(dtype) && same_string(description + strspn(description, "<>|="), type_code(dtype)))
            header->layout.dtype = dtype;
    if (!header->layout.dtype)
        fail("'%s' holds elements of type '%s': expected floats, integers or bools", header->path,
             printable(description));
}

static void read_shape(Header *header) {
    const char *next = value_of(header, "shape");
    if (*next != '(')
        fail_on_header(header, "shape");
    for (next = skip_spaces(next + 1); *next != ')'; next += strspn(next, "L, ")) { /* Python 2 wrote 3L */
        if (!isdigit((unsigned char)*next))
            fail_on_header(header, "shape");
        if (header->layout.rank == ENCC_MAX_RANK)
            fail("'%s' has more than %d dimensions", header->path, ENCC_MAX_RANK);
        int64_t size = strtoll(next, (char **)&next, 10);
        if (size > SIZE_LIMIT)
            fail_on_header(header, "shape");
        header->layout.dims[header->layout.rank++] = size;
    }
}

/* Returns where the elements start. */
static size_t find_header(Bytes bytes, Header *header) {
    const unsigned char *data = bytes.data;
    if (bytes.size >= 2 && memcmp(data, "PK", 2) == 0)
        fail("'%s' is an .npz archive: save each array by itself, with numpy.save", header->path);
    if (bytes.size < LENGTH_OFFSET || memcmp(data, MAGIC, MAGIC_BYTES) != 0)
        fail("'%s' is %s", header->path, bytes.size ? "not a .npy file: write it with numpy.save" : "empty");
    int version = data[MAGIC_BYTES];
    if (version < 1 || version > 3)
        fail("'%s' is in version %d of the .npy format: expected 1, 2 or 3", header->path, version);
    size_t start = LENGTH_OFFSET + (version == 1 ? 2 : 4), length = 0;
    for (size_t i = start; i > LENGTH_OFFSET && start <= bytes.size; i--)
        length = length << 8 | data[i - 1];
    if (start + length > bytes.size)
        fail("'%s' is truncated: it ends within its header", header->path);
    Text text = {0};
    text_append(&text, data + start, length);
    header->text = text_string(&text);
    return start + length;
}

static void reverse_bytes_of_each(char *data, size_t bytes, size_t width) {
    for (char *element = data; element < data + bytes; element += width)
        for (size_t i = 0; i < width / 2; i++) {
            char byte = element[i];
            element[i] = element[width - 1 - i];
            element[width - 1 - i] = byte;
        }
}

const Tensor *npy_parse(Bytes bytes, const char *path) {
    Header header = {path};
    size_t start = find_header(bytes, &header);
    read_type(&header);
    read_shape(&header);
    const char *fortran_order = value_of(&header, "fortran_order");
    if (!starts_with(fortran_order, "True") && !starts_with(fortran_order, "False"))
        fail_on_header(&header, "fortran_order");

    const Tensor *layout = &header.layout;
    size_t width = (size_t)dtype_bytes(layout->dtype), needed = width;
    for (int axis = 0; axis < layout->rank; axis++)
        if (__builtin_mul_overflow(needed, layout->dims[axis], &needed))
            fail_on_header(&header, "shape");
    if (needed > bytes.size - start)
        fail("'%s' is truncated: %s takes %zu bytes, and it has %zu", path, tensor_type_text(layout), needed,
             bytes.size - start);

    Tensor *tensor = tensor_new(layout->dtype, layout->rank, layout->dims);
    memcpy(tensor->data, (const char *)bytes.data + start, needed);
    if (header.big_endian)
        reverse_bytes_of_each(tensor->data, needed, width);
    if (*fortran_order == 'T' && needed)
        for (int axis = 0; axis < tensor->rank; axis++)
            tensor->strides[axis] = axis ? tensor->strides[axis - 1] * tensor->dims[axis - 1] : 1;
    return tensor_dense(tensor);
}

void npy_write(const char *path, const Tensor *tensor) {
    Text header = {0};
    text_print(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               dtype_bytes(tensor->dtype) == 1 ? '|' : '<', type_code(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        text_print(&header, "%" PRId64 ", ", tensor->dims[axis]);
    text_print(&header, ")}");
    text_print(&header, "%*s\n", (int)(-(LENGTH_OFFSET + 2 + header.length + 1) % HEADER_ALIGNMENT), "");

    Output *output = output_begin(path, false);
    fprintf(output->file, "%s%c%c%c%c%s", MAGIC, 1, 0, (int)(header.length & 0xff), (int)(header.length >> 8),
            header.bytes);
    size_t count = (size_t)tensor_count(tensor);
    if (count)
        fwrite(tensor_dense(tensor)->data, (size_t)dtype_bytes(tensor->dtype), count, output->file);
    output_finish(output);
}
