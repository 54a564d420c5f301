/* The exact distance takes direct differences in float64, and sums them in one order on every
 * instruction set. */
#pragma once

#include "../base/power.h"
#include "exact_sparse.h"

/* `sum_terms` returns the sum of the terms of (x * zoom - c * zoom) / unit. */
INLINE double sum_terms(row x, const double *c, double p, double zoom, double unit,
                        term_kind kind) {
#define TERM(j) term((dload(x.values + (j)) * zoom - dload(c + (j)) * zoom) / unit, p, kind)
    double total;
    SUM_IN_ORDER(total, x.length, TERM)
    return total;
#undef TERM
}

static __attribute__((noinline)) double sum_powers(row x, const double *c, double p) {
    return sum_terms(x, c, p, 1, 1, POWERS);
}

/* `exact_cost` returns the distance to the power p. It may overflow or underflow: see
 * well_scaled. */
INLINE double exact_cost(const kf_rows *rows, row x, const kf_centres *centres, int64_t j) {
    const double *c = centre_values(centres, j);
    if (x.columns)
        return exact_sparse_cost(x, centres, j);
    return rows->p == 2   ? sum_terms(x, c, 2, 1, 1, SQUARES)
           : rows->p == 1 ? sum_terms(x, c, 1, 1, 1, MAGNITUDES)
                          : sum_powers(x, c, rows->p);
}

INLINE bool same_values(const double *a, const double *b, int64_t length) {
    for (int64_t j = 0; j < length; j += DOUBLES)
        if (dany(dload(a + j) != dload(b + j)))
            return false;
    return true;
}

INLINE double root(double cost, double p) {
    return p == 2 ? sqrt(cost) : p == 1 ? cost : pow(cost, 1 / p);
}

/* `rescaled_distance` returns the distance times `zoom`, a power of two, at any magnitude: terms
 * are taken relative to the largest difference. */
static double rescaled_distance(row x, const kf_centres *centres, int64_t centre, double p,
                                double zoom) {
    if (x.columns)
        return rescaled_sparse_distance(x, centres, centre, zoom);
    const double *c = centre_values(centres, centre);
    if (same_values(x.values, c, x.length))
        return 0;
    double before = zoom < 1 ? zoom : 1;
    vd largest = {0};
    for (int64_t j = 0; j < x.length; j += DOUBLES)
        largest = dmax(dabs(dload(x.values + j) * before - dload(c + j) * before), largest);
    double unit = greatest_double(largest);
    if (unit == 0 || isinf(unit))
        return unit;
    return unit * (zoom / before) * root(WITH_TERM(p, sum_terms, x, c, p, before, unit), p);
}

INLINE double exact_distance(const kf_rows *rows, row x, const kf_centres *centres, int64_t j) {
    double cost = exact_cost(rows, x, centres, j);
    return well_scaled(cost) ? root(cost, rows->p) : rescaled_distance(x, centres, j, rows->p, 1);
}
