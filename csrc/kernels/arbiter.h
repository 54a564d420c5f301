/* Decides a row's label. Every fast path only narrows the candidates that come here. */
#pragma once

#include "exact.h"

/* One thread's arbiter. The caller lists candidates in any order, and they must include every
 * centre within rounding of the nearest. */
typedef struct {
    kf_job *job;
    const kf_rows *rows;
    const kf_centres *centres;
    bool random_ties;
    int32_t *candidates; /* room for k + LANES */
    double *costs;
    int64_t wasted; /* candidates that turned out strictly farther */
} arbiter;

static arbiter new_arbiter(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                           bool random_ties) {
    return (arbiter){job,
                     rows,
                     centres,
                     random_ties,
                     SCRATCH(job, int32_t, centres->k + LANES),
                     SCRATCH(job, double, centres->k),
                     0};
}

/* The finaliser of SplitMix64. Saved models rely on ties falling the same way in every release. */
INLINE uint64_t scramble(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

INLINE uint64_t hash_with(uint64_t bits, int64_t index) {
    return scramble(bits + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15);
}

static uint64_t hash_row(row x) {
    uint64_t hash = 0;
    for (int64_t j = 0; j < x.length; j++) {
        uint64_t bits;
        memcpy(&bits, x.values + j, sizeof bits);
        hash += x.values[j] != 0 ? hash_with(bits, j) : 0;
    }
    return hash;
}

static int32_t break_tie(const arbiter *a, row x, int64_t tied) {
    int32_t *distinct = a->candidates;
    int64_t count = 1;
    for (int64_t i = 1; i < tied; i++) {
        int32_t centre = a->candidates[i];
        int64_t twin = 0;
        while (a->random_ties && twin < count &&
               !same_values(centre_values(a->centres, centre),
                            centre_values(a->centres, distinct[twin]), a->centres->width))
            twin++;
        if (twin == count || centre < distinct[twin])
            distinct[twin] = centre;
        count += twin == count;
    }
    uint64_t hash = count > 1 ? hash_row(x) : 0;
    int32_t winner = distinct[0];
    for (int64_t i = 1; i < count; i++)
        if (hash_with(hash, distinct[i]) > hash_with(hash, winner))
            winner = distinct[i];
    return winner;
}

static int32_t judge(arbiter *a, row x, int64_t count) {
    double least = INFINITY, *costs = a->costs;
    for (int64_t i = 0; i < count; i++) {
        costs[i] = exact_cost(a->rows, x, a->centres, a->candidates[i]);
        least = costs[i] < least ? costs[i] : least;
    }
    if (!well_scaled(least)) {
        if (!is_finite(x)) {
            kf_fail(a->job, KF_NOT_FINITE);
            return 0;
        }
        double zoom = least < 1 ? 0x1p64 : 0x1p-64;
        least = INFINITY;
        for (int64_t i = 0; i < count; i++) {
            const double *c = centre_values(a->centres, a->candidates[i]);
            costs[i] = rescaled_distance(x, c, a->rows->p, zoom);
            least = costs[i] < least ? costs[i] : least;
        }
    }
    int64_t tied = 0;
    for (int64_t i = 0; i < count; i++) {
        a->candidates[tied] = a->candidates[i];
        tied += costs[i] == least;
    }
    a->wasted += count - tied;
    return tied == 1 ? a->candidates[0] : break_tie(a, x, tied);
}
