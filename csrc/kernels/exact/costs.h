/* This file measures each row against its own centre. It gives distances by row, and the objective
 * by cluster. */
#pragma once

#include "exact_batch.h"

typedef struct {
    const kf_rows *rows;
    const kf_centres *centres;
    const int32_t *labels;
    double *out;
    int64_t size;
    per_thread buffers, costs;
    tally *tallies; /* threads x (k + 2) */
    int threads;
} cost_pass;

static void cost_task(void *context, int64_t task, int thread) {
    const cost_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    const int32_t *labels = pass->labels + part.first;
    const double *weights = pass->rows->weights, *copies = pass->rows->copies;
    double *costs = own(pass->costs, thread);
    exact_costs(read_span(pass->rows, own(pass->buffers, thread), part), pass->centres, labels, 1,
                costs);
    tally *tallies = pass->tallies + thread * (pass->centres->k + 2);
    for (int64_t i = 0; i < part.count; i++) {
        if (labels[i] < 0 || (weights && weights[part.first + i] == 0))
            continue;
        band_sum amount;
        int32_t band = band_of(weights ? weights[part.first + i] * costs[i] : costs[i], &amount);
        if (copies)
            amount *= (uint32_t)copies[part.first + i];
        add_to_band(&tallies[labels[i]], band, amount);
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

/* `new_cost_pass` prepares a pass. The caller runs cost_task on every run of `size` rows, and then
 * calls total_costs. */
static cost_pass new_cost_pass(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                               const int32_t *labels, double *per_cluster, int64_t size) {
    cost_pass pass = {rows, centres, labels, per_cluster, size, .threads = job->threads};
    pass.buffers = take_buffers(job, rows);
    pass.costs = take_per_thread(job, lesser(pass.size, rows->n), sizeof(double));
    pass.tallies = TAKE_ZEROED(job, &job->scratch, tally, job->threads * (centres->k + 2));
    return pass;
}

static void total_costs(kf_job *job, cost_pass pass) {
    pass.size = task_size(32 * job->threads);
    kf_parallel(job, parts_of(pass.centres->k, pass.size), total_task, &pass);
}

static void costs(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                  const int32_t *labels, double *per_cluster) {
    cost_pass pass =
        new_cost_pass(job, rows, centres, labels, per_cluster, task_size(row_work(rows)));
    kf_parallel(job, parts_of(rows->n, pass.size), cost_task, &pass);
    total_costs(job, pass);
}

static void distance_task(void *context, int64_t task, int thread) {
    const cost_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    double *buffer = own(pass->buffers, thread), *out = pass->out, p = pass->rows->p;
    exact_costs(read_span(pass->rows, buffer, part), pass->centres, pass->labels + part.first, 1,
                out + part.first);
    for (int64_t i = part.first; i < part.first + part.count; i++)
        out[i] = well_scaled(out[i]) ? root(out[i], p)
                                     : rescaled_distance(read_one(pass->rows, buffer, i),
                                                         pass->centres, pass->labels[i], p, 1);
}

static void distances(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                      const int32_t *labels, double *per_row) {
    cost_pass pass = {
        rows, centres, labels, per_row, task_size(row_work(rows)), .threads = job->threads};
    pass.buffers = take_buffers(job, rows);
    kf_parallel(job, parts_of(rows->n, pass.size), distance_task, &pass);
}
