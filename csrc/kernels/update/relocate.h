/* This file recomputes centres from their members, where running sums cannot give them. */
#pragma once

#include "means.h"
#include "median.h"
#include "minimiser.h"

typedef struct {
    kf_job *job;
    const kf_rows *rows;
    kf_members membership;
    const kf_binning *binning;
    void *centres;
    bool floats;
    per_thread buffers, records;
} relocation;

INLINE members members_of(const relocation *pass, int64_t cluster, int thread) {
    const int64_t *start = pass->membership.starts + cluster;
    return (members){pass->job,
                     thread,
                     pass->rows,
                     own(pass->buffers, thread),
                     pass->membership.order + start[0],
                     start[1] - start[0]};
}

static void mean_task(void *context, int64_t cluster, int thread) {
    const relocation *pass = context;
    const kf_rows *rows = pass->rows;
    members m = members_of(pass, cluster, thread);
    if (m.count == 0)
        return;
    double *record = own(pass->records, thread);
    memset(record, 0, (size_t)pass->binning->record * sizeof(double));
    FOR_MEMBERS(&m,
                if (x.columns) add_sparse_row(rows, pass->binning, x, weight_of(rows, i), record);
                else move_row(rows, pass->binning, x, i, record, NULL);)
    store_mean(rows, pass->binning, record, m.buffer, pass->centres, cluster, pass->floats);
}

static void slice_task(void *context, int64_t task, int thread) {
    const relocation *pass = context;
    int64_t d = pass->rows->d, slices = parts_of(d, SLICE_COLUMNS), cluster = task / slices;
    members m = members_of(pass, cluster, thread);
    if (m.count == 0)
        return;
    span columns = span_of(task % slices, SLICE_COLUMNS, d);
    kf_rows slice = *pass->rows;
    slice.data += columns.first * slice.column_stride;
    slice.d = columns.count;
    m.rows = &slice;
    double centre[SLICE_COLUMNS] = {0};
    int64_t at = cluster * d + columns.first;
    for (int64_t j = 0; j < slice.d; j++)
        centre[j] =
            pass->floats ? ((float *)pass->centres)[at + j] : ((double *)pass->centres)[at + j];
    if (slice.p == 1)
        find_medians(&m, true, centre);
    else
        find_minimisers(&m, pass->floats, centre);
    for (int64_t j = 0; j < slice.d; j += DOUBLES)
        store_result(pass->centres, at + j, dload(centre + j), slice.d - j, pass->floats);
}

static void relocate(kf_job *job, const kf_rows *rows, const kf_members *listed,
                     const kf_binning *binning, void *centres, bool floats) {
    relocation pass = {job, rows, *listed, binning, centres, .floats = floats};
    int64_t k = listed->k;
    if (binning) {
        pass.buffers = take_buffers(job, rows);
        pass.records = take_per_thread(job, binning->record, sizeof(double));
        kf_parallel(job, k, mean_task, &pass);
    } else {
        pass.buffers = take_per_thread(
            job, greater(BATCH_VALUES, COLUMN_BATCH_ROWS * SLICE_COLUMNS), sizeof(double));
        kf_parallel(job, k * parts_of(rows->d, SLICE_COLUMNS), slice_task, &pass);
    }
}
