/* This file measures the exact Euclidean distance from a sparse row to a dense centre. */
#pragma once

#include "../base/reader.h"

/* `kf_centre_norm` holds a centre's squared length as an unevaluated sum, how many of its
 * columns are not zero, and a hash of those. */
struct kf_centre_norm {
    double high, low;
    int64_t nonzeros;
    uint64_t hash;
};

/* `norm_of` keeps eight running sums, and adds them in one order on every instruction set. */
static struct kf_centre_norm norm_of(row c) {
    double_double sums[SUM_VECTORS] = {0}, total = {0};
    vl counts = {0};
    vul hashes = {0};
    for (int64_t j = 0; j < c.length; j += 8)
        UNROLLED(s, SUM_VECTORS) {
            vd values = j + s * DOUBLES < c.length ? dload(c.values + j + s * DOUBLES) : dall(0);
            if (!dany(values != 0))
                continue;
            sums[s] = add_exactly(sums[s], values * values);
            counts -= values != 0;
            hashes += ((vul)values ^ hash_with(0, j + s * DOUBLES)) & (vul)(values != 0);
        }
    int64_t nonzeros = 0;
    uint64_t hash = 0;
    UNROLLED(lane, DOUBLES) {
        nonzeros += counts[lane];
        hash = hash_with(hash ^ hashes[lane], lane);
    }
    UNROLLED(s, SUM_VECTORS)
        UNROLLED(lane, DOUBLES) {
            total = add_exactly(total, dall(sums[s].high[lane]));
            total.low += sums[s].low[lane];
        }
    return (struct kf_centre_norm){total.high[0], total.low[0], nonzeros, hash};
}

/* `sparse_cost` takes direct differences in the row's own columns. The other columns' cost is what
 * remains of the centre's norm. It returns NaN where cancellation leaves too little of that. */
static double sparse_cost(row x, const kf_centres *centres, int64_t j) {
    const double *c = centre_values(centres, j);
    struct kf_centre_norm norm = centres->norms[j];
    double_double rest = {dall(norm.high), dall(norm.low)};
    double cost = 0;
    for (int64_t at = 0; at < x.count; at++) {
        vd value = dall(c[x.columns[at]]);
        double difference = x.values[at] - value[0];
        cost += difference * difference;
        norm.nonzeros -= value[0] != 0;
        rest = add_exactly(rest, -(value * value));
    }
    if (norm.nonzeros == 0)
        return cost;
    cost += rest.high[0] + rest.low[0];
    return cost > 0x1p-40 * norm.high ? cost : NAN;
}

/* `rescaled_sparse_distance` walks every column, with terms relative to the largest difference. */
static double rescaled_sparse_distance(row x, const kf_centres *centres, int64_t j, double zoom) {
    const double *c = centre_values(centres, j);
    int64_t shared = 0, at = 0;
    for (; at < x.count && x.values[at] == c[x.columns[at]]; at++)
        shared += x.values[at] != 0;
    if (at == x.count && shared == centres->norms[j].nonzeros)
        return 0;
    double before = zoom < 1 ? zoom : 1, unit = 0, sum = 0;
    for (int pass = 0; pass < 2 && !isinf(unit); pass++) {
        at = 0;
        for (int64_t column = 0; column < centres->width; column++) {
            double value = at < x.count && x.columns[at] == column ? x.values[at++] : 0;
            double difference = fabs(value * before - c[column] * before);
            if (pass == 0)
                unit = difference > unit ? difference : unit;
            else if (difference != 0)
                sum += (difference / unit) * (difference / unit);
        }
    }
    return isinf(unit) ? unit : unit * (zoom / before) * sqrt(sum);
}

static double exact_sparse_cost(row x, const kf_centres *centres, int64_t j) {
    double cost = sparse_cost(x, centres, j);
    return isnan(cost) ? pow(rescaled_sparse_distance(x, centres, j, 1), 2) : cost;
}
