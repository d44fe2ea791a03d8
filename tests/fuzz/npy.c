/* Whatever parses has all the elements that it claims. */
#include "driver/npy.h"
#include "tests/fuzz/fuzzer.h"

void fuzz_read(Bytes bytes) {
    const Tensor *tensor = npy_parse(bytes, "input.npy");
    size_t size = (size_t)tensor_count(tensor) * (size_t)dtype_bytes(tensor->dtype);
    REQUIRE(size <= bytes.size);
    duplicate(tensor->data, size);
}
