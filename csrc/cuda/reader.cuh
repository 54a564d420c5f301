/* This file reads rows as doubles, with the same bits as the CPU's reader. Nothing else touches
 * X. */
#pragma once

#include "threads.cuh"

struct float16 {
    uint16_t bits;
    __device__ operator double() const { return from_half(bits); }
};

/* A vector x has length 1 as x / largest * scale. A `largest` of 0 leaves it alone. */
struct __align__(16) unit_factors {
    double largest, scale;
};

/* `matrix` mirrors kf_rows. Every field of a kernel's argument takes 8 bytes. Only a build with
 * KF_CHANGED looks at the last two. */
struct matrix {
    const char *data;
    int64_t n, d, row_stride, column_stride;
    const double *weights;
    int64_t *not_finite;       /* on the host */
    const double *adjustment;  /* NULL, or d fills, shifts and stretches */
    const unit_factors *units; /* NULL, or by row */
};

template <class T> struct vector {
    const char *data;
    int64_t d, stride;
    const double *adjustment;
    unit_factors unit;

    __device__ __forceinline__ double operator[](int64_t j) const {
        double value = *(const T *)(data + j * stride);
        if (KF_CHANGED && adjustment) {
            value = value == value ? value : adjustment[j];
            value = (value - adjustment[d + j]) * adjustment[2 * d + j];
        }
        return KF_CHANGED && unit.largest != 0 ? value / unit.largest * unit.scale : value;
    }
};

typedef vector<KF_VALUE> row;

INLINE row row_of(const matrix &m, int64_t i) {
    return {m.data + i * m.row_stride, m.d, m.column_stride, m.adjustment,
            KF_CHANGED && m.units ? m.units[i] : unit_factors{}};
}

INLINE vector<double> doubles_at(const double *values, int64_t d) {
    return {(const char *)values, d, 8};
}

INLINE double weight_of(const matrix &m, int64_t i) { return m.weights ? m.weights[i] : 1; }

/* A whole team must call each of the remaining functions. */

template <class T> INLINE unit_factors unit_factors_of(vector<T> x) {
    double largest = 0;
    FOR_COLUMNS(j, x.d)
    largest = fmax(fabs(x[j]), largest);
    x.unit = {greatest_over<TEAM>(largest), 1};
    return {x.unit.largest, 1 / sqrt(sum_in_order(x.d, [&](int j) { return x[j] * x[j]; }))};
}

template <class T> INLINE bool is_finite(vector<T> x) {
    int bad = 0;
    FOR_COLUMNS(j, x.d)
    bad |= !(fabs(x[j]) < INFINITY);
    return !sum_over<TEAM>(bad);
}

template <class T> INLINE uint64_t hash_row(vector<T> x) {
    uint64_t hash = 0;
    for (int j = teammate(); j < x.d; j += TEAM)
        hash += hash_value(x[j], j);
    return sum_over<TEAM>(hash);
}
