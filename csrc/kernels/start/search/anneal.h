/* Sweeps over all the clusters. In annealing, points at first also make moves that lose a little.
 * That shakes the centres out of the many shallow minima of data without clear clusters. */
#pragma once

#include "sweep.h"

/* This is the objective as the last sweep over all the clusters found it. */
static double objective_of(const sweeper *s) {
    double objective = 0;
    for (int64_t j = 0; j < s->c.k; j++)
        objective += s->results[j].cost;
    return objective;
}

/* Sweeps until a sweep gains under a `share` of the objective, or the `work` is spent. If it is to
 * `anneal`, the temperature falls to 0 over two thirds of the sweeps that it can afford. A result
 * that is worse than the start is undone. */
static void sweep_all(sweeper *s, bool anneal, double share, int64_t work) {
    const clustering *c = &s->c;
    const points *p = &c->points;
    bool wide = p->d > NARROW_COLUMNS && c->k <= THOROUGH_CLUSTERS * p->d;
    bool affordable = THOROUGH_SWEEPS * scan_work(p, c->k, p->n, c->k, true) <= work;
    s->thorough = always_thorough(c) || (wide && affordable);
    int64_t limit = s->work + work, each = scan_work(p, c->k, p->n, c->k, s->thorough);
    each = s->sheet.columns ? sheet_work(c) + 10 * p->n : each;
    double cooling = anneal ? (double)lesser(2 * work / (3 * each), COOLING_SWEEPS) : 0;
    double hottest = FIRST_TEMPERATURE / sqrt((double)p->d) * cooling / COOLING_SWEEPS, total = 0;
    for (int done = 0; !failed(s->job); done++) {
        for (int32_t j = 0; j < c->k; j++)
            add_index(&s->active, j);
        if (s->work == 0 || (!s->thorough && (done == 0 || done % 8 == 3)))
            s->work += find_all_neighbours(s->job, c, s->near, s->rooms);
        if (done == 0)
            review_sheet(s);
        s->temperature = done < cooling ? hottest * (1 - done / cooling) : 0;
        double gain = sweep_active(s);
        total += gain;
        bool still = failed(s->job) || !(fabs(gain) > share * objective_of(s));
        /* A few more sweeps of a sheet cost less than leaving them to Lloyd. */
        bool spent = s->work >= limit && (!s->sheet.columns || done >= cooling + SHEET_SWEEPS);
        if ((still && done == 0) || (done >= cooling && (still || spent)))
            break;
    }
    if (total < 0)
        undo_moves(s);
    keep_moves(s);
    s->temperature = 0;
    s->thorough = always_thorough(c);
}
