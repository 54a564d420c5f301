/* This file sums distances between dense rows. Queries lie across the lanes, so no sum crosses
 * them. */
#pragma once

#include "../exact/pairs.h"
#include "../update/members.h"
#include "request.h"

/* `dense_space` is one thread's working memory. A strip has PAIR_VECTORS vectors a column, of
 * doubles or of floats. */
typedef struct {
    kf_job *job;
    const kf_rows *rows;
    const kf_queries *pairs;
    double *buffer, *strips, *batch, *totals;
    double weights[MEMBER_BATCH];
} dense_space;

INLINE int64_t strip_points(const kf_queries *pairs) { return PAIR_POINTS << pairs->floats; }

/* A task's strips stay in the L2 cache. */
INLINE int64_t dense_queries(const kf_rows *rows, const kf_queries *pairs) {
    int64_t strips = 1 + QUERY_BYTES / (rows->d * PAIR_VECTORS * KF_VECTOR_BYTES);
    return lesser(MAX_QUERIES, strips * strip_points(pairs));
}

static dense_space *new_dense_spaces(kf_job *job, const kf_rows *rows, const kf_queries *pairs) {
    dense_space *spaces = SCRATCH(job, dense_space, job->threads);
    int64_t queries = dense_queries(rows, pairs);
    for (int t = 0; t < job->threads && !failed(job); t++)
        spaces[t] = (dense_space){
            job,
            rows,
            pairs,
            SCRATCH(job, double, greater(buffer_length(rows), buffer_length(pairs->queries))),
            SCRATCH(job, double, queries * rows->d),
            SCRATCH(job, double, MEMBER_BATCH *padded_width(rows)),
            SCRATCH(job, double, queries),
            {0}};
    return spaces;
}

/* The last query fills the last strip. */
static void pack_queries(const request *r, const dense_space *s) {
    int64_t d = s->rows->d, points = strip_points(s->pairs);
    reader queries = read_list(s->pairs->queries, s->buffer, 0, r->queries, r->query_count);
    row x = {0};
    for (int64_t q = 0; q < round_up(r->query_count, points); q++) {
        x = q < r->query_count ? next_row(&queries) : x;
        float *to = (float *)s->strips + q / points * points * d + q % points;
        if (s->pairs->floats)
            for (int64_t j = 0; j < d; j++)
                to[j * points] = (float)(x.values[j] - (r->origin ? r->origin[j] : 0));
        else
            put_in_strips(s->strips, d, q, x.values);
        s->totals[q] = 0;
    }
}

INLINE void add_double_strips(const dense_space *s, int64_t queries, int64_t count,
                              term_kind kind) {
    int64_t d = s->rows->d, width = padded_width(s->rows);
    double p = s->rows->p;
    for (int64_t q = 0; q < queries; q += PAIR_POINTS) {
        vd totals[PAIR_VECTORS] = {{0}}, costs[PAIR_ROWS][PAIR_VECTORS];
        for (int64_t i = 0; i < count; i += PAIR_ROWS) {
            pair_costs(s->batch + i * width, width, s->strips + q * d, d, p, costs, kind);
            UNROLLED(r, PAIR_ROWS)
                UNROLLED(v, PAIR_VECTORS) {
                    vd distances = roots(costs[r][v], p, kind);
                    if (kind == POWERS) /* The root would make an overflow finite. */
                        distances = dselect(costs[r][v] < INFINITY, distances, costs[r][v]);
                    totals[v] = dfma(distances, dall(s->weights[i + r]), totals[v]);
                }
        }
        UNROLLED(v, PAIR_VECTORS)
            dstore(s->totals + q + v * DOUBLES, dload(s->totals + q + v * DOUBLES) + totals[v]);
    }
}

/* `add_float_strips` sums Euclidean distances. Rows have no weights, except that padding weighs
 * 0. */
static void add_float_strips(const dense_space *s, int64_t queries, int64_t count) {
    int64_t d = s->rows->d, width = padded_width(s->rows);
    for (int64_t q = 0; q < queries; q += PAIR_VECTORS * LANES) {
        vf totals[PAIR_VECTORS] = {{0}};
        for (int64_t i = 0; i < count; i += PAIR_ROWS) {
            const float *strip = (const float *)s->strips + q * d;
            const float *members = (const float *)s->batch + i * width;
            vf costs[PAIR_ROWS][PAIR_VECTORS] = {{{0}}};
            for (int64_t j = 0; j < d; j++, strip += PAIR_VECTORS * LANES)
                UNROLLED(r, PAIR_ROWS)
                    UNROLLED(v, PAIR_VECTORS)
                        costs[r][v] = add_rough_term(
                            costs[r][v], members[r * width + j] - vload(strip + v * LANES), 2,
                            SQUARES);
            UNROLLED(r, PAIR_ROWS)
                UNROLLED(v, PAIR_VECTORS)
                    totals[v] = vfma(vsqrt(costs[r][v]), vall((float)s->weights[i + r]), totals[v]);
        }
        UNROLLED(v, 2 * PAIR_VECTORS) {
            double *to = s->totals + q + v * DOUBLES;
            dstore(to,
                   dload(to) + widen_floats((const char *)totals + v * DOUBLES * sizeof(float)));
        }
    }
}

INLINE void put_in_batch(dense_space *s, int64_t place, row x, double weight,
                         const double *origin) {
    s->weights[place] = weight;
    for (int64_t j = 0; j < x.length; j += DOUBLES)
        store_result(s->batch, place * x.length + j,
                     dload(x.values + j) - (origin ? dload(origin + j) : dall(0)), DOUBLES,
                     s->pairs->floats);
}

static void add_batch(dense_space *s, int64_t queries, int64_t count) {
    size_t bytes = (size_t)padded_width(s->rows) * sizeof(double) >> s->pairs->floats;
    for (; count % PAIR_ROWS; count++) {
        memcpy((char *)s->batch + (size_t)count * bytes, s->batch, bytes);
        s->weights[count] = 0;
    }
    if (s->pairs->floats)
        add_float_strips(s, queries, count);
    else
        WITH_TERM(s->rows->p, add_double_strips, s, queries, count);
}

/* `careful_sum` measures pair by pair, and is right at any magnitude. */
static double careful_sum(const members *m, const dense_space *s, int32_t query) {
    row values = read_one(s->pairs->queries, s->buffer, query);
    kf_centres centre = {.k = 1, .width = values.length, .values = s->batch};
    memcpy(s->batch, values.values, (size_t)values.length * sizeof(double));
    double sum = 0;
    FOR_MEMBERS(m, sum += weight_of(s->rows, i) * exact_distance(s->rows, x, &centre, 0);)
    return sum;
}

static void sum_dense_distances(const request *asked, dense_space *s, int thread) {
    members m = {s->job, thread, s->rows, s->buffer, asked->members, asked->member_count};
    pack_queries(asked, s);
    int64_t count = 0;
    double weight = 0;
    FOR_MEMBERS(
        &m, put_in_batch(s, count++, x, weight_of(s->rows, i), asked->origin);
        weight += weight_of(s->rows, i); if (count == MEMBER_BATCH) {
            add_batch(s, asked->query_count, count);
            count = 0;
        })
    add_batch(s, asked->query_count, count);
    for (int64_t q = 0; q < asked->query_count; q++) {
        bool safe = s->totals[q] >= s->pairs->least_safe * weight && s->totals[q] < INFINITY;
        asked->sums[q] = safe || kf_stopped(s->job, thread) ? s->totals[q]
                                                            : careful_sum(&m, s, asked->queries[q]);
    }
}
