/* For the silhouette of a matrix of distances, this file finds each row's weighted sum over groups
 * of columns. */
#pragma once

#include "../base/reader.h"

/* Neighbouring columns add to different copies of a sum, so that none waits on the last. */
enum { SUM_COPIES = 4 };

typedef struct {
    const kf_rows *rows;
    kf_column_groups groups;
    double *out;
    int64_t size;
    per_thread buffers, sums;
} group_sums_pass;

INLINE void add_by_group(kf_column_groups g, row x, int64_t count, double *restrict sums,
                         bool sparse) {
    int64_t at = 0;
#define ADD(at, copy)                                                                              \
    {                                                                                              \
        int64_t j = sparse ? x.columns[at] : (at);                                                 \
        sums[g.groups[j] * (int64_t)SUM_COPIES + (copy)] += g.weights[j] * x.values[at];           \
    }
    for (; at + SUM_COPIES <= count; at += SUM_COPIES)
        UNROLLED(copy, SUM_COPIES)
            ADD(at + copy, copy)
    for (; at < count; at++)
        ADD(at, at % SUM_COPIES)
#undef ADD
}

static void group_sums_task(void *context, int64_t task, int thread) {
    const group_sums_pass pass = *(const group_sums_pass *)context;
    span part = span_of(task, pass.size, pass.rows->n);
    reader r = read_span(pass.rows, own(pass.buffers, thread), part);
    double *sums = own(pass.sums, thread);
    int64_t k = pass.groups.k;
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        memset(sums, 0, (size_t)k * SUM_COPIES * sizeof *sums);
        if (x.columns)
            add_by_group(pass.groups, x, x.count, sums, true);
        else
            add_by_group(pass.groups, x, pass.rows->d, sums, false);
        vl negative = {0};
        for (int64_t at = 0; at < x.length; at += DOUBLES)
            negative |= dload(x.values + at) < 0;
        for (const double *sum = sums; sum < sums + k * SUM_COPIES; sum += SUM_COPIES)
            pass.out[i * k + (sum - sums) / SUM_COPIES] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        if (dany(negative))
            pass.out[i * k] = NAN;
    }
}

static void group_sums(kf_job *job, const kf_rows *rows, const kf_column_groups *groups,
                       double *out) {
    group_sums_pass pass = {rows,
                            *groups,
                            out,
                            round_up(task_size(row_work(rows) + groups->k), batch_rows(rows)),
                            take_buffers(job, rows),
                            take_per_thread(job, groups->k * SUM_COPIES, sizeof(double))};
    kf_parallel(job, parts_of(rows->n, pass.size), group_sums_task, &pass);
}
