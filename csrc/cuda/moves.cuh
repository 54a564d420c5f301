/* This file sorts by cluster the rows that come and go, so that their sums need few atomic
 * additions. */
#pragma once

#include "threads.cuh"

/* A cluster has `copies` counters, a power of two, so that few threads wait on each. */
struct buckets {
    int32_t *labels; /* by row, and -1 at first. NULL if no sums are kept */
    int64_t copies;
    int32_t *counts; /* zeros between passes */
    int32_t *ends, *total;
};

struct __align__(8) move {
    int32_t row;     /* with its bits inverted if it leaves the cluster */
    int32_t cluster; /* the cluster that it enters or leaves */

    __device__ int place() const { return greater(row, ~row); }
};

INLINE int64_t bucket_of(const buckets &b, int i, int cluster) {
    return cluster * b.copies + (i & (b.copies - 1));
}

INLINE void count_move(const buckets &b, int i, int from, int to) {
    if (i == 0)
        *b.total = 0;
    if (from != to)
        atomicAdd(b.counts + bucket_of(b, i, to), 1);
    if (from != to && from >= 0)
        atomicAdd(b.counts + bucket_of(b, i, from), 1);
}

/* Each warp's buckets get one stretch of the list. Their number is a multiple of WARP. */
KERNEL place_buckets(buckets b, int64_t count) {
    FOR_EACH(at, count, 1) {
        int own = b.counts[at], before = 0, all = own;
        for (int bits = 1; bits < WARP; bits *= 2) {
            int others = exchange<WARP>(all, bits);
            before += threadIdx.x & bits ? others : 0;
            all += others;
        }
        int start = threadIdx.x % WARP == 0 ? atomicAdd(b.total, all) : 0;
        b.ends[at] = sum_over<WARP>(start) + before;
        b.counts[at] = 0;
    }
}

KERNEL list_moves(buckets b, int64_t first, int64_t count, const int32_t *found, move *moves) {
    FOR_EACH(at, count, 1) {
        int i = at, from = b.labels[first + i], to = found[i];
        if (from == to)
            continue;
        b.labels[first + i] = to;
        moves[atomicAdd(b.ends + bucket_of(b, i, to), 1)] = {i, to};
        if (from >= 0)
            moves[atomicAdd(b.ends + bucket_of(b, i, from), 1)] = {~i, from};
    }
}
