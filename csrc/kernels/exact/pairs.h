/* This file measures all distances between some rows and some points, in float64 register tiles. */
#pragma once

#include "exact.h"

/* The tile's 8 sums, 2 vectors of points, a broadcast and a difference fit 16 registers. */
enum { PAIR_ROWS = 4, PAIR_VECTORS = 2, PAIR_POINTS = PAIR_VECTORS * DOUBLES };

/* A strip holds PAIR_POINTS points column by column. `put_in_strips` puts one point in its
 * place. */
INLINE void put_in_strips(double *strips, int64_t d, int64_t point, const double *values) {
    double *to = strips + point / PAIR_POINTS * PAIR_POINTS * d + point % PAIR_POINTS;
    for (int64_t j = 0; j < d; j++)
        to[j * PAIR_POINTS] = values[j];
}

/* `pair_costs` measures the costs between PAIR_ROWS rows, `width` apart, and one strip. */
INLINE void pair_costs(const double *rows, int64_t width, const double *strip, int64_t d, double p,
                       vd sums[PAIR_ROWS][PAIR_VECTORS], term_kind kind) {
    UNROLLED(r, PAIR_ROWS)
        UNROLLED(v, PAIR_VECTORS)
            sums[r][v] = dall(0);
    for (int64_t j = 0; j < d; j++, strip += PAIR_POINTS)
        UNROLLED(r, PAIR_ROWS)
            UNROLLED(v, PAIR_VECTORS) {
                vd difference = rows[r * width + j] - dload(strip + v * DOUBLES);
                sums[r][v] = kind == SQUARES ? dfma(difference, difference, sums[r][v])
                                             : sums[r][v] + term(difference, p, kind);
            }
}

INLINE vd roots(vd costs, double p, term_kind kind) {
    return kind == SQUARES ? dsqrt(costs) : kind == MAGNITUDES ? costs : power(costs, 1 / p);
}

typedef struct {
    const kf_centres *centres;
    int64_t d;
    double *strips;
} strip_pass;

static void strip_task(void *context, int64_t strip, int thread) {
    (void)thread;
    const strip_pass *pass = context;
    for (int64_t j = strip * PAIR_POINTS; j < (strip + 1) * PAIR_POINTS; j++)
        put_in_strips(pass->strips, pass->d, j,
                      centre_values(pass->centres, lesser(j, pass->centres->k - 1)));
}

/* The last centre fills the last strip. */
static double *centre_strips(kf_job *job, const kf_centres *centres, int64_t d) {
    strip_pass pass = {centres, d, SCRATCH(job, double, round_up(centres->k, PAIR_POINTS) * d)};
    kf_parallel(job, parts_of(centres->k, PAIR_POINTS), strip_task, &pass);
    return pass.strips;
}
