/* This file loads centres as the rows are read, and measures how far each has moved. */
#pragma once

#include "exact.cuh"

struct centre_set {
    int64_t k;
    double *given, *values; /* k x d: as users see them, and as the arbiter does */
    uint64_t *hashes;
    uint32_t *extremes; /* the bits of two floats: see pack_centres */
    double *shifts;     /* on the host */
};

/* A block makes centre j's values from what is given. `before` is NULL, or the last values. */
INLINE void load_centre(const matrix &m, centre_set set, int64_t j, const double *before) {
    __shared__ unit_factors unit;
    vector<double> c = doubles_at(set.given + j * m.d, m.d);
    c.adjustment = m.adjustment;
    __syncthreads();
    if (KF_CHANGED && m.units) {
        if (threadIdx.x < TEAM)
            unit = unit_factors_of(c);
        __syncthreads();
        c.unit = unit;
    }
    for (int64_t column = threadIdx.x; column < m.d; column += THREADS)
        set.values[j * m.d + column] = c[column];
    __syncthreads();
    c = doubles_at(set.values + j * m.d, m.d);
    if (threadIdx.x < TEAM && before) {
        double shift = exact_distance(c, before + j * m.d);
        if (teammate() == 0)
            set.shifts[j] = shift;
    }
    if (threadIdx.x / TEAM == WARP / TEAM)
        set.hashes[j] = hash_row(c);
    if (j == 0 && threadIdx.x < 2)
        set.extremes[threadIdx.x] = 0;
}

/* `load_centres` runs one block for each centre. */
KERNEL load_centres(matrix m, centre_set set, const double *before, const void *from,
                    int64_t floats) {
    int64_t j = blockIdx.x;
    for (int64_t at = j * m.d + threadIdx.x; at < (j + 1) * m.d; at += THREADS)
        set.given[at] = floats ? ((const float *)from)[at] : ((const double *)from)[at];
    load_centre(m, set, j, before);
    if (threadIdx.x < TEAM && !is_finite(doubles_at(set.values + j * m.d, m.d)))
        *m.not_finite = 1;
}
