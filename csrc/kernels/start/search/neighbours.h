/* Each cluster keeps a list of its nearest others, so that most sweeps need not try them all. A
 * list that is out of date only makes the search miss some moves. Sparse points have no lists. */
#pragma once

#include "hartigan.h"

enum { NEIGHBOURS = 15 };

typedef struct {
    int32_t
        clusters[NEIGHBOURS]; /* The nearest comes first. Spare places hold the cluster itself. */
    double spacing;           /* The squared distance to the nearest that lies elsewhere. */
} neighbours;

/* Until the neighbours are found, the centres' squared lengths stand for their spacing. */
static neighbours *new_neighbours(kf_job *job, const clustering *c) {
    neighbours *near = TAKE_ZEROED(job, &job->scratch, neighbours, c->k);
    double spacing = 0;
    for (int64_t j = 0; j < c->k && !failed(job); j++)
        spacing += c->clusters[j].norm * c->clusters[j].inverse * c->clusters[j].inverse;
    for (int64_t j = 0; j < c->k && !failed(job); j++)
        near[j].spacing = spacing;
    return near;
}

/* This estimates the cycles that it takes to find one cluster's neighbours. */
INLINE int64_t neighbour_work(const clustering *c) {
    return c->points.columns ? 0 : c->k * (c->points.work / 5 + 8);
}

/* `centre` is room for one. */
static neighbours neighbours_of(const clustering *c, int32_t home, double *centre) {
    neighbours near = {.spacing = 0};
    double gaps[NEIGHBOURS];
    for (int64_t at = 0; at < c->stride; at += DOUBLES)
        dstore(centre + at, dload(c->sums + home * c->stride + at) * c->clusters[home].inverse);
    for (int at = 0; at < NEIGHBOURS; at++) {
        gaps[at] = INFINITY;
        near.clusters[at] = home;
    }
    for (int32_t j = 0; j < c->k; j++) {
        double gap = squared_gap(c, (row){.values = centre, .length = c->stride}, j);
        if (!(gap < gaps[NEIGHBOURS - 1]) || j == home)
            continue;
        int at = NEIGHBOURS - 1;
        for (; at > 0 && gap < gaps[at - 1]; at--) {
            gaps[at] = gaps[at - 1];
            near.clusters[at] = near.clusters[at - 1];
        }
        gaps[at] = gap;
        near.clusters[at] = j;
    }
    for (int at = 0; at < NEIGHBOURS && near.spacing == 0 && gaps[at] < INFINITY; at++)
        near.spacing = gaps[at];
    return near;
}

typedef struct {
    const clustering *c;
    neighbours *near;
    per_thread centres;
} neighbour_pass;

static void neighbour_task(void *context, int64_t home, int thread) {
    const neighbour_pass *pass = context;
    pass->near[home] = neighbours_of(pass->c, (int32_t)home, own(pass->centres, thread));
}

/* Finds every cluster's neighbours, and returns the work that this took. */
static int64_t find_all_neighbours(kf_job *job, const clustering *c, neighbours *near,
                                   per_thread centres) {
    neighbour_pass pass = {c, near, centres};
    if (!c->points.columns)
        run_tasks(job, c->k * neighbour_work(c), c->k, neighbour_task, &pass);
    return c->k * neighbour_work(c);
}

/* Updates the lists after a child has been split off its parent, and returns the work. The child
 * takes the last place in each of its neighbours' lists. */
static int64_t add_to_neighbours(const clustering *c, neighbours *near, int32_t child,
                                 int32_t parent) {
    if (c->points.columns)
        return 0;
    near[child] = neighbours_of(c, child, c->buffer);
    near[parent] = neighbours_of(c, parent, c->buffer);
    for (int at = 0; at < NEIGHBOURS; at++) {
        int32_t *theirs = near[near[child].clusters[at]].clusters, place = 0;
        while (place < NEIGHBOURS - 1 && theirs[place] != child)
            place++;
        theirs[place] = child;
    }
    return 2 * neighbour_work(c);
}
