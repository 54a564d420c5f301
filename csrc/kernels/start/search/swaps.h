/* Takes centres from where they do least good to where they do most. A swap dissolves one cluster,
 * splits another, lets the points around both settle, and is kept if the objective fell. */
#pragma once

#include "split.h"
#include "sweep.h"

/* What is known of a cluster in the best clustering so far. A failed swap makes its two clusters
 * less likely to be chosen again, until a later swap changes them. */
typedef struct {
    scan_result scanned;
    double gain, cost_at_gain; /* What a split gains, and what the cluster cost at that time. */
    double split_appeal, removal_appeal;
} prospects;

typedef struct {
    sweeper *sweeper;
    prospects *prospects;
    group group;
    per_thread rooms;
} swapper;

/* Places a cluster's members along its principal direction, and returns the best cut there. */
static cut find_cut(swapper *w, int32_t j, int steps) {
    const clustering *c = &w->sweeper->c;
    w->group.count = list_cluster(c, j, w->group.members);
    if (w->group.count < 2)
        return (cut){INFINITY, 0};
    place_members(&c->points, w->group, split_room_of(w->sweeper->job, &c->points, w->rooms, 0),
                  steps, 1, (uint64_t)(draw_uniform(w->sweeper) * 0x1p53));
    w->sweeper->work += (w->group.count + 4) * steps * (c->points.work / 2 + 28);
    return best_cut(&c->points, w->group, c->clusters[j].mass);
}

/* Power iteration takes longer to find a direction among many columns. */
INLINE int split_steps(const points *p) {
    return p->d <= NARROW_SPLIT ? HALVING_STEPS : WIDE_SPLIT_STEPS;
}

/* Takes note of a cluster's last scan. Its split is measured again if its cost has changed much. */
static void update_prospects(swapper *w, int32_t j) {
    prospects *known = &w->prospects[j];
    known->scanned = w->sweeper->results[j];
    known->split_appeal = 1;
    known->removal_appeal = 1;
    if (!(fabs(known->scanned.cost - known->cost_at_gain) <= 0.2 * known->cost_at_gain)) {
        known->gain = find_cut(w, j, split_steps(&w->sweeper->c.points)).gain;
        known->cost_at_gain = known->scanned.cost;
    }
}

/* The cluster that seems best to split, or -1. */
static int32_t choose_parent(const swapper *w) {
    int32_t parent = -1;
    double most = 0;
    for (int32_t j = 0; j < w->sweeper->c.k; j++)
        if (w->prospects[j].gain * w->prospects[j].split_appeal > most) {
            most = w->prospects[j].gain * w->prospects[j].split_appeal;
            parent = j;
        }
    return parent;
}

/* The cluster that seems cheapest to dissolve, but for the parent, or -1. */
static int32_t choose_child(const swapper *w, int32_t parent) {
    int32_t child = -1;
    double least = INFINITY;
    for (int32_t j = 0; j < w->sweeper->c.k; j++) {
        double removal = fabs(w->prospects[j].scanned.removal);
        if (removal < least * w->prospects[j].removal_appeal && j != parent) {
            least = removal / w->prospects[j].removal_appeal;
            child = j;
        }
    }
    return child;
}

/* Dissolves the child, and makes it one side of the parent. A swap that is not `careful` cuts in a
 * random direction, and may take another parent. Returns what the swap adds to the objective, or
 * infinity if it cannot be made. */
static double swap_cluster(swapper *w, int32_t child, int32_t parent, bool careful) {
    sweeper *s = w->sweeper;
    const clustering *c = &s->c;
    int64_t count = c->clusters[child].size;
    double excess = dissolve(s, child);
    if (c->clusters[child].size > 0)
        return INFINITY;
    if (!careful && count > 0 && draw_uniform(s) < LOCAL_CHANCE)
        parent = c->labels[s->members[(int64_t)(draw_uniform(s) * (double)count)]];
    double place = find_cut(w, parent, careful ? split_steps(&c->points) : 1).place;
    int64_t below = place < INFINITY ? sort_by_side(w->group, place) : 0;
    int64_t above = w->group.count - below;
    if (below == 0 || above == 0)
        return INFINITY;
    group side = part_of_group(w->group, below < above ? (span){0, below} : (span){below, above});
    for (int64_t m = 0; m < side.count; m++)
        excess += try_move(s, side.members[m], child, INFINITY);
    s->child = child;
    s->parent = parent;
    add_index(&s->active, parent);
    for (int at = 0; at < SWEPT_NEIGHBOURS && !c->points.columns; at++)
        add_index(&s->active, s->near[parent].clusters[at]);
    return excess;
}

