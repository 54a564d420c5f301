/* For each column of a slice, this file finds the t that minimises the weighted sum of |x - t|^p,
 * for p > 1. Newton's method finds the root of the derivative, inside a bracket that bisection
 * falls back on. */
#pragma once

#include "../base/power.h"
#include "members.h"

typedef struct {
    double least[SLICE_COLUMNS], most[SLICE_COLUMNS]; /* the range of the values */
    double low[SLICE_COLUMNS], high[SLICE_COLUMNS];   /* the bracket */
    /* Differences from `at` are measured in `unit`, which is the largest of them. */
    double at[SLICE_COLUMNS], unit[SLICE_COLUMNS];
    double stretch[SLICE_COLUMNS]; /* 1 / unit */
    /* These sum weight * |difference|^(p - 1): with its sign, without, and over |difference|. */
    double slope[SLICE_COLUMNS], abs_slope[SLICE_COLUMNS], curvature[SLICE_COLUMNS];
    double steps[2][SLICE_COLUMNS]; /* the sizes of the last two steps */
} newton_state;

INLINE void add_range(newton_state *s, row x) {
    for (int64_t j = 0; j < x.length; j += DOUBLES) {
        dstore(s->least + j, dmin(dload(x.values + j), dload(s->least + j)));
        dstore(s->most + j, dmax(dload(x.values + j), dload(s->most + j)));
    }
}

/* `difference_batch` holds rows' differences until their powers are taken together. */
enum { DIFFERENCE_ROWS = 32, SLICE_VECTORS = SLICE_COLUMNS / DOUBLES };
typedef struct {
    vd differences[DIFFERENCE_ROWS * SLICE_VECTORS], sizes[DIFFERENCE_ROWS * SLICE_VECTORS];
    double weights[DIFFERENCE_ROWS];
    int64_t rows, vectors; /* rows held, and vectors in each */
} difference_batch;

static void add_slopes(newton_state *s, difference_batch *w, double p) {
    vd powered[DIFFERENCE_ROWS * SLICE_VECTORS];
    /* From p = 2, taking the lower power spares a division. */
    bool smooth = p > 2;
    powers(w->sizes, powered, w->rows * w->vectors, smooth ? p - 2 : p - 1);
    for (int64_t v = 0, j = 0; v < w->vectors; v++, j += DOUBLES) {
        vd slope = {0}, total = {0}, curvature = {0};
        for (int64_t i = 0, at = v; i < w->rows; i++, at += w->vectors) {
            vd term = w->weights[i] * powered[at], abs_slope = smooth ? term * w->sizes[at] : term;
            slope += (vd)((vl)abs_slope | ((vl)w->differences[at] & INT64_MIN));
            total += abs_slope;
            curvature += smooth ? term : abs_slope / dmax(w->sizes[at], dall(0x1p-60));
        }
        dstore(s->slope + j, dload(s->slope + j) + slope);
        dstore(s->abs_slope + j, dload(s->abs_slope + j) + total);
        dstore(s->curvature + j, dload(s->curvature + j) + curvature);
    }
    w->rows = 0;
}

INLINE void add_differences(newton_state *s, difference_batch *w, row x, double weight, double p) {
    for (int64_t j = 0, at = w->rows * w->vectors; j < x.length; j += DOUBLES, at++) {
        /* Both terms are halved, so that the difference cannot overflow. */
        w->differences[at] =
            (dload(s->at + j) / 2 - dload(x.values + j) / 2) * dload(s->stretch + j);
        w->sizes[at] = dabs(w->differences[at]);
    }
    w->weights[w->rows++] = weight;
    if (w->rows == DIFFERENCE_ROWS)
        add_slopes(s, w, p);
}

/* `newton_step` takes one step for a column, and returns whether it is done. */
static bool newton_step(newton_state *s, int64_t j, double p, double tolerance) {
    double at = s->at[j], slope = s->slope[j];
    *(slope > 0 ? &s->high[j] : &s->low[j]) = at;
    double next = at - 2 * (s->unit[j] * (slope / ((p - 1) * s->curvature[j])));
    bool inside = next > s->low[j] && next < s->high[j];
    if (!(fabs(slope) > tolerance * s->abs_slope[j])) {
        s->at[j] = inside ? next : at;
        return true;
    }
    if (next == at && p >= 2)
        return true;
    if (!inside || fabs(next - at) > s->steps[1][j] / 2)
        next = s->low[j] / 2 + s->high[j] / 2;
    s->steps[1][j] = s->steps[0][j];
    s->steps[0][j] = fabs(next - at);
    if (next <= s->low[j] || next >= s->high[j])
        return true;
    s->at[j] = next;
    return s->high[j] / 2 - s->low[j] / 2 < 0x1p-70 * s->unit[j];
}

/* `centre` holds a first guess on entry. */
static void find_minimisers(const members *m, bool floats, double *centre) {
    int64_t d = m->rows->d;
    double p = m->rows->p, heaviest = 0;
    /* From p = 2 the derivative is smooth, and the last step squares the error. */
    double tolerance = p >= 2 ? (floats ? 1e-4 : 3e-8) : (floats ? 1e-8 : 1e-12) * (p - 1);
    newton_state s = {0};
    difference_batch w;
    w.rows = 0;
    w.vectors = parts_of(d, DOUBLES);
    for (int64_t j = 0; j < SLICE_COLUMNS; j++) {
        s.steps[1][j] = INFINITY;
        s.steps[0][j] = INFINITY;
        s.least[j] = INFINITY;
        s.most[j] = -INFINITY;
        s.stretch[j] = 1;
        s.unit[j] = 1;
    }
    FOR_MEMBERS(m, add_range(&s, x);
                heaviest = weight_of(m->rows, i) > heaviest ? weight_of(m->rows, i) : heaviest;)
    unsigned open = 0;
    for (int64_t j = 0; j < d; j++) {
        s.low[j] = s.least[j];
        s.high[j] = s.most[j];
        s.at[j] = fmin(fmax(centre[j], s.least[j]), s.most[j]);
        open |= (unsigned)(s.least[j] < s.most[j]) << j;
    }
    while (open && !kf_stopped(m->job, m->thread)) {
        for (int64_t j = 0; j < d; j++) {
            double largest = fmax(s.at[j] / 2 - s.least[j] / 2, s.most[j] / 2 - s.at[j] / 2);
            s.unit[j] = fmax(largest, 0x1p-1020);
            s.stretch[j] = 1 / s.unit[j];
            s.curvature[j] = 0;
            s.abs_slope[j] = 0;
            s.slope[j] = 0;
        }
        FOR_MEMBERS(m, add_differences(&s, &w, x, weight_of(m->rows, i) / heaviest, p);)
        add_slopes(&s, &w, p);
        for (int64_t j = 0; j < d; j++)
            if (open >> j & 1 && newton_step(&s, j, p, tolerance))
                open ^= 1u << j;
    }
    memcpy(centre, s.at, (size_t)d * sizeof(double));
}
