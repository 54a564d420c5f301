/* This file sums Manhattan distances to whole clusters, without pairs.
 *
 * Along a sorted column, the summed distance to the values below grows by their weight times each
 * step. So does that to the values above, going the other way. Every term is positive, so nothing
 * cancels. Segments are first summed alone, to find where each one starts from.
 *
 * A "side" is two lines of `width` clusters: the weight on one side of a value, and then its summed
 * distance from that value. A long column comes in pieces, so the first four lines of `sums` carry
 * two sides between calls. On entry they hold what lies below the piece, as seen from its first
 * value, and what lies above it, as seen from its last. On return each includes the piece, and is
 * seen from its other end.
 *
 * `weights` go by place. `order` gives each place its line of `sums`, or 0 if it wants none. */
#pragma once

#include "../base/common.h"

/* Up to this many clusters, updating them all at every place is faster than branching. */
enum { NARROW_SWEEP = 24 };
_Static_assert(8 * NARROW_SWEEP <= SWEEP_SEGMENT, "a narrow sweep's segments must not grow");

typedef struct {
    const kf_sorted_column *column;
    int64_t width, size;   /* the clusters, and the places in a segment */
    double *below, *above; /* a side for each segment, as seen from its first and last values */
    double *sums;
    per_thread buffers;
} sweep_pass;

INLINE double weight_at(const kf_sorted_column *c, int64_t place) {
    return c->weights ? c->weights[place] : 1;
}

/* `segment_task` adds a segment's own rows to the sides of its two neighbours, as seen from their
 * near ends. */
static void segment_task(void *context, int64_t segment, int thread) {
    (void)thread;
    const sweep_pass *pass = context;
    const kf_sorted_column *c = pass->column;
    span part = span_of(segment, pass->size, c->n);
    int64_t width = pass->width;
    int64_t end = part.first + part.count;
    double *next = pass->below + (segment + 1) * 2 * width;
    double *last = pass->above + (segment - 1) * 2 * width;
    double high = c->values[lesser(end, c->n - 1)];
    double low = c->values[greater(part.first - 1, 0)];
    for (int64_t place = part.first; place < end; place++) {
        int64_t j = c->labels[place];
        if (j < 0)
            continue;
        double weight = weight_at(c, place);
        next[j] += weight;
        next[width + j] += weight * (high - c->values[place]);
        last[j] += weight;
        last[width + j] += weight * (c->values[place] - low);
    }
}

INLINE void carry(double *to, const double *from, double step, int64_t width) {
    for (int64_t j = 0; j < width; j++) {
        to[j] += from[j];
        to[width + j] += from[width + j] + from[j] * step;
    }
}

/* `sweep_vector` sweeps a vector of clusters over a segment, and adds what each place finds to
 * `found`. */
INLINE void sweep_vector(const sweep_pass *pass, span part, int64_t j, const double *side,
                         vd *found, bool up) {
    const kf_sorted_column *c = pass->column;
    vd weight = dload(side + j);
    vd sum = dload(side + pass->width + j);
    vd clusters = double_lane_numbers() + (double)j;
    double before = c->values[up ? part.first : part.first + part.count - 1];
    for (int64_t step = 0; step < part.count; step++) {
        int64_t i = up ? step : part.count - 1 - step;
        int64_t place = part.first + i;
        sum += weight * fabs(c->values[place] - before);
        before = c->values[place];
        weight += (vd)((clusters == (double)c->labels[place]) & (vl)dall(weight_at(c, place)));
        found[i] = up ? sum : found[i] + sum;
    }
}

static void narrow_sweep_task(void *context, int64_t segment, int thread) {
    const sweep_pass *pass = context;
    span part = span_of(segment, pass->size, pass->column->n);
    const int64_t *lines = pass->column->order + part.first;
    int wanted[SWEEP_SEGMENT];
    int count = 0;
    for (int i = 0; i < part.count; i++) {
        wanted[count] = i;
        count += lines[i] != 0;
    }
    int64_t width = pass->width;
    vd *found = own(pass->buffers, thread);
    for (int64_t j = 0; count && j < width; j += DOUBLES) {
        sweep_vector(pass, part, j, pass->below + segment * 2 * width, found, true);
        sweep_vector(pass, part, j, pass->above + segment * 2 * width, found, false);
        for (int at = 0; at < count; at++) {
            double *to = pass->sums + lines[wanted[at]] * width + j;
            dstore(to, dload(to) + found[wanted[at]]);
        }
    }
}

