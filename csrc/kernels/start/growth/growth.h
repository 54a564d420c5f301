/* This is the start for many centres in many columns. Its time grows slowly with k.
 *
 * It begins with one cluster of a few rows. Each level has several times the clusters and the rows
 * of the last: it splits clusters, gives each row a short list of near centres, and sweeps the rows
 * over those lists. At the full k, further rounds also swap clusters and anneal. */
#pragma once

#include "../search/points.h"
#include "batches.h"
#include "coding.h"
#include "halves.h"
#include "short_lists.h"

static bool grow_clusters(grower *g, int64_t k, int rounds);

/* Returns the centres as rows of length 1, where centre j is the row places[j]. Grouping them by
 * angle gives groups of more even sizes than grouping by distance, and as good lists. */
static codes directions_of_centres(const grower *g, const int32_t *places) {
    codes x = new_codes(g->job, g->k, g->x.used_words);
    for (int64_t j = 0; j < g->k && !failed(g->job); j++) {
        int32_t i = places[j];
        for (int64_t w = 0; w < x.words; w += LANES)
            istore(x.rows.words + i * x.words + w,
                   iload(line_of(g, j) + w) ^ (BYTE_BIAS != 0 ? (int32_t)0x80808080 : 0));
        line_scale line = g->scales[j].line;
        float stretch = 1 / sqrtf(line.norm + 0x1p-100f);
        x.rows.step[i] = line.step * stretch;
        x.rows.norm[i] = line.norm * stretch * stretch;
        x.rows.error[i] = 0;
        x.weights[i] = 1;
    }
    x.pole = TAKE_ZEROED(g->job, &g->job->scratch, float, 4 * x.words);
    x.radius = 1;
    return x;
}

/* Many centres are grouped by this same search, with the centres as its rows. */
static void refresh_lists(grower *g) {
    kf_job *job = g->job;
    kf_arena outer = open_scope(job);
    if (g->k <= UNGROUPED_CENTRES)
        list_nearest(g, NULL, NULL);
    else {
        int64_t count = lesser(g->k / LEAST_GROUP, (int64_t)(GROUPS_A_ROOT * sqrt((double)g->k)));
        int32_t *places = shuffled(job, g->k, next_seed(g));
        grower groups = new_grower(job, directions_of_centres(g, places), count, next_seed(g));
        grow_clusters(&groups, count, 1);
        for (int64_t j = 0; j < g->k && !failed(job); j++)
            places[j] = groups.choices[0][places[j]];
        if (!failed(job))
            list_nearest(g, groups.k > 1 ? &groups : NULL, groups.k > 1 ? places : NULL);
    }
    close_scope(job, outer);
}

/* Returns the objective, and the share of it that the rows' rounding to bytes could account for. */
static double coded_objective(const grower *g, double *rounding_share) {
    double total = 0, rounding = 0;
    for (int64_t i = 0; i < g->active; i++) {
        double weight = g->sizes[g->choices[0][i]] > 1 ? g->x.weights[i] : 0;
        total += weight * g->gaps[i];
        rounding += weight * g->x.rows.error[i] * g->x.rows.error[i];
    }
    *rounding_share = rounding / total;
    return total;
}

INLINE int64_t rows_for(const grower *g, int64_t clusters) {
    return lesser(g->x.n, greater(ROWS_A_CLUSTER * clusters, LEAST_ROWS));
}

/* Grows from one cluster to k. The last level is split, but not yet swept. */
static void grow_levels(grower *g, int64_t k) {
    int64_t ratio = 1;
    while (k / (ratio * BRANCHES) >= FIRST_CLUSTERS)
        ratio *= BRANCHES;
    g->k = 1;
    g->active = rows_for(g, k / ratio);
    g->sizes[0] = (int32_t)g->active;
    memset(g->choices[0], 0, (size_t)g->active * sizeof(int32_t));
    for (; ratio >= 1 && !failed(g->job); ratio /= BRANCHES) {
        multiply_clusters(g, k / ratio);
        g->active = rows_for(g, k / ratio);
        if (ratio > 1) {
            refresh_lists(g);
            sweep_batches(g, LEVEL_SWEEPS, 0, 0);
        }
        kf_release(&g->job->scratch);
    }
}

/* Takes in the rest of the rows over some rounds. More rounds follow while swaps gain much. Returns
 * false if bytes are too coarse for the clusters. */
static bool refine(grower *g, int64_t k, int rounds) {
    double first = (double)g->active;
    float hottest =
        rounds > 1 ? GROWTH_TEMPERATURE / sqrtf(4 * (float)greater(g->x.used_words, 16)) : 0;
    float cooling = hottest / (float)(greater(rounds - 1, 1) * ROUND_SWEEPS);
    for (int round = 0; round < rounds + MOST_EXTRA_ROUNDS; round++) {
        double done = rounds > 1 ? fmin(round / (rounds - 1.0), 1) : 1, gain = INFINITY;
        if (g->k < k)
            multiply_clusters(g, k);
        else if (round > 0)
            gain = swap_clusters(g, 1 + (FIRST_BOLDNESS - 1) * (1 - done));
        double growth = pow((double)g->x.n / first, fmin(1, done / ALL_ROWS_FROM));
        g->active = lesser(g->x.n, (int64_t)(growth * first) + 1);
        refresh_lists(g);
        sweep_batches(g, ROUND_SWEEPS, hottest * (float)(1 - done), cooling);
        kf_release(&g->job->scratch);
        if (failed(g->job))
            return false;
        double rounding_share, objective = coded_objective(g, &rounding_share);
        if (rounding_share > MOST_ROUNDING_SHARE)
            return false;
        if (done == 1 && (rounds == 1 || gain < WORTHWHILE_GAIN / (rounds * rounds) * objective))
            break;
    }
    return g->k == k;
}

static bool grow_clusters(grower *g, int64_t k, int rounds) {
    if (failed(g->job))
        return false;
    kf_arena outer = open_scope(g->job);
    grow_levels(g, k);
    bool grown = refine(g, k, rounds);
    close_scope(g->job, outer);
    return grown;
}

static bool grow(kf_job *job, const kf_rows *rows, const kf_growth *plan, double *centres) {
    if (plan->count < plan->k)
        return false;
    frame view = frame_of_list(job, &job->scratch, rows, plan->sample, plan->count);
    if (failed(job))
        return false;
    grower g = new_grower(job, code_rows(job, rows, plan, view), plan->k, plan->seed);
    /* There is at least a round for each doubling of the rows that join in at the full k. */
    int64_t doublings = llrint(log2((double)plan->count / (double)(ROWS_A_CLUSTER * plan->k)));
    if (!grow_clusters(&g, plan->k, (int)greater(plan->rounds, doublings)) || failed(job))
        return false;
    float *centre = own(g.points, 0);
    for (int64_t j = 0; j < plan->k; j++) {
        centre_of(&g, j, centre);
        for (int64_t column = 0; column < rows->d; column++)
            centres[j * rows->d + column] =
                view.origin[column] + centre[place_of_column(column)] / view.scale;
    }
    return true;
}
