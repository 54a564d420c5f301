/* This file provides threads, interruption and memory for one call into the kernels. */
#pragma once

#include "float_mode.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    KF_OK,
    KF_NO_MEMORY,
    KF_INTERRUPTED,
    KF_NOT_FINITE, /* A row holds NaN or infinity. */
    KF_TOO_COARSE, /* The screen leaves too much to the arbiter, so a finer one is needed. */
    KF_FULL,       /* A table has no room. The kernel that sets this also clears it. */
} kf_status;

/* An arena holds blocks of memory that are freed together. It must start as {0}. */
typedef struct {
    void *newest;
} kf_arena;

/* A job keeps its first failure, and after that kf_parallel does nothing. So a kernel allocates and
 * runs without checks, and tests the status only before serial code touches its buffers. */
typedef struct {
    int threads;
    int (*interrupted)(void); /* polled on the calling thread, unless it is NULL */
    kf_arena scratch;         /* freed by the caller when the call returns */
    int team;                 /* the threads that ran the latest kf_parallel */
    int status;
    double next_poll;
    kf_float_mode callers_mode; /* put back when the call returns */
} kf_job;

typedef void (*kf_task)(void *context, int64_t task, int thread);

/* `kf_parallel` runs tasks 0..count-1 in any order, on threads numbered below job->threads. Fewer
 * threads take part if the system cannot start them all. */
void kf_parallel(kf_job *job, int64_t count, kf_task task, void *context);

/* `kf_stopped` returns whether the job has failed. Long tasks call this to stay interruptible. */
bool kf_stopped(kf_job *job, int thread);
void kf_fail(kf_job *job, kf_status status);

/* These two return memory that is aligned to a cache line. If there is none, they fail the job and
 * return NULL. */
void *kf_take(kf_job *job, kf_arena *arena, int64_t count, size_t size);
void *kf_take_zeroed(kf_job *job, kf_arena *arena, int64_t count, size_t size);
void kf_release(kf_arena *arena);

/* `kf_openmp_threads` returns OpenMP's thread limit for the calling thread, or 0 in a build without
 * OpenMP. */
int kf_openmp_threads(void);

/* `kf_openmp_cpus` counts the CPUs that OpenMP may use, even if it has bound the calling thread to
 * one of them. It too returns 0 without OpenMP. */
int kf_openmp_cpus(void);

/* `kf_survive_fork` must be called once, so that threads work in a forked child. */
void kf_survive_fork(void);
