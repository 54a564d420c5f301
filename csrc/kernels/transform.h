/* The distance from every row to every centre. */
#pragma once

#include "means.h"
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

/* A vector of distances measured one by one, at any magnitude. */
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

/* From norms and a dot product, unless those would cancel. */
static void sparse_transform_task(void *context, int64_t task, int thread) {
    const transform_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    int64_t k = pass->centres->k, d = pass->rows->d;
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        vd squares = {0};
        for (int64_t at = 0; at < x.length; at += DOUBLES)
            squares = dfma(dload(x.values + at), dload(x.values + at), squares);
        double norm = sum_lanes(squares);
        for (int64_t first = 0; first < k; first += PAIR_POINTS) {
            vd dots[PAIR_VECTORS] = {{0}};
            for (int64_t at = 0; at < x.count; at++)
                UNROLLED(v, PAIR_VECTORS) {
                    const double *column =
                        pass->strips + first * d + x.columns[at] * (int64_t)PAIR_POINTS;
                    dots[v] = dfma(dall(x.values[at]), dload(column + v * DOUBLES), dots[v]);
                }
            UNROLLED(v, PAIR_VECTORS) {
                int64_t j = first + v * DOUBLES;
                vd norms = dload(pass->norms + j) + norm, cost = norms - 2 * dots[v];
                if (j >= k)
                    continue;
                bool safe = !dany(~((cost > norms / 16 + LEAST_COST) & (cost < INFINITY)));
                store_result(pass->out, i * k + j,
                             safe ? dsqrt(cost) : careful_distances(pass, x, j), k - j,
                             pass->floats);
            }
        }
    }
}

static void transform(kf_job *job, const kf_rows *rows, const kf_centres *centres, void *out,
                      bool floats) {
    int64_t points = round_up(centres->k, PAIR_POINTS);
    transform_pass pass = {job, rows, centres, out, floats, .buffers = take_buffers(job, rows)};
    pass.strips = centre_strips(job, centres, rows->d);
    if (rows->row_starts) {
        pass.norms = SCRATCH(job, double, points);
        for (int64_t j = 0; j < points && !failed(job); j++)
            pass.norms[j] = centres->norms[lesser(j, centres->k - 1)].high;
        pass.size = task_size(row_work(rows) * points / 32);
        kf_parallel(job, parts_of(rows->n, pass.size), sparse_transform_task, &pass);
        return;
    }
    /* The rows of a task, and its part of the result, stay in cache while the strips pass. */
    pass.size = round_up(greater(16, 4 * BATCH_VALUES / (rows->d + points)), PAIR_ROWS);
    pass.copies = take_per_thread(job, pass.size * centres->width, sizeof(double));
    kf_parallel(job, parts_of(rows->n, pass.size), transform_task, &pass);
}
