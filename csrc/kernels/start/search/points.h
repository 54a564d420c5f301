/* The weighted points that the search clusters: the caller's rows, or the means of cells of them.
 *
 * The search only finds a start for Lloyd, so its sums are plain ones. They are taken in one order
 * and without fused multiplications, so every instruction set finds the same start. */
#pragma once

#include "../../base/reader.h"
#include "effort.h"

typedef struct {
    int64_t n, d; /* Sparse points keep only the columns that any of them uses. */
    int64_t width;
    int64_t work; /* The values in a dense point, or as many as cost what a sparse one does. */
    bool unit;    /* Whether centres have length 1, as under the cosine. */
    double *weights;
    double *values;            /* NULL if the points are read from `rows` as they are needed. */
    int32_t *columns;          /* NULL if the points are dense. */
    const int64_t *row_starts; /* NULL if the points are dense. */
    double *norms;             /* The squared lengths of sparse points. */
    const kf_rows *rows;
    double scale;
} points;

static row read_scaled(const points *p, int64_t i, double *buffer) {
    row x = read_one(p->rows, buffer, i);
    if (p->scale != 1) {
        for (int64_t at = 0; at < x.length; at += DOUBLES)
            dstore(buffer + at, dload(x.values + at) * p->scale);
        x.values = buffer;
    }
    return x;
}

/* The result may lie in `buffer`, which has room for `width` values. */
INLINE row point(const points *p, int64_t i, double *buffer) {
    if (p->columns) {
        int64_t start = p->row_starts[i];
        return (row){p->values + start, 0, p->columns + start, p->row_starts[i + 1] - start};
    }
    return p->values ? (row){p->values + i * p->width, p->width, NULL, 0}
                     : read_scaled(p, i, buffer);
}

static void renumber_columns(kf_job *job, points *p) {
    int64_t stored = p->row_starts[p->n];
    int32_t *numbers = TAKE_ZEROED(job, &job->scratch, int32_t, p->d); /* They count from 1. */
    p->columns = SCRATCH(job, int32_t, stored);
    p->d = 0;
    for (int64_t at = 0; at < stored && !failed(job); at++) {
        int32_t *number = numbers + p->rows->columns[at];
        p->d += *number == 0;
        *number = *number ? *number : (int32_t)p->d;
        p->columns[at] = *number - 1;
    }
    p->d = greater(p->d, 1);
    p->width = round_up(p->d, DOUBLES);
}

/* Sparse points with few columns are quicker to search, and safe from cancellation, when dense. */
static void make_dense(kf_job *job, points *p) {
    double *values = TAKE_ZEROED(job, &job->scratch, double, p->n * p->width);
    for (int64_t i = 0; i < p->n && !failed(job); i++)
        for (int64_t at = p->row_starts[i]; at < p->row_starts[i + 1]; at++)
            values[i * p->width + p->columns[at]] = p->values[at];
    *p = (points){p->n, p->d, p->width, round_up(p->d, 8), p->unit, p->weights, .values = values};
}

/* Copies the rows as doubles, unless they are dense and that would take much memory. The heaviest
 * point gets the weight 1. */
static points points_of(kf_job *job, const kf_rows *rows, double scale) {
    int64_t n = rows->n;
    points p = {n,
                rows->d,
                padded_width(rows),
                round_up(row_work(rows), 8),
                rows->unit,
                .row_starts = rows->row_starts,
                .rows = rows,
                .scale = scale};
    p.weights = SCRATCH(job, double, n);
    if (rows->row_starts) {
        renumber_columns(job, &p);
        p.values = SCRATCH(job, double, rows->row_starts[n]);
        p.norms = TAKE_ZEROED(job, &job->scratch, double, n);
    } else if (n * round_up(p.d, 8) <= HELD_VALUES)
        p.values = SCRATCH(job, double, n *p.width);
    reader r = read_span(rows, SCRATCH(job, double, buffer_length(rows)), (span){0, n});
    if (failed(job))
        return p;
    double heaviest = 0;
    for (int64_t i = 0; i < n; i++)
        heaviest = weight_of(rows, i) > heaviest ? weight_of(rows, i) : heaviest;
    for (int64_t i = 0; i < n; i++) {
        double weight = weight_of(rows, i) / heaviest;
        p.weights[i] = weight > 0x1p-100 ? weight : 0; /* Lighter points would underflow floats. */
    }
    double *to = p.values;
    for (int64_t i = 0; i < n && to; i++) {
        row x = next_row(&r);
        if (x.columns)
            for (int64_t at = 0; at < x.count; at++, to++) {
                *to = x.values[at] * scale;
                p.norms[i] += *to * *to;
            }
        else
            for (int64_t at = 0; at < x.length; at += DOUBLES, to += DOUBLES)
                dstore(to, dload(x.values + at) * scale);
    }
    if (p.columns && p.d <= p.work && !failed(job) && n * round_up(p.d, 8) <= HELD_VALUES)
        make_dense(job, &p);
    return p;
}

/* A random number between 0 and 1. It depends on its arguments alone. */
INLINE double uniform_at(uint64_t seed, int64_t index) {
    return (double)(int64_t)(hash_with(seed, index) >> 11) * 0x1p-53;
}

/* Runs the tasks on the calling thread if their `work` would not repay waking the others. */
static void run_tasks(kf_job *job, int64_t work, int64_t count, kf_task task, void *context) {
    if (work > 4 * TASK_WORK)
        kf_parallel(job, count, task, context);
    else
        for (int64_t index = 0; index < count && !failed(job); index++)
            task(context, index, 0);
}
