/* This file finds each column's extent, and its weighted sums of powers. Rows of weight 0 count for
 * nothing.
 *
 * Terms lie within +-1 and are split over fixed grids, as in ledger.h, so that the sums do not
 * depend on the order of the rows. What is under the last grid is dropped. */
#pragma once

#include "../base/reader.h"

typedef struct {
    kf_job *job;
    const kf_rows *rows;
    const kf_moments *moments; /* NULL for the extents */
    int64_t size, width;
    per_thread buffers, results;
} column_pass;

/* One value of a sparse row takes the first lane alone. */
INLINE vd load_lanes(const double *from, bool one) { return one ? dall(*from) : dload(from); }

INLINE void store_lanes(double *to, vd v, bool one) {
    if (one)
        *to = v[0];
    else
        dstore(to, v);
}

INLINE void add_values(const kf_moments *m, int64_t width, const double *values, int64_t j,
                       double weight, double *out, bool one) {
    vd value = load_lanes(values, one);
    if (!m) {
        store_lanes(out + j, dmin(value, load_lanes(out + j, one)), one);
        store_lanes(out + width + j, dmax(value, load_lanes(out + width + j, one)), one);
        return;
    }
    /* Both terms are halved, so that the difference cannot overflow. */
    vd difference =
        (value / 2 - load_lanes(m->origin + j, one) / 2) * load_lanes(m->stretch + j, one);
    vd term = dall(weight * m->weight_scale);
    UNROLLED(power, KF_MOMENTS) {
        vd rest = term;
        term *= difference;
        /* Dense rows weigh the same in every column. */
        if (power == 0 && !one && j > 0)
            continue;
        UNROLLED(bin, KF_MOMENT_BINS) {
            double *to = out + (power * KF_MOMENT_BINS + bin) * width + j;
            store_lanes(to, load_lanes(to, one) + split_off(&rest, m->splitters[bin]), one);
        }
    }
}

static void column_task(void *context, int64_t task, int thread) {
    const column_pass pass = *(const column_pass *)context;
    span part = span_of(task, pass.size, pass.rows->n);
    reader r = read_span(pass.rows, own(pass.buffers, thread), part);
    double *out = own(pass.results, thread);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        double weight = weight_of(pass.rows, i);
        if (!pass.moments && !is_finite(x))
            kf_fail(pass.job, KF_NOT_FINITE);
        if (weight == 0)
            continue;
        if (x.columns)
            for (int64_t at = 0; at < x.count; at++)
                add_values(pass.moments, pass.width, x.values + at, x.columns[at], weight, out,
                           true);
        else
            for (int64_t j = 0; j < x.length; j += DOUBLES)
                add_values(pass.moments, pass.width, x.values + j, j, weight, out, false);
    }
}

static void measure_columns(kf_job *job, const kf_rows *rows, const kf_moments *moments,
                            double *out) {
    int64_t width = padded_width(rows), lines = moments ? KF_MOMENTS * KF_MOMENT_BINS : 2;
    column_pass pass = {job,
                        rows,
                        moments,
                        task_size(row_work(rows)),
                        width,
                        take_buffers(job, rows),
                        take_per_thread(job, lines * width, sizeof(double))};
    if (failed(job))
        return;
    for (int t = 0; t < job->threads; t++)
        for (int64_t at = 0; at < lines * width; at++)
            ((double *)own(pass.results, t))[at] = moments ? 0 : at < width ? INFINITY : -INFINITY;
    kf_parallel(job, parts_of(rows->n, pass.size), column_task, &pass);
    for (int t = 0; t < job->threads; t++)
        for (int64_t line = 0; line < lines; line++)
            for (int64_t j = 0; j < rows->d; j++) {
                double found = ((double *)own(pass.results, t))[line * width + j];
                double *to = out + line * rows->d + j;
                *to = t == 0    ? found
                      : moments ? *to + found
                      : line    ? fmax(*to, found)
                                : fmin(*to, found);
            }
}
