/* Error messages, without the C library's printf. */
#ifndef ENCC_RUNTIME_MESSAGE_H
#define ENCC_RUNTIME_MESSAGE_H

#include "runtime/encc.h"

/* Writes the pattern, with the bytes 1 to 7 replaced by those numbers and, if there are names, each % by the next.
 * `error` may be NULL. Returns the status. */
encc_status encc_report(encc_error *error, encc_status status, const char *pattern, const char *const *names,
                        const int64_t *numbers);

#endif
