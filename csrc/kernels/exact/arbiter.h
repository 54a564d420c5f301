/* The arbiter decides a row's label. Every fast path only narrows the candidates that come here. */
#pragma once

#include "exact.h"

/* Each thread has its own arbiter. The caller lists candidates in any order, and they must include
 * every centre within rounding of the nearest. */
typedef struct {
    kf_job *job;
    const kf_rows *rows;
    const kf_centres *centres;
    bool random_ties;
    int32_t *candidates; /* room for k + LANES */
    double *costs;
    int64_t wasted;     /* candidates that turned out strictly farther */
    int32_t zero_label; /* the label of zero rows under the cosine, once known */
} arbiter;

static arbiter new_arbiter(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                           bool random_ties) {
    return (arbiter){job,
                     rows,
                     centres,
                     random_ties,
                     SCRATCH(job, int32_t, centres->k + LANES),
                     SCRATCH(job, double, centres->k),
                     0,
                     -1};
}

static uint64_t hash_row(row x) {
    uint64_t hash = 0;
    for (int64_t j = 0; j < x.length; j++)
        hash += x.values[j] != 0 ? hash_value(x.values[j], x.columns ? x.columns[j] : j) : 0;
    return hash;
}

/* Centres for sparse rows can agree in very many zeros, so their hashes are compared first. */
static bool same_centres(const kf_centres *centres, int32_t first, int32_t second) {
    if (centres->norms && centres->norms[first].hash != centres->norms[second].hash)
        return false;
    return same_values(centre_values(centres, first), centre_values(centres, second),
                       centres->width);
}

/* With random ties, the centre with the highest hash wins, unless it has a duplicate of lower
 * index. Then only the lowest of its duplicates stays a candidate. */
static int32_t break_tie(const arbiter *a, row x, int64_t tied) {
    int32_t *candidates = a->candidates, winner = candidates[0];
    if (!a->random_ties) {
        for (int64_t i = 1; i < tied; i++)
            winner = (int32_t)lesser(winner, candidates[i]);
        return winner;
    }
    for (uint64_t hash = hash_row(x); tied > 1; winner = candidates[0]) {
        for (int64_t i = 1; i < tied; i++)
            if (hash_with(hash, candidates[i]) > hash_with(hash, winner))
                winner = candidates[i];
        int32_t lowest = winner;
        int64_t others = 0;
        for (int64_t i = 0; i < tied; i++)
            if (candidates[i] == winner || same_centres(a->centres, candidates[i], winner))
                lowest = (int32_t)lesser(lowest, candidates[i]);
            else
                candidates[others++] = candidates[i];
        if (lowest == winner)
            break;
        candidates[others] = lowest;
        tied = others + 1;
    }
    return winner;
}

/* A zero row has no direction, so all the centres tie. */
static int32_t judge_zero_row(arbiter *a, row x) {
    if (a->zero_label < 0) {
        for (int32_t j = 0; j < a->centres->k; j++)
            a->candidates[j] = j;
        a->zero_label = break_tie(a, x, a->centres->k);
    }
    return a->zero_label;
}

static int32_t judge(arbiter *a, row x, int64_t count) {
    if (a->rows->unit && largest_magnitude(x.values, x.length) == 0 && is_finite(x))
        return judge_zero_row(a, x);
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
        double zoom = zoom_for(least);
        least = INFINITY;
        for (int64_t i = 0; i < count; i++) {
            /* A cost that did not come near to underflow cannot beat one that did. */
            bool beaten = zoom > 1 && costs[i] > 0x1p100 * LEAST_COST;
            costs[i] = beaten
                           ? INFINITY
                           : rescaled_distance(x, a->centres, a->candidates[i], a->rows->p, zoom);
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
