/* This is the search behind the default start. It divides the points into k clusters, moves single
 * points by Hartigan's rule, swaps clusters, and anneals.
 *
 * Many points are first gathered into cells, and the cells' means are searched in their place. That
 * is repeated over a few levels. The coarse levels move many points at once and cheaply, and a
 * cell's mean stands for its points much better than a sample does. */
#pragma once

#include "anneal.h"
#include "divide.h"
#include "swaps.h"

/* Returns the means of the cells that `labels` gives, with the cells' masses as their weights. */
static points cells_of(kf_job *job, const points *p, int64_t count, int32_t *labels) {
    clustering c = new_clustering(job, p, count, labels);
    points cells = {count,
                    p->d,
                    p->width,
                    round_up(p->d, 8),
                    p->unit,
                    SCRATCH(job, double, count),
                    .values = p->columns ? SCRATCH(job, double, count * p->width) : c.sums};
    for (int64_t j = 0; j < count && !failed(job); j++) {
        cells.weights[j] = c.clusters[j].mass;
        for (int64_t at = 0; at < p->width; at++) {
            double sum =
                at >= p->d ? 0 : c.sums[p->columns ? at * c.stride + j : j * c.stride + at];
            cells.values[j * p->width + at] = sum * c.clusters[j].inverse;
        }
    }
    return cells;
}

INLINE bool is_tiny(const points *p, kf_search plan) {
    return plan.final && p->n <= TINY_POINTS && fits_sheet(p, plan.k);
}

static bool search_points(kf_job *job, const points *p, kf_search plan, int32_t *labels);

/* Labels the points by a search of `wanted` cells of them. */
static bool search_cells(kf_job *job, const points *p, int64_t wanted, kf_search plan,
                         int32_t *labels) {
    kf_arena outer = open_scope(job);
    int64_t count = divide(job, p, wanted, plan.seed, labels);
    close_scope(job, outer);
    outer = open_scope(job);
    points cells = cells_of(job, p, count, labels);
    int32_t *cell_labels = SCRATCH(job, int32_t, count);
    plan.final = false;
    bool apart = !failed(job) && search_points(job, &cells, plan, cell_labels);
    for (int64_t i = 0; i < p->n && !failed(job); i++)
        labels[i] = labels[i] < 0 ? -1 : cell_labels[labels[i]];
    close_scope(job, outer);
    return apart;
}

/* Improves the labels of k clusters. `least_work` is what annealing gets in any case. */
static bool improve(kf_job *job, const points *p, kf_search plan, int64_t least_work,
                    int32_t *labels) {
    bool tiny = is_tiny(p, plan);
    double terms = (double)p->n * (double)(plan.k * plan.k) * (double)(p->d + 16);
    double work = (double)plan.work * (tiny ? fmin(TINY_SHARE + terms / TERMS_FOR_ALL_WORK, 1) : 1);
    sweeper s = new_sweeper(job, p, plan.k, labels, hash_with(plan.seed, -p->n));
    sweep_all(&s, false, SETTLED_SHARE, greater((int64_t)(SETTLING_WORK * work), least_work / 2));
    bool apart = make_swaps(&s, tiny ? TINY_SWAP_LIMITS : SWAP_LIMITS, (int64_t)(SWAP_WORK * work));
    sweep_all(&s, !apart, CONVERGED_SHARE, greater((int64_t)(ANNEALING_WORK * work), least_work));
    return apart;
}

static bool search_points(kf_job *job, const points *p, kf_search plan, int32_t *labels) {
    int64_t k = plan.k, cells = lesser(p->n / CELL_RATIO, greater(MOST_CELLS * k, FEW_CELLS));
    bool few = p->n <= FEW_POINTS * k;
    /* The means of cells are dense, so they do not always take less reading than sparse points. */
    if (!is_tiny(p, plan) && cells >= LEAST_CELLS * k && 2 * cells * p->d <= p->n * p->work) {
        /* If this level has too many points to sweep, Lloyd will refine the cells' result. */
        bool skipped = !few && AFFORDABLE_SWEEPS * scan_work(p, k, p->n, k, p->columns) > plan.work;
        kf_search coarse = plan;
        coarse.work = skipped ? plan.work : (int64_t)(CELLS_SHARE * (double)plan.work);
        plan.work -= coarse.work;
        bool apart = search_cells(job, p, cells, coarse, labels);
        if (skipped || (apart && !few))
            return apart;
    } else {
        kf_arena outer = open_scope(job);
        divide(job, p, k, plan.seed, labels);
        close_scope(job, outer);
    }
    int32_t highest = -1;
    for (int64_t i = 0; i < p->n && !failed(job); i++)
        highest = labels[i] > highest ? labels[i] : highest;
    bool insist = plan.final && few && p->d > NARROW_COLUMNS;
    /* With fewer than k clusters, each distinct point has one of its own. */
    return highest < k - 1 ||
           improve(job, p, plan, insist ? LEAST_SWEEPS * scan_work(p, k, p->n, k, true) : 0,
                   labels);
}

static bool search(kf_job *job, const kf_rows *rows, const kf_search *plan, int32_t *labels) {
    points p = points_of(job, rows, plan->scale);
    return !failed(job) && search_points(job, &p, *plan, labels);
}
