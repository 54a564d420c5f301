/* This file loads centres through the same reader as the rows, and measures how far each has
 * moved. */
#pragma once

#include "exact.h"

static kf_centres *new_centres(kf_job *job, kf_arena *arena, const kf_rows *rows, int64_t k) {
    kf_centres *centres = TAKE(job, arena, kf_centres, 1);
    if (failed(job))
        return NULL;
    *centres = (kf_centres){.k = k, .width = padded_width(rows)};
    centres->values = TAKE_ZEROED(job, arena, double, k * centres->width);
    centres->shifts = TAKE_ZEROED(job, arena, double, k);
    if (rows->row_starts)
        centres->norms = TAKE_ZEROED(job, arena, struct kf_centre_norm, k);
    return centres;
}

typedef struct {
    kf_job *job;
    kf_centres *centres;
    const kf_rows *matrix;
    int64_t size;
    per_thread buffers;
} update_pass;

static void update_task(void *context, int64_t task, int thread) {
    const update_pass *pass = context;
    kf_centres *centres = pass->centres;
    span part = span_of(task, pass->size, centres->k);
    reader r = read_span(pass->matrix, own(pass->buffers, thread), part);
    for (int64_t j = part.first; j < part.first + part.count; j++) {
        row c = next_row(&r);
        double *kept = centres->values + j * centres->width;
        centres->shifts[j] = 0;
        if (same_values(c.values, kept, c.length))
            continue;
        if (!is_finite(c))
            kf_fail(pass->job, KF_NOT_FINITE);
        centres->shifts[j] = exact_distance(pass->matrix, c, centres, j);
        memcpy(kept, c.values, (size_t)c.length * sizeof(double));
        if (centres->norms)
            centres->norms[j] = norm_of(c);
    }
}

static void update_centres(kf_job *job, kf_centres *centres, const kf_rows *matrix) {
    update_pass pass = {job, centres, matrix,
                        shared_task_size(job, centres->k, matrix->d * (centres->norms ? 8 : 1)),
                        take_buffers(job, matrix)};
    kf_parallel(job, parts_of(centres->k, pass.size), update_task, &pass);
}
