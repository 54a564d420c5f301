/* This file applies the rule of kernels/exact/arbiter.h, for the rows that the screen could not
 * label. Four teams share a row, each with one quarter of its candidates. */
#pragma once

#include "candidates.cuh"
#include "moves.cuh"

enum { ARBITER_THREADS = 4 * TEAM };

struct scored_centre {
    double cost;
    int centre; /* -1 for none */
};

struct arbiter {
    row x;
    const double *centres;
    const bool *duplicates;
    int k;
    bool random_ties;

    __device__ __noinline__ bool wins_tie(int a, int b) const {
        if (!random_ties)
            return a < b;
        uint64_t hash = hash_row(x);
        return hash_with(hash, a) > hash_with(hash, b);
    }

    __device__ __forceinline__ scored_centre better(scored_centre a, scored_centre b) const {
        if (a.centre < 0 || b.centre < 0)
            return a.centre < 0 ? b : a;
        return a.cost < b.cost || (a.cost == b.cost && wins_tie(a.centre, b.centre)) ? a : b;
    }

    template <class Measure>
    __device__ __forceinline__ scored_centre nearest(shortlist list, Measure measure) const {
        scored_centre best = {INFINITY, -1};
        int groups = list.groups < 3 ? list.groups : (k + GROUP - 1) / GROUP;
        for (int rank = 0; rank < groups; rank++) {
            int group = list.groups == 3 ? rank : rank ? list.group[1] : list.group[0];
            for (int rest = list.places; rest; rest &= rest - 1) {
                int j = centre_at(group, __ffs(rest) - 1, threadIdx.x / TEAM % 4);
                if (j < k && !duplicates[j])
                    best = better(best, {measure(centres + j * x.d), j});
            }
        }
        for (int bits = TEAM; bits < ARBITER_THREADS; bits *= 2)
            best = better(best, {exchange<ARBITER_THREADS>(best.cost, bits),
                                 exchange<ARBITER_THREADS>(best.centre, bits)});
        return best;
    }
};

INLINE int judge(const matrix &m, const arbiter &a, shortlist list) {
    /* A zero row has no direction, so all the centres tie. */
    bool zero = KF_CHANGED && m.units && a.x.unit.largest == 0 && is_finite(a.x);
    scored_centre best =
        a.nearest(list, [&](const double *c) { return zero ? 1 : exact_cost(a.x, c); });
    if (well_scaled(best.cost))
        return best.centre;
    if (!is_finite(a.x)) {
        *m.not_finite = 1;
        return 0;
    }
    double zoom = zoom_for(best.cost);
    return a.nearest(list, [&](const double *c) { return rescaled_distance(a.x, c, zoom); }).centre;
}

/* `judge_rows` settles `found` for the rows from `first`, a thread to a row, and counts those that
 * will move. */
KERNEL judge_rows(matrix m, int64_t first, int64_t count, centre_set set, const bool *duplicates,
                  int64_t random_ties, int32_t *found, const shortlist *shortlists, buckets b) {
    __shared__ int labels[THREADS], waiting[THREADS], waiting_count;
    int base = blockIdx.x * THREADS, i = base + threadIdx.x;
    int label = i < count ? found[i] : 0;
    labels[threadIdx.x] = label;
    int before = b.labels && i < count ? b.labels[first + i] : 0;
    if (threadIdx.x == 0)
        waiting_count = 0;
    __syncthreads();
    if (label < 0)
        waiting[atomicAdd(&waiting_count, 1)] = threadIdx.x;
    __syncthreads();
    for (int turn = threadIdx.x / ARBITER_THREADS; turn < waiting_count;
         turn += THREADS / ARBITER_THREADS) {
        int place = waiting[turn];
        shortlist list = {0xffff, 3};
        if (labels[place] == SOME_CANDIDATES)
            list = shortlists[4 * (base + place) + threadIdx.x / TEAM % 4];
        arbiter a = {row_of(m, first + base + place), set.values, duplicates, (int)set.k,
                     random_ties != 0};
        int winner = judge(m, a, list);
        if (threadIdx.x % ARBITER_THREADS == 0) {
            labels[place] = winner;
            found[base + place] = winner;
        }
    }
    __syncthreads();
    if (b.labels && i < count)
        count_move(b, i, before, labels[threadIdx.x]);
}
