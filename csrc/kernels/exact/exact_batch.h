/* This file measures the exact costs of many rows, each against one centre, with the bits of
 * exact_cost. */
#pragma once

#include "../base/in_place.h"
#include "exact.h"

/* `squares_in_place` returns SUM_IN_ORDER's running sums, added by halves until they fit one
 * vector. A `later` row is prefetched in step, so that memory and arithmetic overlap. */
INLINE vd squares_in_place(const char *x, const char *later, const double *c, int64_t d,
                           const vl in_row[SUM_VECTORS], kf_dtype dtype) {
    vd sums[SUM_VECTORS] = {{0}};
    int64_t at = 0, size = item_size(dtype);
    for (; at + 8 <= d; at += 8) {
        __builtin_prefetch(later + at * size);
        UNROLLED(s, SUM_VECTORS) {
            vd difference =
                elements(x + (at + s * DOUBLES) * size, dtype) - dload(c + at + s * DOUBLES);
            sums[s] += difference * difference;
        }
    }
    __builtin_prefetch(later + at * size);
    __builtin_prefetch(later + d * size - 1);
    UNROLLED(s, SUM_VECTORS)
        if (at + s * DOUBLES < d) {
            vd difference =
                elements(x + (at + s * DOUBLES) * size, dtype) - dload(c + at + s * DOUBLES);
            difference = (vd)((vl)difference & in_row[s]);
            sums[s] += difference * difference;
        }
    return add_by_halves(sums, SUM_VECTORS);
}

/* `costs_in_place` takes DOUBLES rows at a time from where they lie, and returns how many it
 * took. */
INLINE int64_t costs_in_place(reader r, kf_centres centres, const int32_t *labels, int64_t step,
                              double *out, int64_t d, kf_dtype dtype) {
    kf_rows rows = *r.rows;
    int64_t count = rows_in_place(&r, r.width) / DOUBLES * DOUBLES, bytes = d * item_size(dtype);
    vl in_row[SUM_VECTORS];
    UNROLLED(s, SUM_VECTORS)
        in_row[s] = double_lane_numbers() < (double)(d % 8 - s * DOUBLES);
    r.rows = &rows;
    int64_t ahead = start_prefetching(&r, bytes);
    for (int64_t first = 0; first < count; first += DOUBLES) {
        vd sums[DOUBLES];
        UNROLLED(i, DOUBLES) {
            const double *c = centre_values(&centres, greater(labels[(first + i) * step], 0));
            sums[i] = squares_in_place(address(&r, first + i), row_ahead(&r, first + i, ahead), c,
                                       d, in_row, dtype);
        }
        transpose(sums);
        dstore(out + first, add_by_halves(sums, DOUBLES));
    }
    return count;
}

/* The i-th row of a new reader takes centre labels[i * step], or any centre if that label is
 * negative. */
static void exact_costs(reader r, const kf_centres *centres, const int32_t *labels, int64_t step,
                        double *out) {
    const kf_rows *rows = r.rows;
    int64_t done = 0, d = rows->d;
#define IN_PLACE(d, dtype) costs_in_place(r, *centres, labels, step, out, d, dtype)
    /* The compiler drops the loop over columns where it knows that they fit one vector. */
    if (rows->p == 2 && plain_rows(rows) && rows->dtype == KF_FLOAT32)
        done = d <= DOUBLES ? IN_PLACE(lesser(d, DOUBLES), KF_FLOAT32) : IN_PLACE(d, KF_FLOAT32);
    else if (rows->p == 2 && plain_rows(rows))
        done = d <= DOUBLES ? IN_PLACE(lesser(d, DOUBLES), KF_FLOAT64) : IN_PLACE(d, KF_FLOAT64);
#undef IN_PLACE
    r = rest_of(r, done);
    for (int64_t i = done; i < done + r.count; i++)
        out[i] = exact_cost(rows, next_row(&r), centres, greater(labels[i * step], 0));
}
