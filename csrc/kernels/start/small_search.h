/* Searches for the best clusters of few rows, on one thread. Rows move singly by Hartigan's rule,
 * and between its minima one cluster is dissolved and begun again elsewhere. */
#pragma once

#include "offers.h"

typedef struct {
    clustering trial, best;
    offers offers;
    bool *touched; /* by cluster, since the trial left the best */
    /* At the best. By row: its best other cluster, and the savings of the rows up to it. By
     * cluster: those savings, and the cost of all its rows leaving. */
    int32_t *others;
    double *passed, *costs, *removal;
    uint64_t seed;
    int64_t draws;
} swap_search;

static double uniform(swap_search *s) {
    return (double)(hash_with(s->seed, s->draws++) >> 11) * 0x1p-53;
}

/* Moves a row if that costs under `most`, and returns what it added to the objective. */
INLINE double try_move(swap_search *s, int64_t i, int32_t to, double most) {
    int32_t home = s->trial.labels[i];
    double price = price_of_move(&s->trial, i, to);
    if (to == home || !(price < most))
        return 0;
    s->offers.changed[home] = s->offers.changed[to] = s->touched[home] = s->touched[to] = true;
    move_to(&s->trial, i, to);
    return price;
}

/* Sweeps until no row moves, or until the trial's `excess` over the best is falling too slowly to
 * end. Returns what is left of that. */
static double settle_singly(swap_search *s, double excess) {
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        double gain = 0;
        for (int t = 0, count = find_tempted(&s->offers, &s->trial); t < count; t++) {
            int32_t i = s->offers.tempted[t];
            gain -= try_move(s, i, best_offer(&s->offers, i), 0);
        }
        excess -= gain;
        if (!(gain > 0) || excess > HOPEFUL_SWEEPS * gain)
            break;
    }
    return excess;
}

/* Makes the trial the best, and notes what swaps from it need. */
static void keep_trial(swap_search *s) {
    const offers *o = &s->offers;
    copy_clustering(&s->best, &s->trial);
    find_tempted(o, &s->trial);
    memset(s->removal, 0, (size_t)s->best.k * sizeof *s->removal);
    memset(s->costs, 0, (size_t)s->best.k * sizeof *s->costs);
    memset(s->touched, 0, (size_t)s->best.k * sizeof *s->touched);
    double passed = 0;
    for (int64_t i = 0; i < s->best.rows->n; i++) {
        double weight = weight_of(s->best.rows, i);
        int32_t home = s->best.labels[i];
        double saved = weight > 0 && s->best.clusters[home].size > 1 ? o->savings[i] : 0;
        s->others[i] = best_offer(o, i), s->passed[i] = passed += weight * saved;
        s->costs[home] += weight * saved, s->removal[home] += weight * (o->least[i] - saved);
    }
}

static void return_to_best(swap_search *s) {
    copy_clustering(&s->trial, &s->best);
    for (int64_t j = 0; j < s->best.k; j++)
        s->offers.changed[j] |= s->touched[j], s->touched[j] = false;
}

static int64_t draw_by_cost(swap_search *s) {
    int64_t n = s->best.rows->n, drawn = 0;
    double target = uniform(s) * s->passed[n - 1];
    for (int64_t step = (int64_t)1 << (63 - __builtin_clzll((uint64_t)n)); step; step /= 2)
        drawn += drawn + step < n && s->passed[drawn + step - 1] <= target ? step : 0;
    return drawn;
}

/* Dissolves a cluster that is cheap to lose, and begins it again at a row drawn by its cost. A
 * `careful` swap leaves less to chance, and so soon mends a pair of clusters that share one.
 * Returns what the swap adds to the objective. */
