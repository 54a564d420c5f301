/* A team of threads measures the exact Euclidean distance of kernels/exact/exact.h. */
#pragma once

#include "reader.cuh"

template <class T> INLINE double exact_cost(vector<T> x, const double *c) {
    return sum_in_order(x.d, [&](int j) {
        double difference = x[j] - c[j];
        return difference * difference;
    });
}

template <class T>
static __device__ __noinline__ double rescaled_distance(vector<T> x, const double *c, double zoom) {
    double before = lesser(zoom, 1.0), unit = 0;
    for (int j = teammate(); j < x.d; j += TEAM)
        unit = fmax(fabs(x[j] * before - c[j] * before), unit);
    unit = greatest_over<TEAM>(unit);
    if (unit == 0 || unit == INFINITY)
        return unit;
    return unit * (zoom / before) * sqrt(sum_in_order(x.d, [&](int j) {
               double difference = (x[j] * before - c[j] * before) / unit;
               return difference * difference;
           }));
}

template <class T> INLINE double distance_from_cost(double cost, vector<T> x, const double *c) {
    return well_scaled(cost) ? sqrt(cost) : rescaled_distance(x, c, 1);
}

template <class T> INLINE double exact_distance(vector<T> x, const double *c) {
    return distance_from_cost(exact_cost(x, c), x, c);
}

enum { AT_ONCE = 16 };

/* `costs_at_once` finds the costs of (x - c) * scale for `count` consecutive centres, in one
 * reading of the row. These are not the arbiter's bits. */
INLINE void costs_at_once(row x, const double *c, int count, double scale,
                          double (&costs)[AT_ONCE]) {
    UNROLLED(t, AT_ONCE)
        costs[t] = 0;
#pragma unroll 2
    for (int j = teammate(); j < x.d; j += TEAM) {
        double value = x[j];
        UNROLLED(t, AT_ONCE)
            if (t < count) {
                double difference = (value - c[t * x.d + j]) * scale;
                costs[t] = fma(difference, difference, costs[t]);
            }
    }
    UNROLLED(t, AT_ONCE)
        if (t < count)
            costs[t] = sum_over<TEAM>(costs[t]);
}
