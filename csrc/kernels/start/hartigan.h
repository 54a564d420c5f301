/* Hartigan's rule, under the Euclidean metric or the cosine: moving a row counts how it pulls the
 * mean that it joins and frees the one that it leaves. The sums here are plain ones, as the result
 * is only a start for Lloyd. */
#pragma once

#include "../base/reader.h"

/* A cluster's centre is its sum over its mass: its weight, or under the cosine the sum's length. */
typedef struct {
    double mass, inverse;
    double norm;  /* |sum|^2, only for sparse rows and the cosine */
    int64_t size; /* in rows with weight */
} cluster;

/* Dense sums go cluster by cluster, and sparse ones column by column, `stride` apart. */
typedef struct {
    const kf_rows *rows;
    const row *x;
    int64_t k, stride, sum_count;
    int32_t *labels; /* in whole bundles, padded with -1 */
    double *sums;
    cluster *clusters;
} clustering;

INLINE double squared_gap(const clustering *c, row x, int32_t j) {
    double inverse = c->clusters[j].inverse, total = 0;
    if (x.columns) {
        for (int64_t at = 0; at < x.count; at++)
            total += x.values[at] *
                     (x.values[at] - 2 * inverse * c->sums[x.columns[at] * c->stride + j]);
        return fmax(total + c->clusters[j].norm * inverse * inverse, 0);
    }
#define GAP(at) (dload(x.values + (at)) - dload(c->sums + j * c->stride + (at)) * inverse)
#define SQUARE(at) (GAP(at) * GAP(at))
    SUM_IN_ORDER(total, x.length, SQUARE)
#undef SQUARE
#undef GAP
    return total;
}

/* Adds a row to a cluster's sum, or with a negative weight takes it out. */
INLINE void enrol(const clustering *c, row x, double weight, int32_t j) {
    cluster *to = &c->clusters[j];
    if (x.columns)
        for (int64_t at = 0; at < x.count; at++) {
            double *sum = c->sums + x.columns[at] * c->stride + j, part = weight * x.values[at];
            to->norm += part * (2 * *sum + part), *sum += part;
        }
    else {
        double *sum = c->sums + j * c->stride;
        for (int64_t at = 0; at < x.length; at += DOUBLES)
            dstore(sum + at, dload(sum + at) + weight * dload(x.values + at));
#define SQUARE(at) (dload(sum + (at)) * dload(sum + (at)))
        if (c->rows->unit) {
            SUM_IN_ORDER(to->norm, x.length, SQUARE)
        }
#undef SQUARE
    }
    to->size += (weight > 0) - (weight < 0);
    to->mass = to->size == 0 ? 0 : c->rows->unit ? sqrt(fabs(to->norm)) : to->mass + weight;
    to->inverse = to->mass > 0 ? 1 / to->mass : 0;
}

/* What moving row i would add to the objective, which is the weighted sum of the squared gaps. */
INLINE double price_of_move(const clustering *c, int64_t i, int32_t to) {
    int32_t home = c->labels[i];
    double w = weight_of(c->rows, i), from = c->clusters[home].mass, into = c->clusters[to].mass;
    double held = w * from * squared_gap(c, c->x[i], home), left = from - w;
    double drawn = w * into * squared_gap(c, c->x[i], to), grown = into + w;
    bool unit = c->rows->unit;
    double saved = unit ? 2 * (sqrt(left * left + held) - left) : held / left;
    double paid = unit ? 2 * drawn / (grown + sqrt(fabs(grown * grown - drawn))) : drawn / grown;
    /* The factor keeps rounding from moving a tied row to and fro. */
    return paid - (c->clusters[home].size > 1 ? saved * (1 - 1e-9) : 0);
}

INLINE void move_to(const clustering *c, int64_t i, int32_t to) {
    double weight = weight_of(c->rows, i);
    enrol(c, c->x[i], -weight, c->labels[i]), enrol(c, c->x[i], weight, to);
    c->labels[i] = to;
}

/* Sums the clusters from their labels, and returns the objective. */
static double sum_afresh(const clustering *c) {
    memset(c->sums, 0, (size_t)c->sum_count * sizeof *c->sums);
    memset(c->clusters, 0, (size_t)c->k * sizeof *c->clusters);
    for (int64_t i = 0; i < c->rows->n; i++)
        enrol(c, c->x[i], weight_of(c->rows, i), c->labels[i]);
    double objective = 0;
    for (int64_t i = 0; i < c->rows->n; i++)
        if (weight_of(c->rows, i) > 0 && c->clusters[c->labels[i]].size > 1)
            objective += weight_of(c->rows, i) * squared_gap(c, c->x[i], c->labels[i]);
    return objective;
}

/* Copies of all the rows as they are read. Sparse ones keep only the `columns` that any uses. */
typedef struct {
    row *x;
    int64_t columns;
} held_rows;

static held_rows hold_rows(kf_job *job, const kf_rows *rows) {
    int64_t n = rows->n, stored = rows->row_starts ? rows->row_starts[n] : 0;
    held_rows held = {SCRATCH(job, row, n), 0};
    double *values = SCRATCH(job, double, rows->row_starts ? stored : n * padded_width(rows));
    int32_t *columns = SCRATCH(job, int32_t, stored);
    int32_t *numbers = TAKE_ZEROED(job, &job->scratch, int32_t, rows->d); /* from 1 */
    reader r = read_span(rows, SCRATCH(job, double, buffer_length(rows)), (span){0, n});
    for (int64_t at = 0; at < stored && !failed(job); at++) {
        int32_t *number = numbers + rows->columns[at];
        *number = *number ? *number : (int32_t)++held.columns;
        columns[at] = *number - 1;
    }
    for (int64_t i = 0; i < n && !failed(job); i++) {
        row x = next_row(&r);
        int64_t count = x.columns ? x.count : x.length;
        x.values = memcpy(values, x.values, (size_t)count * sizeof *values);
        x.columns = x.columns ? columns + rows->row_starts[i] : NULL;
        held.x[i] = x, values += count;
    }
    return held;
}

static clustering new_clustering(kf_job *job, const kf_rows *rows, held_rows held, int64_t k,
                                 int64_t places) {
    int64_t stride = rows->row_starts ? round_up(k, DOUBLES) : padded_width(rows);
    int64_t count = stride * (rows->row_starts ? held.columns : k);
    clustering c = {rows, held.x, k, stride, count, .labels = SCRATCH(job, int32_t, places)};
    c.sums = SCRATCH(job, double, count), c.clusters = SCRATCH(job, cluster, k);
    return c;
}

static void copy_clustering(const clustering *to, const clustering *from) {
    memcpy(to->labels, from->labels, (size_t)to->rows->n * sizeof *to->labels);
    memcpy(to->sums, from->sums, (size_t)to->sum_count * sizeof *to->sums);
    memcpy(to->clusters, from->clusters, (size_t)to->k * sizeof *to->clusters);
}