/* `sweep_lazily` sweeps a segment up or down. Each cluster's side is seen from its own `latest`
 * value, so a place that wants no sums costs the same for any number of clusters. */
INLINE void sweep_lazily(const sweep_pass *pass, span part, double *side, double *latest, bool up) {
    const kf_sorted_column c = *pass->column;
    int64_t width = pass->width;
    int64_t step = up ? 1 : -1;
    int64_t place = up ? part.first : part.first + part.count - 1;
    for (int64_t j = 0; j < width; j++)
        latest[j] = c.values[place];
    for (int64_t left = part.count; left > 0; left--, place += step) {
        double value = c.values[place];
        double *to = pass->sums + c.order[place] * width;
        for (int64_t j = 0; c.order[place] && j < width; j += DOUBLES) {
            if (up && left > PREFETCH_ROWS)
                __builtin_prefetch(pass->sums + c.order[place + PREFETCH_ROWS] * width + j);
            vd grown = dload(side + j) * dabs(value - dload(latest + j));
            dstore(to + j, dload(to + j) + (dload(side + width + j) + grown));
        }
        if (up && left > PREFETCH_ROWS)
            __builtin_prefetch(pass->sums + c.order[place + PREFETCH_ROWS] * width + width - 1);
        int64_t j = c.labels[place];
        if (j < 0)
            continue;
        side[width + j] += side[j] * fabs(value - latest[j]);
        side[j] += weight_at(&c, place);
        latest[j] = value;
    }
}

static void wide_sweep_task(void *context, int64_t segment, int thread) {
    const sweep_pass *pass = context;
    span part = span_of(segment, pass->size, pass->column->n);
    double *latest = own(pass->buffers, thread);
    sweep_lazily(pass, part, pass->below + segment * 2 * pass->width, latest, true);
    sweep_lazily(pass, part, pass->above + segment * 2 * pass->width, latest, false);
}

static void sweep_column(kf_job *job, const kf_sorted_column *c, int64_t width, double *sums) {
    /* With many clusters, segments grow so that their sides take less room than the column. */
    int64_t size = greater(SWEEP_SEGMENT, 8 * width);
    int64_t count = parts_of(c->n, size);
    int64_t side = 2 * width;
    size_t side_bytes = (size_t)side * sizeof(double);
    sweep_pass pass = {c,
                       width,
                       size,
                       TAKE_ZEROED(job, &job->scratch, double, (count + 1) * side),
                       TAKE_ZEROED(job, &job->scratch, double, (count + 1) * side),
                       sums,
                       take_per_thread(job, size, sizeof(vd))};
    if (failed(job))
        return;
    pass.above += side;
    memcpy(pass.below, sums, side_bytes);
    memcpy(pass.above + (count - 1) * side, sums + side, side_bytes);
    kf_parallel(job, count, segment_task, &pass);
    for (int64_t s = 0; s < count; s++) {
        double step = c->values[lesser((s + 1) * size, c->n - 1)] - c->values[s * size];
        carry(pass.below + (s + 1) * side, pass.below + s * side, step, width);
    }
    for (int64_t s = count - 1; s >= 0; s--) {
        double last = c->values[lesser((s + 1) * size, c->n) - 1];
        double step = last - c->values[greater(s * size - 1, 0)];
        carry(pass.above + (s - 1) * side, pass.above + s * side, step, width);
    }
    memcpy(sums, pass.below + count * side, side_bytes);
    memcpy(sums + side, pass.above - side, side_bytes);
    kf_parallel(job, count, width <= NARROW_SWEEP ? narrow_sweep_task : wide_sweep_task, &pass);
}
