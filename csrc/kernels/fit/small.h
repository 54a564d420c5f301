/* A small fit would spend most of its time on calls from Python, so this file makes them in one go:
 * the default start, one exact assignment, and the report. The start has nearly always converged.
 * If it has not, the caller runs Lloyd's algorithm from its centres. */
#pragma once

#include "../assign/bundles.h"
#include "../assign/plain.h"
#include "../exact/centres.h"
#include "../start/line/line.h"
#include "../start/search/search.h"
#include "../update/means.h"

/* Describes centres as a matrix. */
static kf_rows centres_as_rows(const kf_small_fit *fit) {
    int64_t size = fit->floats ? sizeof(float) : sizeof(double), d = fit->rows->d;
    return (kf_rows){fit->centres, fit->search.k, d,
                     d * size,     size,          fit->floats ? KF_FLOAT32 : KF_FLOAT64,
                     .p = 2};
}

/* Writes the means of the clusters that the search finds. An empty one repeats the centre before
 * it. */
static void search_small(kf_job *job, const kf_small_fit *fit, kf_ledger *ledger) {
    int64_t k = fit->search.k, bytes = centres_as_rows(fit).row_stride;
    int32_t *found = TAKE_ZEROED(job, &job->scratch, int32_t, fit->rows->n);
    if (failed(job))
        return;
    if (k > 1)
        search(job, fit->searched, &fit->search, found);
    follow(job, fit->rows, ledger, found);
    memset(fit->centres, 0, (size_t)(k * bytes));
    means(job, fit->rows, ledger, fit->centres, fit->floats);
    cluster_weights(fit->rows, ledger, fit->weights);
    char *centres = fit->centres;
    for (int64_t j = 1; j < k; j++)
        if (fit->weights[j] == 0)
            memcpy(centres + j * bytes, centres + (j - 1) * bytes, (size_t)bytes);
}

static void fit_one_small(kf_job *job, kf_small_fit *fit) {
    const kf_rows *rows = fit->rows, matrix = centres_as_rows(fit);
    int64_t k = fit->search.k, record = fit->binning->record, bytes = k * matrix.row_stride;
    kf_ledger ledger = {k, fit->labels, fit->binning,
                        TAKE_ZEROED(job, &job->scratch, double, job->threads *(k + 1) * record),
                        false};
    double *all = TAKE_ZEROED(job, &job->scratch, double, record + padded_width(rows));
    char *moved = SCRATCH(job, char, bytes);
    kf_centres *centres = new_centres(job, &job->scratch, rows, k);
    unassign(job, rows->n, ledger.labels);
    if (fit->line)
        cut_line(job, fit->line, true, k, true, fit->centres, fit->floats);
    else
        search_small(job, fit, &ledger);
    if (failed(job))
        return;
    update_centres(job, centres, &matrix);
    kf_bundles *bundles = k > 1 ? new_bundles(job, &job->scratch, rows, false, false) : NULL;
    if (failed(job))
        return;
    if (bundles)
        assign_by_bundles(job, bundles, centres, &ledger, fit->random_ties, INFINITY, NULL);
    else
        assign_plainly(job, rows, centres, &ledger, fit->random_ties);
    memcpy(moved, fit->centres, (size_t)bytes);
    means(job, rows, &ledger, moved, fit->floats);
    cluster_weights(rows, &ledger, fit->weights);
    fit->converged = memcmp(moved, fit->centres, (size_t)bytes) == 0;
    for (int64_t j = 0; j < k; j++) {
        fit->converged &= fit->weights[j] > 0;
        fit->sizes[j] = (int64_t)ledger.totals[j * record + KF_ROWS_FIELD];
        for (int64_t at = 0; at < record; at++)
            all[at] += ledger.totals[j * record + at];
    }
    if (!fit->converged || failed(job))
        return;
    store_mean(rows, fit->binning, all, all + record, fit->mean, 0, false);
    costs(job, rows, centres, fit->labels, fit->costs);
}

typedef struct {
    kf_job *job;
    kf_small_fit *const *fits;
} small_pass;

static void small_task(void *context, int64_t task, int thread) {
    (void)thread;
    const small_pass *pass = context;
    /* A small fit ends soon, so it is enough to look for Ctrl-C between two of them. */
    kf_job alone = {.threads = 1, .team = 1};
    fit_one_small(&alone, pass->fits[task]);
    kf_release(&alone.scratch);
    if (failed(&alone))
        kf_fail(pass->job, (kf_status)alone.status);
}

static void fit_small(kf_job *job, int64_t count, kf_small_fit *const *fits) {
    small_pass pass = {job, fits};
    if (count == 1 && job->threads > 1)
        fit_one_small(job, fits[0]);
    else
        kf_parallel(job, count, small_task, &pass);
}
