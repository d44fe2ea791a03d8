/* A fuzzer is fuzzer.c and one reader. scripts/fuzz runs it. */
#ifndef ENCC_TESTS_FUZZ_FUZZER_H
#define ENCC_TESTS_FUZZ_FUZZER_H

#include "support/diagnostics.h"
#include "support/files.h"

/* May fail, which is a refusal. Anything else that ends it is a finding. */
void fuzz_read(Bytes bytes);

/* Runs a step that must not fail on what the reader has accepted. */
void must_succeed(void (*step)(void *argument), void *argument);

#endif
