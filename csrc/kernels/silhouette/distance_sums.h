/* For the silhouette, this file finds the weighted sum of the distances from query rows to a
 * cluster's members.
 *
 * A task takes some of one cluster's queries against a run of its members. Runs have a fixed length
 * and their sums are added in order, so threads change no bit. */
#pragma once

#include "dense_distances.h"
#include "sparse_distances.h"

typedef struct {
    request *requests;
    dense_space *dense;
    sparse_space *sparse;
} sums_pass;

static void sums_task(void *context, int64_t task, int thread) {
    const sums_pass *pass = context;
    if (pass->sparse)
        sum_sparse_distances(&pass->requests[task], &pass->sparse[thread], thread);
    else
        sum_dense_distances(&pass->requests[task], &pass->dense[thread], thread);
}

/* `plan_requests` counts the requests and their sums, and with `requests` fills them in. */
static int64_t plan_requests(const kf_queries *p, const kf_rows *rows, int64_t at_once,
                             request *requests, double *sums, int64_t *sum_count) {
    int64_t count = 0, run = rows->row_starts ? SPARSE_MEMBER_RUN : DENSE_MEMBER_RUN;
    *sum_count = 0;
    for (int64_t j = 0; j < p->members.k; j++) {
        const int64_t *start = p->members.starts + j;
        int64_t asked = p->list_starts[j + 1] - p->list_starts[j], size = start[1] - start[0];
        for (int64_t q = 0; q < parts_of(asked, at_once); q++)
            for (int64_t m = 0; m < parts_of(size, run); m++, count++) {
                span queries = span_of(q, at_once, asked), part = span_of(m, run, size);
                if (requests)
                    requests[count] = (request){p->list + p->list_starts[j] + queries.first,
                                                queries.count,
                                                p->members.order + start[0] + part.first,
                                                part.count,
                                                sums + *sum_count,
                                                p->origins ? centre_values(p->origins, j) : NULL};
                *sum_count += queries.count;
            }
    }
    return count;
}

static void distance_sums(kf_job *job, const kf_rows *rows, const kf_queries *pairs, double *out) {
    int64_t at_once = rows->row_starts ? pairs->queries->n : dense_queries(rows, pairs), sum_count;
    int64_t count = plan_requests(pairs, rows, at_once, NULL, NULL, &sum_count);
    sums_pass pass = {SCRATCH(job, request, count), NULL, NULL};
    double *sums = SCRATCH(job, double, sum_count);
    if (rows->row_starts)
        pass.sparse = new_sparse_spaces(job, rows, pairs->queries);
    else
        pass.dense = new_dense_spaces(job, rows, pairs);
    if (failed(job))
        return;
    plan_requests(pairs, rows, at_once, pass.requests, sums, &sum_count);
    kf_parallel(job, count, sums_task, &pass);
    for (const request *r = pass.requests; r < pass.requests + count && !failed(job); r++)
        for (int64_t q = 0; q < r->query_count; q++)
            out[r->queries - pairs->list + q] += r->sums[q];
}
