#include "tests/fuzz/fuzzer.h"

#include <sanitizer/allocator_interface.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const size_t MOST_KEPT_BYTES = (size_t)1 << 30;
enum { INPUTS_BETWEEN_CHECKS = 16 };

void must_succeed(void (*step)(void *argument), void *argument) {
    const char *message = attempt(step, argument);
    if (message) {
        fprintf(stderr, "accepted, and then: %s\n", message);
        abort();
    }
}

static void read_input(void *bytes) { fuzz_read(*(Bytes *)bytes); }

/* The compiler frees next to nothing, so a process that has grown asks libFuzzer to end it. Under -fork another takes
 * its place, and the limit on memory is left to catch the single input that needs too much. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unsigned inputs;
    attempt(read_input, &(Bytes){data, size});
    if (++inputs % INPUTS_BETWEEN_CHECKS == 0 && __sanitizer_get_current_allocated_bytes() > MOST_KEPT_BYTES)
        raise(SIGUSR1);
    return 0;
}
