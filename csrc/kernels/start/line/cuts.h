/* Cuts a line into the best k clusters, by finding the penalty under which k is the best number.
 *
 * The least cost is convex in k, so there is such a penalty (Grønlund et al., arXiv 1701.07204).
 * Each try takes one pass, whatever k is. */
#pragma once

#include "penalty.h"

/* Costs are blurred by the rounding of a penalty that is this many times their sum. */
static const double BLURRING_PENALTY = 1024;

/* Cluster j holds the values from borders[j] up to borders[j + 1]. */
typedef struct {
    int64_t count;
    double cost, penalty;
    int32_t *borders;
} cutting;

static cutting cut_with_penalty(programme *g, double penalty, int32_t *borders) {
    cutting c = {0, 0, penalty, borders};
    solve_with_penalty(g, penalty);
    if (failed(g->job))
        return c;
    for (int64_t end = g->line.n; end > 0; end = g->starts[end])
        c.count++;
    borders[c.count] = (int32_t)g->line.n;
    for (int64_t j = c.count; j > 0; j--) {
        borders[j - 1] = g->starts[borders[j]];
        c.cost += run_cost(g, borders[j - 1], borders[j]);
    }
    return c;
}

/* Solves again under smaller penalties, while the penalty dwarfs the cost. The cost bounds what one
 * more cluster could gain, so the number of clusters stays. */
static cutting sharpened(programme *g, cutting c, int32_t *spare) {
    while (c.penalty > BLURRING_PENALTY * c.cost && c.cost > 0) {
        cutting sharper = cut_with_penalty(g, 2 * c.cost, spare);
        if (sharper.count != c.count)
            break;
        spare = c.borders;
        c = sharper;
    }
    return c;
}

/* Two cuttings that are both best under one penalty give the best of any size between theirs. It
 * follows `more` up to a cluster that lies within one of `fewer`, and `fewer` from there. */
static cutting spliced(cutting fewer, cutting more, int64_t k, double penalty) {
    int64_t extra = k - fewer.count, j = 1;
    while (more.borders[j + extra] > fewer.borders[j])
        j++;
    for (; j <= fewer.count; j++)
        more.borders[j + extra] = fewer.borders[j];
    return (cutting){k, fewer.cost - penalty * (double)extra, penalty, more.borders};
}

/* The line must have more than k values, and k must be at least 2. `penalty` is a first guess. */
static cutting best_cutting(kf_job *job, const kf_line *line, bool squares, int64_t k,
                            double penalty) {
    int64_t n = line->n;
    programme g = new_programme(job, line, squares);
    int32_t *spare = SCRATCH(job, int32_t, n + 1);
    /* The two trivial cuttings are filled in only if they are needed. */
    cutting fewer = {1, INFINITY, INFINITY, SCRATCH(job, int32_t, n + 1)};
    cutting more = {n, 0, 0, SCRATCH(job, int32_t, n + 1)};
    bool chord = false;
    double factor = 1;
    for (int tries = 1; !failed(job); tries++) {
        cutting found = cut_with_penalty(&g, penalty, spare);
        if (failed(job))
            break;
        if (found.count == k)
            return sharpened(&g, found, fewer.borders);
        cutting *end = found.count < k ? &fewer : &more;
        bool nearer = fewer.count < found.count && found.count < more.count;
        bool cheaper = found.count == end->count && found.cost < end->cost * (1 - 0x1p-40);
        if (nearer || cheaper) {
            spare = end->borders;
            *end = found;
        } else if (chord) {
            for (int32_t j = 0; j <= n && more.count == n; j++)
                more.borders[j] = j;
            fewer.borders[fewer.count] = (int32_t)n;
            return spliced(fewer, more, k, penalty);
        }
        end->penalty = penalty;
        /* On smooth data the penalty falls as k to the power p + 1. If that guess brings the count
         * no nearer, the next is bolder. The slope of the chord between the ends always does. */
        double ratio = (double)found.count / (double)k;
        factor = nearer || tries == 1 ? ratio * ratio * (squares ? ratio : 1) : factor * factor;
        penalty *= factor;
        bool bracketed = fewer.penalty < INFINITY && more.penalty > 0;
        chord = !(more.penalty < penalty && penalty < fewer.penalty) ||
                (bracketed && (!nearer || tries % 3 == 0 || more.count - fewer.count <= 4));
        if (chord && fewer.cost == INFINITY)
            fewer.cost = run_cost(&g, 0, n);
        if (chord)
            penalty = fmax(fewer.cost - more.cost, 0) / (double)(more.count - fewer.count);
    }
    return more;
}
