/* This file measures rows against their own centres, as in kernels/exact/costs.h, and against
 * all. */
#pragma once

#include "exact.cuh"

/* A band's sum is kept as three sums of 32-bit digits. Each cluster has `copies` of every band. */
enum { DIGITS = 3, COUNTERS = BANDS * DIGITS };

KERNEL tally_costs(matrix m, const double *centres, const int32_t *labels, int64_t copies,
                   uint64_t *counters) {
    FOR_EACH(i, m.n, TEAM) {
        double weight = weight_of(m, i), cost = exact_cost(row_of(m, i), centres + labels[i] * m.d);
        if (weight == 0)
            continue;
        band_sum amount;
        int band = band_of(weight * cost, &amount);
        uint64_t *to = counters + (labels[i] * copies + (i & (copies - 1))) * COUNTERS;
        for (int digit = teammate(); digit < DIGITS; digit += TEAM) {
            uint32_t value = (uint32_t)(amount >> 32 * digit);
            if (value)
                atomicAdd(to + band * DIGITS + digit, (uint64_t)value);
        }
    }
}

/* `total_costs` runs one block for each cluster. */
KERNEL total_costs(const uint64_t *counters, int64_t copies, double *out) {
    __shared__ uint64_t sums[BANDS][DIGITS];
    if (threadIdx.x < COUNTERS) {
        uint64_t sum = 0;
#pragma unroll 16
        for (int64_t copy = 0; copy < copies; copy++)
            sum += counters[(blockIdx.x * copies + copy) * COUNTERS + threadIdx.x];
        sums[threadIdx.x / DIGITS][threadIdx.x % DIGITS] = sum;
    }
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    tally t = {};
    for (int band = 0; band < BANDS; band++) {
        band_sum amount =
            sums[band][0] + ((band_sum)sums[band][1] << 32) + ((band_sum)sums[band][2] << 64);
        if (amount)
            add_to_band(&t, band, amount);
    }
    out[blockIdx.x] = tally_total(&t);
}

enum { NORMS, NORMS_WITH_WEIGHT, WEIGHTED_COSTS };

/* `measure_rows` writes one figure for each row from `first`. The last two kinds give 0 for a row
 * without weight. */
KERNEL measure_rows(matrix m, int64_t first, int64_t count, const double *centres,
                    const int32_t *labels, int64_t kind, double *out) {
    FOR_EACH(at, count, TEAM) {
        int64_t i = first + at;
        double norm = exact_distance(row_of(m, i), centres + labels[i] * m.d);
        double weight = weight_of(m, i),
               figure = kind == WEIGHTED_COSTS ? norm * norm * weight : norm;
        if (teammate() == 0)
            out[at] = kind == NORMS || weight > 0 ? figure : 0;
    }
}

/* With `cosine`, the distances are 1 - cosine and not norms. */
KERNEL measure_pairs(matrix m, const double *centres, int64_t k, int64_t cosine, int64_t floats,
                     void *out) {
    int64_t runs = (k + AT_ONCE - 1) / AT_ONCE;
    FOR_EACH(at, (m.n + WARP - 1) / WARP * WARP * runs, TEAM) {
        /* Neighbouring teams read the same centres. */
        int64_t i = at / (WARP * runs) * WARP + at % WARP, first = at / WARP % runs * AT_ONCE;
        if (i >= m.n)
            continue;
        row x = row_of(m, i);
        double costs[AT_ONCE];
        costs_at_once(x, centres + first * m.d, lesser((int64_t)AT_ONCE, k - first), 1, costs);
        if (!well_scaled(costs[0]) && !is_finite(x))
            *m.not_finite = 1;
        UNROLLED(t, AT_ONCE) {
            if (first + t >= k)
                break;
            double distance = cosine ? x.unit.largest == 0 ? 1 : costs[t] / 2
                                     : distance_from_cost(costs[t], x, centres + (first + t) * m.d);
            if (t % TEAM == teammate() && floats)
                ((float *)out)[i * k + first + t] = (float)distance;
            else if (t % TEAM == teammate())
                ((double *)out)[i * k + first + t] = distance;
        }
    }
}
