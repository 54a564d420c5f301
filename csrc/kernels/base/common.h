/* Every kernel includes this file. The kernels are static functions, compiled together by
 * table.c. */
#pragma once

#include "../../kmeans.h"
#include "../../simd/vector.h"
#include "tuning.h"

#include "../../portable/bins.h"
#include "../../portable/tally.h"
#include "../../portable/ties.h"

_Static_assert(KF_PADDING % DOUBLES == 0, "padded arrays must hold whole vectors");

#define TAKE(job, arena, type, count) ((type *)kf_take(job, arena, count, sizeof(type)))
#define TAKE_ZEROED(job, arena, type, count)                                                       \
    ((type *)kf_take_zeroed(job, arena, count, sizeof(type)))
#define SCRATCH(job, type, count) TAKE(job, &(job)->scratch, type, count)

INLINE bool failed(const kf_job *job) { return job->status != KF_OK; }

/* Scratch memory that is taken between these two calls is freed by the second. */
INLINE kf_arena open_scope(kf_job *job) {
    kf_arena outer = job->scratch;
    job->scratch = (kf_arena){0};
    return outer;
}

INLINE void close_scope(kf_job *job, kf_arena outer) {
    kf_release(&job->scratch);
    job->scratch = outer;
}

/* `per_thread` holds one buffer for each thread. The buffers lie far enough apart that prefetching
 * does not share their cache lines. */
typedef struct {
    char *base;
    int64_t stride;
} per_thread;

static per_thread take_per_thread(kf_job *job, int64_t count, size_t size) {
    int64_t stride = round_up(count * (int64_t)size, 64) + 192;
    return (per_thread){kf_take(job, &job->scratch, job->threads, (size_t)stride), stride};
}

INLINE void *own(per_thread buffers, int thread) { return buffers.base + thread * buffers.stride; }

INLINE const double *centre_values(const kf_centres *centres, int64_t j) {
    return centres->values + j * centres->width;
}

typedef struct {
    int64_t first, count;
} span;

/* `span_of` returns the index-th run of `size` items among n. */
INLINE span span_of(int64_t index, int64_t size, int64_t n) {
    return (span){index * size, lesser(size, n - index * size)};
}

/* `task_size` returns how many items make a task, when each takes about `work` steps. */
INLINE int64_t task_size(int64_t work) { return 1 + TASK_WORK / (work + 8); }

/* `shared_task_size` does the same for few items, such as centres. Tasks shrink, up to a point,
 * until every thread has one. */
INLINE int64_t shared_task_size(const kf_job *job, int64_t count, int64_t work) {
    return greater(task_size(8 * work), lesser(task_size(work), parts_of(count, job->threads)));
}

/* `store_result` stores the first `count` lanes at an index of an array of floats or doubles. */
INLINE void store_result(void *array, int64_t index, vd v, int64_t count, bool floats) {
    vf narrowed = narrow(v, v);
    if (count >= DOUBLES && floats)
        memcpy((float *)array + index, &narrowed, DOUBLES * sizeof(float));
    else if (count >= DOUBLES)
        dstore((double *)array + index, v);
    else
        UNROLLED(lane, DOUBLES - 1) {
            if (lane < count && floats)
                ((float *)array)[index + lane] = narrowed[lane];
            else if (lane < count)
                ((double *)array)[index + lane] = v[lane];
        }
}

/* `sampled_row` picks the i-th of `count` rows. They are evenly spread but for a jitter, so that
 * periodic data cannot hide from the sample. */
INLINE int64_t sampled_row(int64_t i, int64_t count, int64_t n) {
    int64_t step = n / count;
    return i * step + (int64_t)((uint64_t)i * 2654435761u % (uint64_t)step);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}
