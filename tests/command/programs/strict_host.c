/* strict_host LIBRARY SCENARIO: the promises of encc.h that only C can see, on the encoder of samples.py.
 * It replaces the allocator and pthread_create, to count calls of one and refuse calls of the other. It also
 * claims eight processors, because a pool starts no more threads than there are. */
#include "encc.h"

#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BATCH = 8, TIME = 40, FEATURES = 24, SCORES = TIME * BATCH * 11, LAST = BATCH * 50 };

static atomic_int allocations;
static int threads_allowed = 1000;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
void *malloc(size_t bytes) {
    allocations++;
    return __libc_malloc(bytes);
}
void *calloc(size_t count, size_t bytes) {
    allocations++;
    return __libc_calloc(count, bytes);
}
int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    allocations++;
    return (*memory = __libc_memalign(alignment, bytes)) ? 0 : ENOMEM;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return threads_allowed-- > 0 ? real(thread, attributes, start, argument) : EAGAIN;
}

int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *processors) {
    (void)process;
    *(unsigned char *)memset(processors, 0, bytes) = 0xff;
    return 0;
}

static const char *path;
static void *library;
static const encc_model *model;
static float expected[SCORES];

static void load(void) {
    library = dlopen(path, RTLD_NOW);
    assert(library);
    model = dlsym(library, "encc_entry");
}

/* Every call must allocate nothing, and give the bits of the first. */
static void *call(void *pool) {
    static float x[BATCH * TIME * FEATURES], scores[SCORES], last[LAST];
    static int32_t lengths[BATCH] = {40, 3, 17, 40, 22, 39, 1, 30};
    for (int i = 0; i < BATCH * TIME * FEATURES; i++)
        x[i] = sinf((float)i);
    encc_tensor inputs[] = {{x, 0, 1, 3, {BATCH, TIME, FEATURES}}, {lengths, 0, 6, 1, {BATCH}}}, outputs[2];
    size_t bytes;
    int before = allocations;
    assert(model->plan(inputs, outputs, pool, &bytes, NULL) == ENCC_OK);
    void *workspace = __libc_malloc(bytes);
    outputs[0].data = memset(scores, 0, sizeof scores);
    outputs[1].data = last;
    assert(model->run(inputs, outputs, pool, workspace, bytes, NULL) == ENCC_OK);
    assert(allocations == before);
    free(workspace);
    if (expected[0] == 0)
        memcpy(expected, scores, sizeof scores);
    assert(expected[0] > 0 && memcmp(expected, scores, sizeof scores) == 0);
    return NULL;
}

static void call_with_pool(int threads) {
    encc_pool *pool;
    assert(model->pool_create(threads, &pool) == ENCC_OK && pool->threads >= 1);
    call(pool);
    usleep(20000); /* the second call has to wake the threads */
    call(pool);
    model->pool_destroy(pool);
}

/* A joined thread may still be listed for a moment. */
static int becomes_only_thread(void) {
    for (int attempt = 0; attempt < 500; attempt++, usleep(10000)) {
        DIR *tasks = opendir("/proc/self/task");
        int entries = 0;
        while (readdir(tasks))
            entries++;
        closedir(tasks);
        if (entries == 3) /* with . and .. */
            return 1;
    }
    return 0;
}

static void pools(void) {
    for (int threads = 0; threads <= 5; threads++)
        call_with_pool(threads);
    assert(becomes_only_thread());
}

static void last_job_first(encc_pool *pool, void (*job)(void *argument, int32_t i), void *argument) {
    for (int i = pool->threads - 1; i >= 0; i--)
        job(argument, i);
}

static void own_pool(void) { call(&(encc_pool){4, last_job_first, NULL}); }

static void small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    assert(pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
    assert(pthread_create(&thread, &attributes, call, NULL) == 0);
    pthread_join(thread, NULL);
}

static void denormals_come_back(void) {
    call_with_pool(2);
    volatile float smallest = FLT_MIN, half = smallest / 2;
    assert(half * 2 == smallest);
}

static void refused_thread(void) {
    encc_pool *pool;
    threads_allowed = 2;
    assert(model->pool_create(5, &pool) == ENCC_ERROR_RESOURCE);
    assert(becomes_only_thread());
}

static void reload(void) {
    for (int round = 0; round < 3; round++) {
        call_with_pool(3);
        assert(dlclose(library) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
        load();
    }
}

static void after_fork(void) {
    encc_pool *pool;
    assert(model->pool_create(3, &pool) == ENCC_OK);
    call(pool);
    if (fork() == 0) {
        call(pool);
        model->pool_destroy(pool);
        call_with_pool(2);
        _exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
    call(pool);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } SCENARIOS[] = {
        {"pools", pools},
        {"own_pool", own_pool},
        {"small_stack", small_stack},
        {"denormals_come_back", denormals_come_back},
        {"refused_thread", refused_thread},
        {"reload", reload},
        {"after_fork", after_fork},
    };
    assert(count == 3);
    path = arguments[1];
    load();
    call(NULL);
    for (size_t i = 0; i < sizeof SCENARIOS / sizeof *SCENARIOS; i++)
        if (strcmp(SCENARIOS[i].name, arguments[2]) == 0)
            return SCENARIOS[i].run(), 0;
    return 2;
}
