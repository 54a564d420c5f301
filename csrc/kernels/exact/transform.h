/* This file measures the distance from every row to every centre. */
#pragma once

#include "pairs.h"

typedef struct {
    kf_job *job;
    const kf_rows *rows;
    const kf_centres *centres;
    void *out;
    bool floats;
    int64_t size;
    double *strips;
    per_thread buffers, copies;
    double *norms; /* the centres' squared lengths, against sparse rows */
} transform_pass;

/* `careful_distances` measures a vector of distances one by one, at any magnitude. */
static __attribute__((noinline)) vd careful_distances(const transform_pass *pass, row x,
                                                      int64_t first) {
    vd found = {0};
    if (!is_finite(x))
        kf_fail(pass->job, KF_NOT_FINITE);
    for (int lane = 0; lane < DOUBLES && first + lane < pass->centres->k; lane++)
        found[lane] = exact_distance(pass->rows, x, pass->centres, first + lane);
    return found;
}

INLINE void transform_strip(const transform_pass *pass, const double *copies, span part,
                            int64_t first, term_kind kind) {
    int64_t d = pass->rows->d, width = pass->centres->width, k = pass->centres->k;
    double p = pass->rows->p;
    for (int64_t i = 0; i < part.count; i += PAIR_ROWS) {
        vd sums[PAIR_ROWS][PAIR_VECTORS];
        pair_costs(copies + i * width, width, pass->strips + first * d, d, p, sums, kind);
        UNROLLED(r, PAIR_ROWS)
            UNROLLED(v, PAIR_VECTORS) {
                int64_t j = first + v * DOUBLES;
                if (i + r >= part.count || j >= k)
                    continue;
                vd found = roots(sums[r][v], p, kind);
                if (dany(~((sums[r][v] >= LEAST_COST) & (sums[r][v] <= GREATEST_COST)))) {
                    row x = {.values = copies + (i + r) * width, .length = width};
                    found = careful_distances(pass, x, j);
                }
                store_result(pass->out, (part.first + i + r) * k + j, found, k - j, pass->floats);
            }
    }
}

static void transform_task(void *context, int64_t task, int thread) {
    const transform_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    int64_t width = pass->centres->width;
    double *copies = own(pass->copies, thread);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    for (int64_t i = 0; i < round_up(part.count, PAIR_ROWS); i++) {
        const double *values = i < part.count ? next_row(&r).values : copies;
        for (int64_t j = 0; j < width; j += DOUBLES)
            dstore(copies + i * width + j, dload(values + j));
    }
    for (int64_t first = 0; first < pass->centres->k; first += PAIR_POINTS)
        WITH_TERM(pass->rows->p, transform_strip, pass, copies, part, first);
}

/* Against sparse rows, `strips` holds the centres' values for one column after another. */
static void by_column_task(void *context, int64_t task, int thread) {
    (void)thread;
    const transform_pass *pass = context;
    const kf_centres centres = *pass->centres;
    int64_t points = round_up(centres.k, DOUBLES);
    span columns = span_of(task, pass->size, centres.width);
    for (int64_t first = 0; first < centres.k; first += DOUBLES)
        for (int64_t j = columns.first; j < columns.first + columns.count; j += DOUBLES) {
            vd square[DOUBLES];
            UNROLLED(i, DOUBLES)
                square[i] = dload(centre_values(&centres, lesser(first + i, centres.k - 1)) + j);
            transpose(square);
            UNROLLED(i, DOUBLES)
                dstore(pass->strips + (j + i) * points + first, square[i]);
        }
}

enum { DOT_VECTORS = 4 };

/* `transform_sparse_row` finds the distances from norms and a dot product, unless those would
 * cancel. */
INLINE void transform_sparse_row(const transform_pass *pass, row x, int64_t i, int64_t first,
                                 int vectors) {
    int64_t k = pass->centres->k, points = round_up(k, DOUBLES);
    vd dots[DOT_VECTORS] = {{0}}, norm = {0};
    for (int64_t at = 0; at < x.count; at++) {
        const double *column = pass->strips + x.columns[at] * points + first;
        vd value = dall(x.values[at]);
        norm = dfma(value, value, norm);
        UNROLLED(v, vectors)
            dots[v] = dfma(value, dload(column + v * DOUBLES), dots[v]);
    }
    UNROLLED(v, vectors) {
        int64_t j = first + v * DOUBLES;
        vd norms = dload(pass->norms + j) + norm, cost = norms - 2 * dots[v];
        bool safe = !dany(~((cost > norms / 64 + LEAST_COST) & (cost < INFINITY)));
        store_result(pass->out, i * k + j, safe ? dsqrt(cost) : careful_distances(pass, x, j),
                     k - j, pass->floats);
    }
}

static void sparse_transform_task(void *context, int64_t task, int thread) {
    const transform_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    int64_t k = pass->centres->k;
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        for (int64_t first = 0; first < k; first += DOT_VECTORS * DOUBLES)
            UNROLLED(v, DOT_VECTORS)
                if (lesser(parts_of(k - first, DOUBLES), DOT_VECTORS) == v + 1)
                    transform_sparse_row(pass, x, i, first, v + 1);
    }
}

static void transform_sparse(transform_pass *pass) {
    kf_job *job = pass->job;
    const kf_centres *centres = pass->centres;
    int64_t points = round_up(centres->k, DOUBLES);
    pass->strips = SCRATCH(job, double, points * centres->width);
    pass->norms = SCRATCH(job, double, points);
    for (int64_t j = 0; j < points && !failed(job); j++)
        pass->norms[j] = centres->norms[lesser(j, centres->k - 1)].high;
    pass->size = round_up(task_size(4 * points), 64);
    kf_parallel(job, parts_of(centres->width, pass->size), by_column_task, pass);
    pass->size = task_size(row_work(pass->rows) * points / 32);
    kf_parallel(job, parts_of(pass->rows->n, pass->size), sparse_transform_task, pass);
}

static void transform(kf_job *job, const kf_rows *rows, const kf_centres *centres, void *out,
                      bool floats) {
    transform_pass pass = {job, rows, centres, out, floats, .buffers = take_buffers(job, rows)};
    if (rows->row_starts) {
        transform_sparse(&pass);
        return;
    }
    int64_t points = round_up(centres->k, PAIR_POINTS);
    pass.strips = centre_strips(job, centres, rows->d);
    /* The rows of a task, and its part of the result, stay in cache while the strips pass. */
    pass.size = round_up(greater(16, 4 * BATCH_VALUES / (rows->d + points)), PAIR_ROWS);
    pass.copies = take_per_thread(job, pass.size * centres->width, sizeof(double));
    kf_parallel(job, parts_of(rows->n, pass.size), transform_task, &pass);
}
