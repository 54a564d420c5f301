/* This file assigns rows with no screen, so the arbiter sees every centre. That is quickest for
 * tiny jobs. */
#pragma once

#include "../exact/arbiter.h"
#include "../update/ledger.h"

typedef struct {
    const kf_rows *rows;
    kf_ledger *ledger;
    int64_t size;
    per_thread buffers;
    arbiter *arbiters;
} plain_pass;

static void plain_task(void *context, int64_t task, int thread) {
    const plain_pass *pass = context;
    const kf_ledger *ledger = pass->ledger;
    arbiter a = pass->arbiters[thread];
    span part = span_of(task, pass->size, pass->rows->n);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        for (int32_t j = 0; j < ledger->k; j++)
            a.candidates[j] = j;
        int32_t from = ledger->labels[i], to = judge(&a, x, ledger->k);
        ledger->labels[i] = to;
        if (from != to && ledger->totals) {
            double *records = records_of(ledger, thread);
            move_row(pass->rows, ledger->binning, x, i, records + to * ledger->binning->record,
                     record_at(ledger->binning, records, from));
        }
    }
}

static void assign_plainly(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                           kf_ledger *ledger, bool random_ties) {
    plain_pass pass = {rows, ledger, task_size(centres->k * (row_work(rows) + 8)),
                       take_buffers(job, rows), SCRATCH(job, arbiter, job->threads)};
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.arbiters[t] = new_arbiter(job, rows, centres, random_ties);
    kf_parallel(job, parts_of(rows->n, pass.size), plain_task, &pass);
    merge_ledger(job, ledger);
}