static double swap_cluster(swap_search *s, bool careful) {
    const int32_t *labels = s->best.labels;
    int32_t gone = 0, *members = s->offers.tempted, count = 0;
    double least = INFINITY, excess = 0;
    for (int32_t j = 0; j < s->best.k; j++) {
        double luck = careful + uniform(s), cost = s->removal[j] * luck * luck;
        if (cost < least)
            gone = j, least = cost;
    }
    for (int32_t i = 0; i < s->best.rows->n; i += LANES)
        count = append(members, count, lane_numbers() + i, iload(s->trial.labels + i) == gone);
    for (int32_t m = 0; m < count; m++)
        excess += try_move(s, members[m], s->others[members[m]], INFINITY);
    int64_t seed = draw_by_cost(s);
    for (int more = careful ? CAREFUL_DRAWS - 1 : 0; more > 0; more--) {
        int64_t other = draw_by_cost(s);
        seed = s->costs[labels[other]] > s->costs[labels[seed]] ? other : seed;
    }
    return excess + try_move(s, seed, gone, INFINITY);
}

static bool weights_fit_floats(const kf_rows *rows) {
    double lightest = INFINITY, heaviest = 0;
    for (int64_t i = 0; i < (rows->weights ? rows->n : 1); i++) {
        double weight = weight_of(rows, i);
        lightest = weight > 0 ? fmin(weight, lightest) : lightest;
        heaviest = fmax(weight, heaviest);
    }
    return lightest > 0x1p-100 && heaviest < fmin(0x1p30 * lightest, 0x1p100);
}

/* Whether the objective stands clear of overflow and underflow, of cancellation against norms, and
 * of the rounding of dense rows to floats. A row alone in its cluster suffers from neither. */
static bool trustworthy(const swap_search *s, double objective) {
    const clustering *c = &s->trial;
    double norms = 0, lengths = 0, scale = s->offers.frame.scale;
    for (const cluster *j = c->clusters; j < c->clusters + c->k; j++)
        norms += j->norm * j->inverse;
    for (int64_t i = 0; i < c->rows->n && s->offers.bundles; i++)
        if (c->clusters[c->labels[i]].size > 1)
            lengths +=
                weight_of(c->rows, i) *
                s->offers.bundles[i / BUNDLE_ROWS * bundle_length(c->rows) + i % BUNDLE_ROWS];
    return well_scaled(objective) && objective > 0x1p-26 * norms &&
           objective * scale * scale > 0x1p-32 * lengths;
}

static bool search_few_rows(kf_job *job, const kf_rows *rows, int64_t k, int32_t *labels,
                            uint64_t seed, int64_t swaps, int64_t misses_allowed) {
    if (k > PRICE_INDEX + 1 || !weights_fit_floats(rows))
        return false;
    held_rows held = hold_rows(job, rows);
    if (failed(job))
        return false;
    swap_search s = {.offers = new_offers(job, rows, held.x, k), .seed = seed};
    s.trial = new_clustering(job, rows, held, k, s.offers.places);
    s.best = new_clustering(job, rows, held, k, rows->n);
    s.touched = SCRATCH(job, bool, k), s.others = SCRATCH(job, int32_t, rows->n);
    s.passed = SCRATCH(job, double, rows->n), s.removal = SCRATCH(job, double, k);
    s.costs = SCRATCH(job, double, k);
    if (failed(job))
        return false;
    for (int64_t i = 0; i < s.offers.places; i++)
        s.trial.labels[i] = i < rows->n ? labels[i] : -1;
    memset(s.offers.changed, true, (size_t)k);
    sum_afresh(&s.trial);
    settle_singly(&s, 0);
    double best = sum_afresh(&s.trial);
    if (!trustworthy(&s, best))
        return false;
    keep_trial(&s);
    for (int64_t swap = 0, misses = 0;
         swap < swaps && misses++ < misses_allowed && !kf_stopped(job, 0); swap++) {
        /* The running sums drift, most of all when an outlier passes through them. */
        double least_gain = 1e-7 * best, excess = settle_singly(&s, swap_cluster(&s, misses % 2));
        double found = excess < -least_gain ? sum_afresh(&s.trial) : best;
        if (!(found < best - least_gain))
            return_to_best(&s);
        else if (trustworthy(&s, found))
            keep_trial(&s), best = found, misses = 0;
        else
            return false;
    }
    memcpy(labels, s.best.labels, (size_t)rows->n * sizeof *labels);
    return true;
}
