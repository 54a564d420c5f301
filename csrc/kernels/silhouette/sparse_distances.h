/* This file sums Euclidean distances between sparse rows, for every query against every member.
 *
 * The queries are listed by column, so a member meets only those that share a column with it. Costs
 * come from norms and dot products, or from direct differences where those would cancel. */
#pragma once

#include "../update/members.h"
#include "request.h"

typedef struct {
    double value;
    int64_t query;
} posting;

typedef struct {
    kf_job *job;
    const kf_rows *rows, *queries;
    const double *values, *norms; /* the queries' values as read, and squared lengths */
    const int64_t *column_starts;
    const posting *postings;
    double *buffer, *dots, *totals; /* one thread's working memory */
} sparse_space;

static sparse_space *new_sparse_spaces(kf_job *job, const kf_rows *rows, const kf_rows *queries) {
    int64_t stored = queries->row_starts[queries->n], lanes = round_up(queries->n, DOUBLES);
    sparse_space *spaces = SCRATCH(job, sparse_space, job->threads);
    double *values = SCRATCH(job, double, stored),
           *buffer = SCRATCH(job, double, buffer_length(queries));
    double *norms = TAKE_ZEROED(job, &job->scratch, double, lanes);
    int64_t *starts = TAKE_ZEROED(job, &job->scratch, int64_t, rows->d + 1);
    posting *postings = SCRATCH(job, posting, stored);
    if (failed(job))
        return NULL;
    for (int64_t at = 0; at < stored; at++)
        starts[queries->columns[at]]++;
    for (int64_t j = 0; j < rows->d; j++)
        starts[j + 1] += starts[j];
    for (int64_t q = 0; q < queries->n; q++) {
        row x = read_one(queries, buffer, q);
        for (int64_t at = 0; at < x.count; at++) {
            values[queries->row_starts[q] + at] = x.values[at];
            norms[q] += x.values[at] * x.values[at];
            postings[--starts[x.columns[at]]] = (posting){x.values[at], q};
        }
    }
    for (int t = 0; t < job->threads; t++)
        spaces[t] = (sparse_space){job,
                                   rows,
                                   queries,
                                   values,
                                   norms,
                                   starts,
                                   postings,
                                   SCRATCH(job, double, buffer_length(rows)),
                                   TAKE_ZEROED(job, &job->scratch, double, lanes),
                                   SCRATCH(job, double, lanes)};
    return spaces;
}

/* `distance_by_merging` walks along both rows, and is right at any magnitude. */
static double distance_by_merging(const sparse_space *s, row x, int64_t query) {
    int64_t at = 0, other = s->queries->row_starts[query], end = s->queries->row_starts[query + 1];
    double distance = 0;
    while (at < x.count || other < end) {
        int32_t column = at < x.count ? x.columns[at] : INT32_MAX;
        int32_t others = other < end ? s->queries->columns[other] : INT32_MAX;
        double value = column <= others ? x.values[at++] : 0;
        double other_value = others <= column ? s->values[other++] : 0;
        double difference = value - other_value;
        distance = difference == 0 ? distance : hypot(distance, difference);
    }
    return distance;
}

INLINE void add_member(const sparse_space *s, row x, double weight) {
    double norm = 0, *dots = s->dots;
    for (int64_t at = 0; at < x.count; at++) {
        const int64_t *start = s->column_starts + x.columns[at];
        double value = x.values[at];
        norm += value * value;
        for (const posting *p = s->postings + start[0]; p < s->postings + start[1]; p++)
            dots[p->query] += value * p->value;
    }
    for (int64_t q = 0; q < s->queries->n; q += DOUBLES) {
        vd norms = dload(s->norms + q) + norm, cost = norms - 2 * dload(dots + q);
        vd distance = dsqrt(cost);
        vl safe = (cost > 0x1p-12 * norms + LEAST_COST) & (cost < INFINITY);
        if (dany(~safe))
            for (int lane = 0; lane < DOUBLES && q + lane < s->queries->n; lane++)
                distance[lane] = safe[lane] ? distance[lane] : distance_by_merging(s, x, q + lane);
        dstore(s->totals + q, dfma(distance, dall(weight), dload(s->totals + q)));
        dstore(dots + q, dall(0));
    }
}

static void sum_sparse_distances(const request *asked, const sparse_space *s, int thread) {
    members m = {s->job, thread, s->rows, s->buffer, asked->members, asked->member_count};
    memset(s->totals, 0, (size_t)round_up(s->queries->n, DOUBLES) * sizeof(double));
    FOR_MEMBERS(&m, add_member(s, x, weight_of(s->rows, i));)
    for (int64_t q = 0; q < asked->query_count; q++)
        asked->sums[q] = s->totals[asked->queries[q]];
}
