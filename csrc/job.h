/* Threads, interruption and memory for one call into the kernels. */
#pragma once

#include "float_mode.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    KF_OK,
    KF_NO_MEMORY,
    KF_INTERRUPTED,
    KF_NOT_FINITE, /* a row holds NaN or infinity */
    KF_TOO_COARSE, /* the screen leaves too much to the arbiter; retry with a finer one */
    KF_FULL,       /* a table has no room; the kernel that sets this also clears it */
} kf_status;

/* Blocks of memory that are freed together. Start it as {0}. */
typedef struct {
    void *newest;
} kf_arena;

/* The first failure sticks, and every later kf_parallel does nothing. So a kernel allocates and
 * runs without checks, and tests the status only before serial code touches its buffers. */
typedef struct {
    int threads;
    int (*interrupted)(void); /* polled on the calling thread */
    kf_arena scratch;         /* freed by the caller when the call returns */
    int status;
    double next_poll;
    kf_float_mode callers_mode; /* put back when the call returns */
} kf_job;

typedef void (*kf_task)(void *context, int64_t task, int thread);

/* Runs tasks 0..count-1 in any order, on threads numbered below job->threads. Fewer threads take
 * part if the system cannot start them all. */
void kf_parallel(kf_job *job, int64_t count, kf_task task, void *context);

/* Whether the job has failed. Long tasks call this to stay interruptible. */
bool kf_stopped(kf_job *job, int thread);
void kf_fail(kf_job *job, kf_status status);

/* Memory aligned to a cache line, or NULL with the job failed. */
void *kf_take(kf_job *job, kf_arena *arena, int64_t count, size_t size);
void *kf_take_zeroed(kf_job *job, kf_arena *arena, int64_t count, size_t size);
void kf_release(kf_arena *arena);

/* OpenMP's thread limit for the calling thread, or 0 in a build without OpenMP. */
int kf_openmp_threads(void);

/* The CPUs that OpenMP may use, even if it has bound the calling thread to one of them. */
int kf_openmp_cpus(void);

/* Call once, so that threads work in a forked child. */
void kf_survive_fork(void);
