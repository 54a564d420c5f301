/* This file finds the range of bits that a matrix's values use, and whether all are finite. */
#pragma once

#include "../base/in_place.h"

typedef struct {
    vd largest, finest, saw_nan;
} bit_range;

typedef struct {
    const kf_rows *rows;
    int64_t size;
    per_thread buffers, ranges;
} range_pass;

INLINE void widen_range(bit_range *range, vd values) {
    vd size = dabs(values);
    /* Clearing the lowest set bit takes off that bit's value, or from a power of two at least half
     * of it. A zero becomes NaN, which dmin passes over. */
    vd lowest = size - (vd)((vul)size & ((vul)size - 1));
    range->finest = dmin((vd)((vl)lowest | (size == 0)), range->finest);
    range->largest = dmax(size, range->largest);
    range->saw_nan = (vd)((vl)range->saw_nan | (size != size));
}

/* Rows with no space between them are one run of values. It returns how many rows it took. */
INLINE int64_t range_in_place(bit_range *range, const reader *r, kf_dtype dtype) {
    int64_t size = item_size(dtype), count = r->count / 16 * 16, bytes = count * r->rows->d * size;
    const char *from = address(r, 0);
    for (int64_t line = 0; line < bytes; line += 64) {
        __builtin_prefetch(from + line + 2 * STREAM_BYTES);
        UNROLLED(v, (int)(64 / size / DOUBLES))
            widen_range(range, elements(from + line + v * size * DOUBLES, dtype));
    }
    return count;
}

static void range_task(void *context, int64_t task, int thread) {
    const range_pass *pass = context;
    const kf_rows *rows = pass->rows;
    reader r = read_span(rows, own(pass->buffers, thread), span_of(task, pass->size, rows->n));
    bit_range range = *(bit_range *)own(pass->ranges, thread);
    if (plain_rows(rows) && rows->row_stride == rows->d * rows->column_stride)
        r = rest_of(r, rows->dtype == KF_FLOAT32 ? range_in_place(&range, &r, KF_FLOAT32)
                                                 : range_in_place(&range, &r, KF_FLOAT64));
    for (int64_t i = 0; i < r.count; i++) {
        row x = next_row(&r);
        for (int64_t j = 0; j < x.length; j += DOUBLES)
            widen_range(&range, dload(x.values + j));
    }
    *(bit_range *)own(pass->ranges, thread) = range;
}

static void range(kf_job *job, const kf_rows *rows, double *largest, double *finest) {
    range_pass pass = {rows, round_up(task_size(row_work(rows)), 16), take_buffers(job, rows),
                       take_per_thread(job, 1, sizeof(bit_range))};
    if (failed(job))
        return;
    for (int t = 0; t < job->threads; t++)
        *(bit_range *)own(pass.ranges, t) = (bit_range){dall(0), dall(INFINITY), dall(0)};
    kf_parallel(job, parts_of(rows->n, pass.size), range_task, &pass);
    *largest = 0;
    *finest = INFINITY;
    for (int t = 0; t < job->threads; t++) {
        const bit_range *found = own(pass.ranges, t);
        for (int lane = 0; lane < DOUBLES; lane++) {
            *largest = fmax(*largest, found->largest[lane]);
            *finest = fmin(*finest, found->finest[lane]);
        }
        if (dany((vl)found->saw_nan) || isinf(*largest))
            kf_fail(job, KF_NOT_FINITE);
    }
}
