/* Finds the range of bits that a matrix's values use, and whether all are finite. */
#pragma once

#include "reader.h"

typedef struct {
    vd largest, finest, poison;
} bit_range;

typedef struct {
    const kf_rows *rows;
    int64_t size;
    per_thread buffers, ranges;
} range_pass;

static void range_task(void *context, int64_t task, int thread) {
    const range_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    bit_range *range = own(pass->ranges, thread);
    vd largest = range->largest, finest = range->finest;
    vl poison = (vl)range->poison;
    for (int64_t i = 0; i < part.count; i++) {
        row x = next_row(&r);
        for (int64_t j = 0; j < x.length; j += DOUBLES) {
            vd size = dabs(dload(x.values + j));
            /* Clearing the lowest set bit takes off that bit's value, or from a power of two at
             * least half of it. A zero becomes NaN, which dmin passes over. */
            vd lowest = size - (vd)((vul)size & ((vul)size - 1));
            finest = dmin((vd)((vl)lowest | (size == 0)), finest);
            largest = dmax(size, largest);
            poison |= size != size;
        }
    }
    *range = (bit_range){largest, finest, (vd)poison};
}

static void range(kf_job *job, const kf_rows *rows, double *largest, double *finest) {
    range_pass pass = {rows, task_size(row_work(rows)), take_buffers(job, rows),
                       take_per_thread(job, 1, sizeof(bit_range))};
    if (failed(job))
        return;
    for (int t = 0; t < job->threads; t++)
        *(bit_range *)own(pass.ranges, t) = (bit_range){dall(0), dall(INFINITY), dall(0)};
    kf_parallel(job, parts_of(rows->n, pass.size), range_task, &pass);
    *largest = 0, *finest = INFINITY;
    for (int t = 0; t < job->threads; t++) {
        const bit_range *found = own(pass.ranges, t);
        for (int lane = 0; lane < DOUBLES; lane++) {
            *largest = fmax(*largest, found->largest[lane]);
            *finest = fmin(*finest, found->finest[lane]);
        }
        if (dany((vl)found->poison) || isinf(*largest))
            kf_fail(job, KF_NOT_FINITE);
    }
}
