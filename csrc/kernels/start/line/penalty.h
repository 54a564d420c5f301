/* Finds the best clusters of a line when their number is free, but each one adds a penalty.
 *
 * The best total for the first j values is the least, over i, of that for the first i, plus the
 * cost of the run from i to j and the penalty. The costs obey the quadrangle inequality, so the
 * best i never falls as j grows. After Wilber (1988), a block of ends is solved at once, as if
 * every last cluster began before the block, and that is checked afterwards. */
#pragma once

#include "runs.h"

/* A block has at most one part in this many of the values, which bounds its memory. It ends early
 * once it costs this many penalties, so that a far value cannot blur the totals of near ones. */
enum { BLOCK_PARTS = 8, BLOCK_PENALTIES = 4 };

typedef struct {
    kf_job *job;
    kf_line line;
    bool squares;
    double penalty;
    int64_t at; /* This many values lie before the pivot. */
    /* The left side's costs include the best total of all the values before the run. */
    pivot pivot;
    double *weight, *reach, *cost; /* the left side's arrays, by the index at which a run begins */
    double *totals;                /* by the length of the block: the best total up to there */
    int32_t *starts;               /* by the index at which it ends: where a last cluster begins */
} programme;

INLINE int64_t longest_block(const kf_line *line) { return line->n / BLOCK_PARTS + 16; }

static programme new_programme(kf_job *job, const kf_line *line, bool squares) {
    int64_t n = line->n + 1, block = longest_block(line) + 1;
    programme g = {job, *line, squares, .pivot = {.left.direction = -1, .right.direction = 1}};
    g.weight = SCRATCH(job, double, n);
    g.reach = SCRATCH(job, double, n);
    g.cost = SCRATCH(job, double, n);
    g.starts = SCRATCH(job, int32_t, n);
    g.totals = SCRATCH(job, double, block);
    g.pivot.right.weight = TAKE_ZEROED(job, &job->scratch, double, block);
    g.pivot.right.reach = TAKE_ZEROED(job, &job->scratch, double, block);
    g.pivot.right.cost = TAKE_ZEROED(job, &job->scratch, double, block);
    return g;
}

/* Returns a pivot after `end` values, with `length` runs measured on its left. */
static pivot pivot_after(const programme *g, int64_t end, int64_t length) {
    pivot p = {{g->line.values + end - 1, -1, g->weight + end, g->reach + end, g->cost + end, 0},
               g->pivot.right,
               0};
    measure_side(&p.left, g->line.weights + end - 1, g->squares, length, INFINITY);
    return p;
}

static double run_cost(const programme *g, int64_t start, int64_t end) {
    pivot p = pivot_after(g, end, end - start);
    return joined_cost(&p, g->squares, end - start, 0);
}

INLINE void set_total(programme *g, int64_t length, joining best) {
    g->totals[length] = best.cost + g->penalty;
    g->starts[g->at + length] = (int32_t)(g->at - best.before);
}

/* Solves the block's lengths from `first` up to `end`, whose last clusters are known to have from
 * `fewest` to `most` values before the pivot. */
static void solve_lengths(programme *g, int64_t first, int64_t end, int64_t fewest, int64_t most) {
    while (first < end && fewest < most) {
        if (end - first > TASK_WORK / 16 && kf_stopped(g->job, 0))
            return;
        int64_t middle = (first + end) / 2;
        joining best = g->squares ? best_joining(&g->pivot, true, fewest, most, middle)
                                  : best_joining(&g->pivot, false, fewest, most, middle);
        set_total(g, middle, best);
        solve_lengths(g, first, middle, best.before, most);
        first = middle + 1;
        most = best.before;
    }
    for (; first < end; first++)
        set_total(g, first, (joining){joined_cost(&g->pivot, g->squares, most, first), most});
}

/* Makes `next` the pivot after `length` values of the block, and returns the best last cluster
 * that ends there and begins inside the block. */
static joining best_inside(const programme *g, int64_t length, pivot *next) {
    *next = pivot_after(g, g->at + length, length - 1);
    for (int64_t before = 1; before < length; before++)
        next->left.cost[-before] += g->totals[length - before];
    joining best = best_joining(next, g->squares, 1, length - 1, 0);
    best.cost += g->penalty;
    return best;
}

/* Returns how much of a solved block is right, and makes `next` the pivot there. A cluster that
 * begins inside the block and wins at some length also wins at every greater one. */
static int64_t check_block(programme *g, int64_t length, pivot *next) {
    if (!(best_inside(g, length, next).cost < g->totals[length]))
        return length;
    for (int64_t right = 1; length - right > 1 && !kf_stopped(g->job, 0);) {
        int64_t middle = (right + length) / 2;
        *(best_inside(g, middle, next).cost < g->totals[middle] ? &length : &right) = middle;
    }
    joining best = best_inside(g, length, next);
    g->totals[length] = best.cost;
    g->starts[g->at + length] = (int32_t)(g->at + length - best.before);
    return length;
}

/* Adds the block's `length` values to the runs that begin from `first` up to the pivot. */
static void extend_runs(programme *g, int64_t first, int64_t length) {
    const double *x = g->line.values + g->at;
    const side *right = &g->pivot.right;
    double b = right->weight[length], beyond = g->pivot.step + right->reach[length];
    double advance = g->pivot.step + (x[length - 1] - x[0]), cost = right->cost[length];
    double moment = g->line.weights[g->at] * (x[length - 1] - x[0]);
    moment += g->weight[g->at + 1] * g->reach[g->at + 1];
    for (int64_t i = first; i <= g->at; i++) {
        double a = g->weight[i];
        g->cost[i] +=
            g->squares ? MERGING_COST(a, b, g->reach[i] + beyond) + cost : a * advance + moment;
        g->reach[i] = (a * (g->reach[i] + advance) + moment) / (a + b);
        g->weight[i] = a + b;
    }
}

/* Fills in the programme's `starts`. */
static void solve_with_penalty(programme *g, double penalty) {
    const kf_line *line = &g->line;
    g->penalty = penalty;
    g->pivot.left = (side){line->values, -1, g->weight, g->reach, g->cost, 0};
    g->weight[0] = g->reach[0] = g->cost[0] = 0;
    g->starts[0] = 0;
    g->at = 0;
    for (int64_t polled = 0; g->at < line->n && !failed(g->job);) {
        int64_t at = g->at, last = at - g->starts[at];
        int64_t length = lesser(lesser(last / 2 + 2, longest_block(line)), line->n - at);
        g->pivot.step = at ? line->values[at] - line->values[at - 1] : 0;
        g->pivot.right.values = line->values + at;
        length = measure_side(&g->pivot.right, line->weights + at, g->squares, length,
                              BLOCK_PENALTIES * penalty);
        solve_lengths(g, length, length + 1, 0, last);
        solve_lengths(g, 1, length, at - g->starts[at + length], last);
        if (failed(g->job))
            return;
        pivot next;
        length = check_block(g, length, &next);
        extend_runs(g, g->starts[at + length], length);
        g->at += length;
        g->cost[g->at] = g->totals[length];
        g->pivot = next;
        if (g->at - polled > TASK_WORK && !kf_stopped(g->job, 0))
            polled = g->at;
    }
}
