/* These are the passes of greedy k-means++. Each block of threads has a fixed span of rows and sums
 * it in a fixed order, so the seeds are the same on every GPU. */
#pragma once

#include "exact.cuh"

#define TOP_COST 0x1p250

struct seeder {
    int64_t span, blocks;
    double scale, weight_scale; /* factors that keep differences and weights from overflow */
    double *costs;              /* each row's cost to its nearest seed */
    uint16_t *wins;             /* by row, the trials that are nearer than that */
    double *masses;             /* by block, the sum of weight times cost */
};

#define FOR_SPAN(i, s, n)                                                                          \
    for (int64_t i = blockIdx.x * (s).span + threadIdx.x / TEAM;                                   \
         i < lesser((blockIdx.x + 1) * (s).span, n); i += THREADS / TEAM)

INLINE double mass_of(const matrix &m, const seeder &s, int64_t i, double cost) {
    return weight_of(m, i) * s.weight_scale * cost;
}

/* `gains` get a line for each block. */
KERNEL try_seeds(matrix m, seeder s, const double *trials, int64_t count, double *gains) {
    double own[AT_ONCE] = {};
    FOR_SPAN(i, s, m.n) {
        double costs[AT_ONCE], now = s.costs[i], weight = mass_of(m, s, i, 1);
        costs_at_once(row_of(m, i), trials, count, s.scale, costs);
        int wins = 0;
        UNROLLED(t, AT_ONCE)
            if (t < count && costs[t] < now) {
                own[t] += weight * (now - costs[t]);
                wins |= 1 << t;
            }
        s.wins[i] = wins;
    }
    UNROLLED(t, AT_ONCE)
        if (t < count) {
            double gain = sum_over_block(teammate() ? 0 : own[t]);
            if (threadIdx.x == 0)
                gains[blockIdx.x * count + t] = gain;
        }
}

/* `add_seed` gives a seed the rows that its `bit` has won. With no bit it is the first, and takes
 * all. With no seed either, every cost becomes 1. */
KERNEL add_seed(matrix m, seeder s, const double *seed, int64_t bit) {
    double mass = 0;
    FOR_SPAN(i, s, m.n) {
        double cost = bit ? s.costs[i] : 1;
        if (seed && (!bit || s.wins[i] & bit)) {
            double costs[AT_ONCE];
            costs_at_once(row_of(m, i), seed, 1, s.scale, costs);
            if (!(costs[0] < TOP_COST) && !is_finite(row_of(m, i)))
                *m.not_finite = 1;
            cost = fmin(costs[0], TOP_COST);
        }
        if (teammate() == 0) {
            s.costs[i] = cost;
            mass += mass_of(m, s, i, cost);
        }
    }
    mass = sum_over_block(mass);
    if (threadIdx.x == 0)
        s.masses[blockIdx.x] = mass;
}

/* `walk` walks up to the item that takes `*target` below 0, or else to the last with any mass. */
template <class Mass> INLINE int64_t walk(int64_t first, int64_t end, double *target, Mass mass) {
    int64_t found = first;
    for (double left = *target; first < end && left >= 0; left -= mass(first++))
        if (mass(first) > 0) {
            found = first;
            *target = left;
        }
    return found;
}

/* A block finds the item at `*target`, which is first multiplied by their total if `total` is
 * given. */
template <class Mass>
INLINE int64_t find_item(int64_t count, double *target, double *total, Mass mass) {
    __shared__ double sums[THREADS];
    int64_t run = (count + THREADS - 1) / THREADS;
    double sum = 0;
    for (int64_t i = threadIdx.x * run; i < lesser((threadIdx.x + 1) * run, count); i++)
        sum += mass(i);
    sums[threadIdx.x] = sum;
    sum = sum_over_block(sum);
    if (threadIdx.x > 0)
        return 0;
    if (total) {
        *total = sum;
        *target *= sum;
    }
    int64_t first = run * walk(0, THREADS, target, [&](int64_t i) { return sums[i]; });
    return walk(first, lesser(first + run, count), target, mass);
}

/* `draw_rows` runs one block for each uniform number. */
KERNEL draw_rows(matrix m, seeder s, const double *uniform, int64_t *drawn, double *total) {
    __shared__ int64_t first;
    double target = threadIdx.x ? 0 : uniform[blockIdx.x];
    int64_t block = find_item(s.blocks, &target, total, [&](int64_t b) { return s.masses[b]; });
    if (threadIdx.x == 0)
        first = block * s.span;
    __syncthreads();
    int64_t i = find_item(lesser(s.span, m.n - first), &target, nullptr, [&](int64_t at) {
        return mass_of(m, s, first + at, s.costs[first + at]);
    });
    if (threadIdx.x == 0)
        drawn[blockIdx.x] = first + i;
}
