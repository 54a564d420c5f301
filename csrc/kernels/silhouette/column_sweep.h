/* Sums of Manhattan distances to whole clusters, without pairs.
 *
 * Along a sorted column, the summed distance to the values below grows by their weight times each
 * step. So does that to the values above, going the other way. Every term is positive, so nothing
 * cancels. Segments are first summed alone, to find where each one starts from. */
#pragma once

#include "../base/common.h"

/* For each of `width` clusters: the weight on one side of a value, then its summed distance. */
typedef struct {
    const kf_sorted_column *column;
    int64_t width;
    double *below, *above; /* by segment, as seen from its first and last values */
    double *sums;
    per_thread found;
} sweep_pass;

INLINE span segment_of(const sweep_pass *pass, int64_t segment) {
    return span_of(segment, SWEEP_SEGMENT, pass->column->n);
}

INLINE double weight_at(const kf_sorted_column *c, int64_t place) {
    return c->weights ? c->weights[c->order[place]] : 1;
}

/* Leaves each segment's own rows with its neighbours, as seen from their near ends. */
static void segment_task(void *context, int64_t segment, int thread) {
    (void)thread;
    const sweep_pass *pass = context;
    const kf_sorted_column *c = pass->column;
    span part = segment_of(pass, segment);
    int64_t width = pass->width, end = part.first + part.count;
    double *next = pass->below + (segment + 1) * 2 * width,
           *last = pass->above + (segment - 1) * 2 * width;
    double high = c->values[lesser(end, c->n - 1)], low = c->values[greater(part.first - 1, 0)];
    for (int64_t place = part.first; place < end; place++) {
        int64_t j = c->labels[place];
        if (j < 0 || j >= width)
            continue;
        double weight = weight_at(c, place);
        next[j] += weight, next[width + j] += weight * (high - c->values[place]);
        last[j] += weight, last[width + j] += weight * (c->values[place] - low);
    }
}

INLINE void carry(double *to, const double *from, double step, int64_t width) {
    for (int64_t j = 0; j < width; j++)
        to[j] += from[j], to[width + j] += from[width + j] + from[j] * step;
}

/* Sweeps a vector of clusters over a segment, and adds what each place finds to `found`. */
INLINE void sweep(const sweep_pass *pass, span part, int64_t j, const double *side, vd *found,
                  bool up) {
    const kf_sorted_column *c = pass->column;
    vd weight = dload(side + j), sum = dload(side + pass->width + j);
    vd clusters = double_lane_numbers() + (double)j;
    double before = c->values[up ? part.first : part.first + part.count - 1];
    for (int64_t step = 0; step < part.count; step++) {
        int64_t i = up ? step : part.count - 1 - step, place = part.first + i;
        sum += weight * fabs(c->values[place] - before);
        before = c->values[place];
        weight += (vd)((clusters == (double)c->labels[place]) & (vl)dall(weight_at(c, place)));
        found[i] = up ? sum : found[i] + sum;
    }
}

static void sweep_task(void *context, int64_t segment, int thread) {
    const sweep_pass *pass = context;
    span part = segment_of(pass, segment);
    int64_t width = pass->width;
    vd *found = own(pass->found, thread);
    for (int64_t j = 0; j < width; j += DOUBLES) {
        sweep(pass, part, j, pass->below + segment * 2 * width, found, true);
        sweep(pass, part, j, pass->above + segment * 2 * width, found, false);
        for (int64_t i = 0; i < part.count; i++) {
            double *to = pass->sums + pass->column->order[part.first + i] * width + j;
            dstore(to, dload(to) + found[i]);
        }
    }
}

static void sweep_column(kf_job *job, const kf_sorted_column *c, int64_t width, double *sums) {
    int64_t count = parts_of(c->n, SWEEP_SEGMENT), side = 2 * width;
    sweep_pass pass = {c,
                       width,
                       TAKE_ZEROED(job, &job->scratch, double, (count + 1) * side),
                       TAKE_ZEROED(job, &job->scratch, double, (count + 1) * side),
                       sums,
                       take_per_thread(job, SWEEP_SEGMENT, sizeof(vd))};
    if (failed(job))
        return;
    pass.above += side;
    kf_parallel(job, count, segment_task, &pass);
    for (int64_t s = 1; s < count; s++) {
        const double *first = c->values + s * SWEEP_SEGMENT;
        carry(pass.below + s * side, pass.below + (s - 1) * side, first[0] - first[-SWEEP_SEGMENT],
              width);
    }
    for (int64_t s = count - 2; s >= 0; s--) {
        const double *last = c->values + (s + 1) * SWEEP_SEGMENT - 1;
        carry(pass.above + s * side, pass.above + (s + 1) * side,
              last[segment_of(&pass, s + 1).count] - last[0], width);
    }
    kf_parallel(job, count, sweep_task, &pass);
}