/* Sweeps until the gains are negligible, until they are falling too fast to repay the swap's
 * `excess`, or until they hardly matter beside what it has gained. Returns the excess left. */
static double settle_swap(sweeper *s, double excess, double negligible) {
    for (int done = 0; done < MOST_SWEEPS && excess < INFINITY; done++) {
        double gain = sweep_active(s);
        excess -= gain;
        if (!(gain > negligible) || excess > HOPEFUL_SWEEPS * gain || -excess > 10 * gain)
            break;
    }
    return excess;
}

/* Keeps a swap, and returns the new objective. */
static double keep_swap(swapper *w) {
    sweeper *s = w->sweeper;
    review_sheet(s);
    s->work += add_to_neighbours(&s->c, s->near, s->child, s->parent);
    w->prospects[s->child].cost_at_gain = -1;
    w->prospects[s->parent].cost_at_gain = -1;
    for (int64_t a = 0; a < s->active.count; a++)
        update_prospects(w, s->active.items[a]);
    keep_moves(s);
    double objective = 0;
    for (int64_t j = 0; j < s->c.k; j++)
        objective += w->prospects[j].scanned.cost;
    return objective;
}

/* Swaps until many swaps in a row have failed, or until the `work` is spent. A swap that is likely
 * to gain is tried even then, but only so many for each cluster, since rounding can pass for a
 * gain. Every cluster must have been scanned. Returns whether the clusters lie so far apart that no
 * swap is worth trying. */
static bool make_swaps(sweeper *s, swap_limits limits, int64_t work) {
    kf_job *job = s->job;
    int64_t k = s->c.k, limit = s->work + work, extra_swaps = k * LEAST_MISSES;
    swapper w = {s, TAKE_ZEROED(job, &job->scratch, prospects, k), new_group(job, s->c.points.n),
                 take_split_rooms(job, &s->c.points)};
    review_sheet(s);
    for (int32_t j = 0; j < k && !kf_stopped(job, 0); j++)
        update_prospects(&w, j);
    for (int64_t misses = 0; misses < LEAST_MISSES + MISSES_A_CLUSTER * k && !kf_stopped(job, 0);) {
        int32_t parent = choose_parent(&w), child = choose_child(&w, parent);
        if (parent < 0 || child < 0)
            return true;
        prospects *split = &w.prospects[parent], *gone = &w.prospects[child];
        double gain = split->gain, excess = INFINITY;
        bool hopeless = gone->scanned.removal > limits.hopeless * gain, spent = s->work >= limit;
        if (hopeless && misses == 0)
            return true;
        bool sure = gone->scanned.removal < limits.sure * gain && misses < LEAST_MISSES;
        if (spent && !(sure && extra_swaps-- > 0))
            return false;
        s->work += 4 * k;
        misses++;
        if (!hopeless) {
            bool careful = split->split_appeal == 1 || draw_uniform(s) < CAREFUL_CHANCE;
            excess = swap_cluster(&w, child, parent, careful);
            excess = settle_swap(s, excess, spent ? INFINITY : 1e-4 * gain);
        }
        if (excess < -1e-6 * gain && !failed(job)) {
            if (-excess > WORTHWHILE_SHARE * keep_swap(&w) / (double)k)
                misses = 0;
        } else {
            undo_moves(s);
            split->split_appeal *= 1 - draw_uniform(s) / 2;
            gone->removal_appeal *= 1 - draw_uniform(s) / 2;
        }
    }
    return false;
}
