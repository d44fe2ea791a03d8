/* Element types, from one table, and operations on shapes. */
#include "ir/type.h"

#include "support/diagnostics.h"

static const struct {
    const char *name, *long_name;
    int bytes;
} dtypes[] = {
    [DTYPE_NONE] = {"none", "none", 0},  [DTYPE_F32] = {"f32", "float32", 4}, [DTYPE_U8] = {"u8", "uint8", 1},
    [DTYPE_I8] = {"i8", "int8", 1},      [DTYPE_U16] = {"u16", "uint16", 2},  [DTYPE_I16] = {"i16", "int16", 2},
    [DTYPE_I32] = {"i32", "int32", 4},   [DTYPE_I64] = {"i64", "int64", 8},   [DTYPE_BOOL] = {"bool", "bool", 1},
    [DTYPE_F16] = {"f16", "float16", 2}, [DTYPE_F64] = {"f64", "float64", 8}, [DTYPE_U32] = {"u32", "uint32", 4},
    [DTYPE_U64] = {"u64", "uint64", 8},
};

bool dtype_is_valid(int number) { return number > 0 && number < COUNT_OF(dtypes) && dtypes[number].bytes; }
static DType known(DType dtype) { return dtype_is_valid((int)dtype) ? dtype : DTYPE_NONE; }
const char *dtype_name(DType dtype) { return dtypes[known(dtype)].name; }
const char *dtype_long_name(DType dtype) { return dtypes[known(dtype)].long_name; }
int dtype_bytes(DType dtype) { return dtypes[known(dtype)].bytes; }
bool dtype_is_float(DType dtype) { return *dtype_name(dtype) == 'f'; }
bool dtype_is_signed(DType dtype) { return *dtype_name(dtype) == 'i'; }
bool dtype_is_integer(DType dtype) { return dtype_is_signed(dtype) || *dtype_name(dtype) == 'u'; }

bool shape_equal(Shape a, Shape b) {
    if (a.rank != b.rank)
        return false;
    for (int axis = 0; axis < a.rank; axis++)
        if (a.dims[axis] != b.dims[axis])
            return false;
    return true;
}

bool shape_is_static(Shape shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (!size_is_constant(shape.dims[axis]))
            return false;
    return true;
}

Size shape_count(Shape shape) { return shape_product(shape, 0, shape.rank); }

/* A count that wrapped would pass for a small one, so the constant sizes' product is checked. */
Size shape_product(Shape shape, int first, int end) {
    Size product = size_of(1);
    int64_t fixed = 1;
    bool overflow = false;
    for (int axis = first; axis < end; axis++) {
        Size size = shape.dims[axis];
        if (size_is(size, 0))
            return size;
        if (size_is_constant(size))
            overflow |= __builtin_mul_overflow(fixed, size->constant, &fixed);
        else
            product = size_multiply(product, size);
    }
    if (overflow)
        fail("a tensor of shape %s has too many elements to count", shape_text(shape));
    return size_times(product, fixed);
}

Shape shape_with(Shape shape, int axis, Size size) {
    REQUIRE(axis >= 0 && axis < shape.rank);
    shape.dims[axis] = size;
    return shape;
}

Shape shape_insert(Shape shape, int axis, Size size) {
    REQUIRE(axis >= 0 && axis <= shape.rank);
    if (shape.rank == MAX_RANK)
        fail("a tensor of shape %s needs another axis, past the limit of rank %d", shape_text(shape), MAX_RANK);
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = size;
    return shape;
}

Shape shape_append(Shape shape, Size size) { return shape_insert(shape, shape.rank, size); }

Shape shape_remove(Shape shape, int axis) {
    REQUIRE(axis >= 0 && axis < shape.rank);
    shape.rank--;
    for (int i = axis; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    shape.dims[shape.rank] = NULL;
    return shape;
}

const char *shape_text(Shape shape) {
    Text text = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        text_print(&text, "%s%s", axis ? ", " : "", size_text(shape.dims[axis]));
    return format("[%s]", text_string(&text));
}
