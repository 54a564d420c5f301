/* These passes describe the rows, as kernels/inspect/survey.h and kernels/inspect/moments.h do. */
#pragma once

#include "reader.cuh"

KERNEL find_unit_factors(matrix m, unit_factors *units) {
    m.units = nullptr;
    FOR_EACH(i, m.n, TEAM) {
        unit_factors found = unit_factors_of(row_of(m, i));
        if (teammate() == 0)
            units[i] = found;
    }
}

KERNEL read_rows(matrix m, const int64_t *list, int64_t count, double *out) {
    FOR_EACH(at, count * m.d, 1)
    out[at] = row_of(m, list[at / m.d])[at % m.d];
}

/* `find_range` needs `out` to start as two zeros. It writes the bits of the largest magnitude, and
 * the inverted bits of the finest one. Magnitudes order as their bits do, with NaN last. */
KERNEL find_range(matrix m, uint64_t *out) {
    uint64_t largest = 0;
    double finest = INFINITY;
    FOR_EACH(i, m.n, TEAM) {
        row x = row_of(m, i);
        FOR_COLUMNS(j, m.d) {
            uint64_t bits = __double_as_longlong(x[j]) & ~0ULL >> 1;
            double lowest = __longlong_as_double(bits) - __longlong_as_double(bits & (bits - 1));
            largest = greater(largest, bits);
            finest = bits && lowest < finest ? lowest : finest;
        }
    }
    uint64_t found[] = {largest, ~(uint64_t)__double_as_longlong(finest)};
    UNROLLED(which, 2) {
        uint64_t most = greatest_over<WARP>(found[which]);
        if (threadIdx.x % WARP == 0 && most > out[which])
            atomicMax(out + which, most);
    }
}

/* In the next two kernels, each of d * shares threads takes one column of every shares-th row.
 * `out` has a line of their results for each figure. */

KERNEL find_extents(matrix m, int64_t shares, double *out) {
    FOR_EACH(at, shares * m.d, 1) {
        double low = INFINITY, high = -INFINITY;
#pragma unroll 4
        for (int64_t i = at / m.d, j = at % m.d; i < m.n; i += shares) {
            double value = row_of(m, i)[j];
            if (!(fabs(value) < INFINITY))
                *m.not_finite = 1;
            if (weight_of(m, i) > 0) {
                low = lesser(low, value);
                high = greater(high, value);
            }
        }
        out[at] = low;
        out[shares * m.d + at] = high;
    }
}

enum { MOMENTS = 3, MOMENT_BINS = 3 };

/* `frame` holds d origins, d stretches and the splitters. */
KERNEL find_moments(matrix m, int64_t shares, const double *frame, double weight_scale,
                    double *out) {
    FOR_EACH(at, shares * m.d, 1) {
        double sums[MOMENTS][MOMENT_BINS] = {};
#pragma unroll 4
        for (int64_t i = at / m.d, j = at % m.d; i < m.n; i += shares) {
            double difference = (row_of(m, i)[j] / 2 - frame[j] / 2) * frame[m.d + j];
            double term = weight_of(m, i) * weight_scale;
            difference = term > 0 ? difference : 0;
            UNROLLED(power, MOMENTS) {
                double rest = term;
                term *= difference;
                UNROLLED(bin, MOMENT_BINS)
                    sums[power][bin] += split_off(&rest, frame[2 * m.d + bin]);
            }
        }
        UNROLLED(line, MOMENTS * MOMENT_BINS)
            out[line * shares * m.d + at] = sums[line / MOMENT_BINS][line % MOMENT_BINS];
    }
}
