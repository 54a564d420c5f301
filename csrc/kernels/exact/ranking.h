/* This file picks each row's few nearest centres from its distances to all. */
#pragma once

#include "../base/common.h"

typedef struct {
    double *distances, *picked;
    int32_t *ranked;
    int64_t n, k, count, size;
} ranking_pass;

/* `least_of` returns the index of the least value, and the lowest index if several tie. */
INLINE int32_t least_of(const double *values, int64_t k) {
    if (k < DOUBLES) {
        int32_t found = 0;
        for (int32_t j = 1; j < k; j++)
            found = values[j] < values[found] ? j : found;
        return found;
    }
    vd least = dall(INFINITY), where = {0};
    for (int64_t first = 0; first < k; first += DOUBLES) {
        int64_t at = lesser(first, k - DOUBLES);
        where = dselect(dload(values + at) < least, double_lane_numbers() + (double)at, where);
        least = dmin(dload(values + at), least);
    }
    double best = INFINITY, index = INFINITY;
    UNROLLED(lane, DOUBLES)
        best = least[lane] < best ? least[lane] : best;
    where = dselect(least == best, where, dall(INFINITY));
    UNROLLED(lane, DOUBLES)
        index = where[lane] < index ? where[lane] : index;
    return (int32_t)index;
}

/* `ranking_task` fills a rank at a time over many rows, so that no row waits on its own last
 * pick. */
static void ranking_task(void *context, int64_t task, int thread) {
    (void)thread;
    const ranking_pass pass = *(const ranking_pass *)context;
    span part = span_of(task, pass.size, pass.n);
    for (int64_t rank = 0; rank < pass.count; rank++)
        for (int64_t i = part.first; i < part.first + part.count; i++) {
            double *distances = pass.distances + i * pass.k;
            int32_t *pick = pass.ranked + i * pass.count + rank;
            *pick = least_of(distances, pass.k);
            pass.picked[i * pass.count + rank] = distances[*pick];
            distances[*pick] = INFINITY;
        }
}

static void rank_nearest(kf_job *job, int64_t n, int64_t k, double *distances, int64_t count,
                         int32_t *ranked, double *picked) {
    ranking_pass pass = {distances, picked, ranked, n, k, count, 1 + 2 * BATCH_VALUES / k};
    kf_parallel(job, parts_of(n, pass.size), ranking_task, &pass);
}
