/* This file keeps the exact sums of kernels/update/records.h, in the same records. No addition
 * rounds, so atomic ones give the same bits in any order. */
#pragma once

#include "centres.cuh"
#include "moves.cuh"

/* `ledger` mirrors kf_binning. A record starts with its number of rows. */
struct ledger {
    double *totals;
    int64_t bins, width, record;
    const double *splitters;
    double weight_scale, weight_unit;

    __device__ double *column(int64_t cluster, int64_t j) const {
        return totals + (cluster + 1) * record - bins * width + j;
    }
};

/* A thread sums one column over a run of moves. It loads a batch before using any. */
enum { RUN = 32, BATCH = 8, BINS_AT_ONCE = 3 };

/* `add_run` sums one column's parts in the bins from `first_bin`. */
template <bool WEIGHTED>
INLINE void add_run(const matrix &m, int64_t first, const ledger &l, const move *moves, int count,
                    int j, int first_bin) {
    double sums[BINS_AT_ONCE] = {}, splitters[BINS_AT_ONCE];
    int bins = (int)l.bins - first_bin, rows = 0, cluster = moves[0].cluster;
    UNROLLED(bin, BINS_AT_ONCE)
        splitters[bin] = l.splitters[first_bin + lesser(bin, bins - 1)];
    auto add = [&](double value, double sign) {
#pragma unroll 1
        for (int bin = 0; bin < first_bin; bin++)
            split_off(&value, l.splitters[bin]);
        UNROLLED(bin, BINS_AT_ONCE)
            sums[bin] = fma(sign, split_off(&value, splitters[bin]), sums[bin]);
    };
    auto flush = [&] {
        double *to = l.column(cluster, j) + first_bin * l.width;
        UNROLLED(bin, BINS_AT_ONCE) {
            if (sums[bin] != 0)
                atomicAdd(to + bin * l.width, sums[bin]);
            sums[bin] = 0;
        }
        if (j == 0 && first_bin == 0)
            atomicAdd(l.totals + cluster * l.record, (double)rows);
        rows = 0;
    };
#pragma unroll 1
    for (int start = 0; start < count; start += BATCH) {
        move batch[BATCH];
        double values[BATCH];
        UNROLLED(at, BATCH)
            batch[at] = moves[lesser(start + at, count - 1)];
        UNROLLED(at, BATCH)
            values[at] = row_of(m, first + batch[at].place())[WEIGHTED && j == m.d ? 0 : j];
        UNROLLED(at, BATCH) {
            if (batch[at].cluster != cluster) {
                flush();
                cluster = batch[at].cluster;
            }
            int sign = start + at >= count ? 0 : batch[at].row < 0 ? -1 : 1;
            rows += sign;
            if constexpr (WEIGHTED) {
                double weight = m.weights[first + batch[at].place()] * l.weight_scale;
                double value = j < m.d ? values[at] : l.weight_unit;
                values[at] = weight * value;
                add(fma(weight, value, -values[at]), sign);
            }
            add(values[at], sign);
        }
    }
    flush();
}

extern "C" __global__ void __launch_bounds__(THREADS, 3)
    add_moves(matrix m, int64_t first, ledger l, const move *moves, const int32_t *total) {
    int columns = m.d + (m.weights != nullptr), count = *total;
    FOR_EACH(at, (int64_t)(count + RUN - 1) / RUN * columns, 1) {
        int start = at / columns * RUN, length = lesser((int)RUN, count - start);
#pragma unroll 1
        for (int bin = 0; bin < l.bins; bin += BINS_AT_ONCE)
            if (m.weights)
                add_run<true>(m, first, l, moves + start, length, at % columns, bin);
            else
                add_run<false>(m, first, l, moves + start, length, at % columns, bin);
    }
}

/* `find_means` runs one block for each centre. The block loads the cluster's mean into `next`, and
 * gives the host that and the cluster's weight. A cluster without weight, or of unit rows that
 * cancel, keeps its centre. */
KERNEL find_means(matrix m, ledger l, centre_set now, centre_set next, int64_t floats, void *means,
                  double *weights) {
    __shared__ unit_factors unit;
    int64_t cluster = blockIdx.x, base = cluster * m.d;
    double_double weight = {l.totals[cluster * l.record], 0};
    if (m.weights) {
        weight = add_bins(l.column(cluster, m.d), l.bins, l.width);
        weight = {weight.high / l.weight_unit, weight.low / l.weight_unit};
    }
    if (threadIdx.x == 0)
        weights[cluster] = weight.high / l.weight_scale;
    bool stays = weight.high == 0;
    for (int64_t j = threadIdx.x; j < m.d && !stays; j += THREADS)
        next.given[base + j] = quotient_of(add_bins(l.column(cluster, j), l.bins, l.width), weight);
    vector<double> mean = doubles_at(next.given + base, m.d);
    if (KF_CHANGED && m.units && !stays) {
        __syncthreads();
        if (threadIdx.x < TEAM)
            unit = unit_factors_of(mean);
        __syncthreads();
        mean.unit = unit;
        stays = unit.largest == 0;
    }
    for (int64_t j = threadIdx.x; j < m.d; j += THREADS) {
        double value = stays ? now.given[base + j] : mean[j];
        if (floats) {
            next.given[base + j] = (float)value;
            ((float *)means)[base + j] = (float)value;
        } else {
            next.given[base + j] = value;
            ((double *)means)[base + j] = value;
        }
    }
    load_centre(m, next, cluster, now.values);
}
