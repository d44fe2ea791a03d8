/* All that the runtime takes from the C library of Linux. It is declared here so that the runtime builds for any
 * architecture without that architecture's headers. */
#ifndef ENCC_RUNTIME_SYSTEM_H
#define ENCC_RUNTIME_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

typedef unsigned long Thread;
typedef struct Time {
    long seconds, nanoseconds;
} Time;

enum { CLOCK_STEADY = 1, FUTEX_SLEEP = 128, FUTEX_WAKE_UP = 129 };
#ifdef __aarch64__
enum { SYSTEM_FUTEX = 98 };
#else
enum { SYSTEM_FUTEX = 202 };
#endif

int pthread_create(Thread *thread, const void *attributes, void *(*start)(void *), void *argument);
int pthread_join(Thread thread, void **result);
int sched_yield(void);
int sched_getaffinity(int process, size_t bytes, void *mask);
int clock_gettime(int clock, Time *time);
int getpid(void);
long syscall(long number, ...);
char *getenv(const char *name);
void *calloc(size_t count, size_t bytes);
void free(void *memory);

#endif
