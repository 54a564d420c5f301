/* One-pass summaries of a matrix: its range of bits, and its columns' moments. */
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
    range_pass pass = {rows, task_size(rows->d), take_buffers(job, rows),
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

/* The rows fall into a fixed number of parts, so the result does not depend on the threads. */
enum { MOMENT_PARTS = 64 };

typedef struct {
    kf_job *job;
    const kf_rows *rows;
    int64_t size, width;
    per_thread buffers;
    double *weights, *means, *squares; /* of each part; squares are about its mean */
} moments_pass;

/* West's update. It adds only non-negative terms, so a large offset cancels nothing. */
INLINE void add_to_moments(double *weight, double *mean, double *squares, row x, double w) {
    double share = w / (*weight + w), spread = *weight * share;
    for (int64_t j = 0; j < x.length; j += DOUBLES) {
        vd gap = dload(x.values + j) - dload(mean + j);
        dstore(mean + j, dload(mean + j) + gap * share);
        dstore(squares + j, dload(squares + j) + gap * spread * gap);
    }
    *weight += w;
}

static void moments_task(void *context, int64_t task, int thread) {
    const moments_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    double weight = 0;
    for (int64_t i = 0; i < part.count; i++) {
        row x = next_row(&r);
        double w = weight_of(pass->rows, part.first + i);
        if (w > 0)
            add_to_moments(&weight, pass->means + task * pass->width,
                           pass->squares + task * pass->width, x, w);
        if (i % 4096 == 4095 && kf_stopped(pass->job, thread))
            return;
    }
    pass->weights[task] = weight;
}

static void moments(kf_job *job, const kf_rows *rows, double *means, double *variances) {
    int64_t size = greater(parts_of(rows->n, MOMENT_PARTS), 64 + task_size(rows->d));
    int64_t parts = parts_of(rows->n, size), width = padded_width(rows) + 16;
    moments_pass pass = {job, rows, size, width, .buffers = take_buffers(job, rows)};
    pass.weights = SCRATCH(job, double, parts);
    pass.means = TAKE_ZEROED(job, &job->scratch, double, parts *width);
    pass.squares = TAKE_ZEROED(job, &job->scratch, double, parts *width);
    kf_parallel(job, parts, moments_task, &pass);
    if (failed(job))
        return;
    for (int64_t part = 1; part < parts; part++) {
        if (pass.weights[part] == 0)
            continue;
        row mean = {.values = pass.means + part * width, .length = padded_width(rows)};
        add_to_moments(pass.weights, pass.means, pass.squares, mean, pass.weights[part]);
        for (int64_t j = 0; j < rows->d; j++)
            pass.squares[j] += pass.squares[part * width + j];
    }
    for (int64_t j = 0; j < rows->d; j++) {
        means[j] = pass.means[j];
        variances[j] = pass.squares[j] / pass.weights[0];
    }
}
