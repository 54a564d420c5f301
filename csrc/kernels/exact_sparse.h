/* The exact Euclidean distance from a sparse row to a dense centre. */
#pragma once

#include "reader.h"

/* A centre's squared length as an unevaluated sum, and how many of its columns are not zero. */
struct kf_centre_norm {
    double high, low;
    int64_t nonzeros;
};

INLINE void add_to_norm(struct kf_centre_norm *norm, double value, int sign) {
    double_double sum = {dall(norm->high), dall(norm->low)};
    sum = add_exactly(sum, dall(sign * (value * value)));
    norm->high = sum.high[0], norm->low = sum.low[0], norm->nonzeros += sign * (value != 0);
}

/* The row's own columns by direct differences; the others from what remains of the centre's norm.
 * Returns NaN where cancellation leaves too little of that. */
static double sparse_cost(row x, const kf_centres *centres, int64_t j) {
    const double *c = centre_values(centres, j);
    struct kf_centre_norm rest = centres->norms[j];
    double cost = 0;
    for (int64_t at = 0; at < x.count; at++) {
        double value = c[x.columns[at]], gap = x.values[at] - value;
        cost += gap * gap;
        add_to_norm(&rest, value, -1);
    }
    if (rest.nonzeros == 0)
        return cost;
    cost += rest.high + rest.low;
    return cost > 0x1p-40 * centres->norms[j].high ? cost : NAN;
}

/* Walks every column, with terms relative to the largest difference. */
static double rescaled_sparse_distance(row x, const kf_centres *centres, int64_t j, double zoom) {
    const double *c = centre_values(centres, j);
    int64_t shared = 0, at = 0;
    for (; at < x.count && x.values[at] == c[x.columns[at]]; at++)
        shared += x.values[at] != 0;
    if (at == x.count && shared == centres->norms[j].nonzeros)
        return 0;
    double before = zoom < 1 ? zoom : 1, unit = 0, sum = 0;
    for (int pass = 0; pass < 2 && !isinf(unit); pass++)
        for (int64_t column = at = 0; column < centres->width; column++) {
            double value = at < x.count && x.columns[at] == column ? x.values[at++] : 0;
            double gap = fabs(value * before - c[column] * before);
            if (pass == 0)
                unit = gap > unit ? gap : unit;
            else if (gap != 0)
                sum += (gap / unit) * (gap / unit);
        }
    return isinf(unit) ? unit : unit * (zoom / before) * sqrt(sum);
}

static double exact_sparse_cost(row x, const kf_centres *centres, int64_t j) {
    double cost = sparse_cost(x, centres, j);
    return isnan(cost) ? pow(rescaled_sparse_distance(x, centres, j, 1), 2) : cost;
}
