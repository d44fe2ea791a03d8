/* When other programs take the processors, waiting for a helper that has lost its turn costs more than it gives.
 * So after such a stall, runs go on alone for a while, and for longer each time that it happens again at once.
 * This hint is shared by all runs of a library, and changes no result. Times are those of encc_nanoseconds. */
#ifndef ENCC_RUNTIME_CONTENTION_H
#define ENCC_RUNTIME_CONTENTION_H

#include <stdint.h>

/* Reports a wait that has just ended, and how much of it was to be expected. */
void encc_note_wait(int64_t since, int64_t expected);

/* The time until which helpers are better left alone. */
int64_t encc_alone_until(void);

#endif
