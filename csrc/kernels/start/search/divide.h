/* Divides points into many groups, by halving the costliest ones again and again. Its time grows
 * with the logarithm of the number of groups. */
#pragma once

#include "split.h"

#include <stdlib.h>

typedef struct {
    double cost;
    span part; /* Its members, within the list of all the points. */
} division;

typedef struct {
    kf_job *job;
    const points *points;
    group all;
    division *groups;
    int64_t count; /* The second half of group j becomes group count + j. */
    per_thread rooms;
    uint64_t seed;
} halving;

static void halve_task(void *context, int64_t j, int thread) {
    const halving *pass = context;
    split_room room = split_room_of(pass->job, pass->points, pass->rooms, thread);
    span whole = pass->groups[j].part;
    group g = part_of_group(pass->all, whole);
    uint64_t seed = hash_with(pass->seed, pass->count + j);
    int64_t stride = lesser(1 + g.count / HALVING_MEMBERS, HALVING_STRIDE);
    place_members(pass->points, g, room, HALVING_STEPS, stride, seed);
    if (failed(pass->job))
        return;
    int64_t below = sort_by_side(g, 0);
    /* The members that were looked at may all be alike while others differ. */
    if (stride > 1 && (below == 0 || below == g.count)) {
        place_members(pass->points, g, room, HALVING_STEPS, 1, seed);
        below = sort_by_side(g, 0);
    }
    bool parted = 0 < below && below < whole.count;
    span halves[2] = {{whole.first, parted ? below : whole.count},
                      {whole.first + below, parted ? whole.count - below : 0}};
    for (int half = 0; half < 2; half++) {
        g = part_of_group(pass->all, halves[half]);
        double cost = parted ? cost_of_group(pass->points, g, room) : 0;
        pass->groups[half * pass->count + j] = (division){cost, halves[half]};
    }
}

static int earlier_first(const void *first, const void *second) {
    const division *a = first, *b = second;
    return (a->part.first > b->part.first) - (a->part.first < b->part.first);
}

static int costlier_first(const void *first, const void *second) {
    const division *a = first, *b = second;
    return a->cost == b->cost ? earlier_first(a, b) : a->cost > b->cost ? -1 : 1;
}

/* Brings the groups that cost more than the mean to the front, up to `most` of the costliest, and
 * returns their number. */
static int64_t choose_groups(division *groups, int64_t count, int64_t most) {
    double total = 0;
    int64_t chosen = 0;
    for (int64_t j = 0; j < count; j++)
        total += groups[j].cost;
    for (int64_t j = 0; j < count; j++)
        if (groups[j].cost > 0.99 * total / (double)count) {
            division costly = groups[j];
            groups[j] = groups[chosen];
            groups[chosen] = costly;
            chosen++;
        }
    if (chosen > most)
        qsort(groups, (size_t)chosen, sizeof *groups, costlier_first);
    return lesser(chosen, most);
}

/* Labels the points with up to `wanted` groups, and returns how many there are. There are fewer if
 * fewer points are distinct. A point without weight gets the label -1. */
static int64_t divide(kf_job *job, const points *p, int64_t wanted, uint64_t seed,
                      int32_t *labels) {
    halving pass = {
        job, p, new_group(job, p->n), SCRATCH(job, division, wanted), 1, take_split_rooms(job, p),
        seed};
    if (failed(job))
        return 0;
    for (int32_t i = 0; i < p->n; i++) {
        labels[i] = -1;
        if (p->weights[i] > 0)
            pass.all.members[pass.all.count++] = i;
    }
    pass.groups[0] = (division){1, {0, pass.all.count}};
    while (true) {
        int64_t chosen = choose_groups(pass.groups, pass.count, wanted - pass.count);
        if (chosen == 0)
            break;
        int64_t work = 0, made = pass.count + chosen;
        for (int64_t j = 0; j < chosen; j++)
            work += 2 * pass.groups[j].part.count * (p->work + 16);
        run_tasks(job, work, chosen, halve_task, &pass);
        if (kf_stopped(job, 0))
            return 0;
        for (int64_t j = pass.count; j < made; j++)
            if (pass.groups[j].part.count > 0)
                pass.groups[pass.count++] = pass.groups[j];
    }
    /* Near groups get near numbers, so that their means lie close in memory. */
    qsort(pass.groups, (size_t)pass.count, sizeof *pass.groups, earlier_first);
    for (int32_t j = 0; j < pass.count; j++) {
        group g = part_of_group(pass.all, pass.groups[j].part);
        for (int64_t m = 0; m < g.count; m++)
            labels[g.members[m]] = j;
    }
    return pass.count;
}
