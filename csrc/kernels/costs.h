/* Each row against its own centre: distances by row, and the objective by cluster. */
#pragma once

#include "exact.h"

/* An order-independent sum of non-negative doubles. A value belongs to the band of 32 exponents it
 * lies in, and each band is summed in integers. Of the bands that share a slot only the highest is
 * kept, which drops less than 2^-96 of the total a value. */
enum { BAND_SLOTS = 4 };

typedef struct {
    __extension__ unsigned __int128 sums[BAND_SLOTS];
    int32_t bands[BAND_SLOTS];
} tally;

__extension__ INLINE void add_to_band(tally *t, int32_t band, unsigned __int128 amount) {
    int slot = band & (BAND_SLOTS - 1);
    if (__builtin_expect(band != t->bands[slot], 0)) {
        if (band < t->bands[slot])
            return;
        t->bands[slot] = band, t->sums[slot] = 0;
    }
    t->sums[slot] += amount;
}

/* Infinity has the top exponent, and comes out of tally_total as infinity again. */
INLINE void add_to_tally(tally *t, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t exponent = bits >> 52 & 2047;
    uint64_t digits = (bits & ((1ULL << 52) - 1)) + (exponent ? 1ULL << 52 : bits);
    add_to_band(t, exponent >> 5, __extension__(unsigned __int128) digits << (exponent & 31));
}

static double tally_total(const tally *t) {
    double total = 0;
    for (int slot = 0; slot < BAND_SLOTS; slot++)
        if (t->sums[slot])
            total += ldexp((double)t->sums[slot], 32 * t->bands[slot] - 1075);
    return total;
}

typedef struct {
    const kf_rows *rows;
    const kf_centres *centres;
    const int32_t *labels;
    double *out;
    int64_t size;
    per_thread buffers;
    tally *tallies; /* threads x (k + 2) */
    int threads;
} cost_pass;

static void cost_task(void *context, int64_t task, int thread) {
    const cost_pass *pass = context;
    kf_rows rows = *pass->rows;
    kf_centres centres = *pass->centres;
    span part = span_of(task, pass->size, rows.n);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    tally *tallies = pass->tallies + thread * (centres.k + 2);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        int32_t label = pass->labels[i];
        double weight = weight_of(&rows, i);
        if (weight > 0 && label >= 0)
            add_to_tally(&tallies[label], weight * exact_cost(&rows, x, &centres, label));
    }
}

static void total_task(void *context, int64_t task, int thread) {
    (void)thread;
    const cost_pass *pass = context;
    int64_t k = pass->centres->k;
    span part = span_of(task, pass->size, k);
    for (int64_t j = part.first; j < part.first + part.count; j++) {
        for (int other = 1; other < pass->threads; other++) {
            const tally *partial = &pass->tallies[other * (k + 2) + j];
            for (int slot = 0; slot < BAND_SLOTS; slot++)
                add_to_band(&pass->tallies[j], partial->bands[slot], partial->sums[slot]);
        }
        pass->out[j] = tally_total(&pass->tallies[j]);
    }
}

static void costs(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                  const int32_t *labels, double *per_cluster) {
    cost_pass pass = {
        rows, centres, labels, per_cluster, task_size(row_work(rows)), .threads = job->threads};
    pass.buffers = take_buffers(job, rows);
    pass.tallies = TAKE_ZEROED(job, &job->scratch, tally, job->threads * (centres->k + 2));
    kf_parallel(job, parts_of(rows->n, pass.size), cost_task, &pass);
    pass.size = task_size(32 * job->threads);
    kf_parallel(job, parts_of(centres->k, pass.size), total_task, &pass);
}

static void distance_task(void *context, int64_t task, int thread) {
    const cost_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    for (int64_t i = part.first; i < part.first + part.count; i++)
        pass->out[i] = exact_distance(pass->rows, next_row(&r), pass->centres, pass->labels[i]);
}

static void distances(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                      const int32_t *labels, double *per_row) {
    cost_pass pass = {
        rows, centres, labels, per_row, task_size(row_work(rows)), .threads = job->threads};
    pass.buffers = take_buffers(job, rows);
    kf_parallel(job, parts_of(rows->n, pass.size), distance_task, &pass);
}
