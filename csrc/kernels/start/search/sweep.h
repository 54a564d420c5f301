/* A sweep scans some clusters in parallel, and then moves their points one at a time. The moves
 * since the last `keep_moves` can be undone, which lets the search try things. */
#pragma once

#include "neighbours.h"
#include "sheet.h"

/* This is a set of indices, in the order in which they were added. */
typedef struct {
    int32_t *items;
    bool *has;
    int64_t count;
} index_set;

static index_set new_index_set(kf_job *job, int64_t limit) {
    return (index_set){SCRATCH(job, int32_t, limit), TAKE_ZEROED(job, &job->scratch, bool, limit),
                       0};
}

INLINE void add_index(index_set *set, int32_t index) {
    if (!set->has[index])
        set->items[set->count++] = index;
    set->has[index] = true;
}

INLINE void clear_indices(index_set *set) {
    for (; set->count > 0; set->count--)
        set->has[set->items[set->count - 1]] = false;
}

typedef struct {
    kf_job *job;
    clustering c;
    neighbours *near;
    int32_t *everyone; /* The numbers from 0 to k - 1. */
    bool thorough;     /* Whether scans try every cluster, or only the neighbours. */
    /* A cluster that has just been split off another is a candidate in every scan. It has no
     * neighbours of its own yet, and borrows its parent's. The child is -1 if there is none. */
    int32_t child, parent;
    double temperature; /* A point may move for up to 1 + this times what it saves. */

    destination *destinations; /* By point, from its last scan. */
    scan_result *results;      /* By cluster, from its last scan. */
    per_thread rooms;
    sheet sheet;      /* While it has columns, it takes the place of the scans by cluster. */
    int32_t *members; /* Room for a list of points. */

    index_set active; /* The clusters to sweep. */
    index_set changed, moved;
    double *changes;      /* By changed cluster: the weight that has come or gone. */
    int32_t *kept_labels; /* By moved point: where it was. */

    uint64_t seed;
    int64_t draws;
    int64_t work; /* An estimate of the cycles spent so far. It is the same on every machine. */
} sweeper;

INLINE double draw_uniform(sweeper *s) {
    s->draws++;
    return uniform_at(s->seed, s->draws);
}

/* Sparse sums lie column by column, where it costs no more to meet every cluster than a few. */
INLINE bool always_thorough(const clustering *c) {
    return c->points.columns || c->k <= NEIGHBOURS + 1;
}

static sweeper new_sweeper(kf_job *job, const points *p, int64_t k, int32_t *labels,
                           uint64_t seed) {
    sweeper s = {job, new_clustering(job, p, k, labels), .child = -1, .seed = seed};
    s.near = new_neighbours(job, &s.c);
    s.everyone = SCRATCH(job, int32_t, k);
    s.destinations = SCRATCH(job, destination, p->n);
    s.results = SCRATCH(job, scan_result, k);
    s.rooms = take_scan_rooms(job, p, greater(k, NEIGHBOURS + 1));
    s.sheet = new_sheet(job, &s.c);
    s.members = SCRATCH(job, int32_t, p->n + LANES);
    s.active = new_index_set(job, k);
    s.changed = new_index_set(job, k);
    s.moved = new_index_set(job, p->n);
    s.changes = SCRATCH(job, double, k);
    s.kept_labels = SCRATCH(job, int32_t, p->n);
    for (int32_t j = 0; j < k && !failed(job); j++)
        s.everyone[j] = j;
    return s;
}

static void scan(const sweeper *s, int32_t home, int thread) {
    const neighbours *near = &s->near[home == s->child ? s->parent : home];
    int32_t listed[NEIGHBOURS + 1];
    memcpy(listed, near->clusters, sizeof near->clusters);
    listed[NEIGHBOURS] = home == s->child ? s->parent : s->child;
    scan_request ask = {home, s->thorough ? s->everyone : listed,
                        s->thorough ? s->c.k : NEIGHBOURS + (s->child >= 0), near->spacing,
                        (float)(1 + s->temperature)};
    scan_room room = scan_room_of(&s->c.points, s->rooms, thread, ask.count);
    s->results[home] = scan_cluster(s->job, thread, &s->c, ask, room, s->destinations);
}

static void scan_task(void *context, int64_t task, int thread) {
    const sweeper *s = context;
    scan(s, s->active.items[task], thread);
}

/* This estimates the cycles that it takes to scan so many points in so many of k clusters. */
INLINE int64_t scan_work(const points *p, int64_t k, int64_t count, int64_t clusters,
                         bool thorough) {
    int64_t candidates = thorough ? k : lesser(k, NEIGHBOURS + 1);
    int64_t packing = p->columns ? 0 : candidates * (p->work / 2 + 12);
    return (count + 8 * clusters) * (p->work / 2 + 12 + candidates * (p->work + 8) / 28) +
           clusters * (packing + 100);
}

INLINE void note_change(sweeper *s, int32_t j, double weight) {
    s->changes[j] = (s->changed.has[j] ? s->changes[j] : 0) + weight;
    add_index(&s->changed, j);
    if (s->changes[j] * CHANGE_TO_JOIN >= s->c.clusters[j].mass)
        add_index(&s->active, j);
}

/* Moves a point if its price is under its saving times `tolerance`, and always if that is infinite.
 * Returns what the move added to the objective. */
INLINE double try_move(sweeper *s, int32_t i, int32_t to, double tolerance) {
    int32_t home = s->c.labels[i];
    if (to == home)
        return 0;
    row x = point(&s->c.points, i, s->c.buffer);
    double weight = s->c.points.weights[i];
    double price = price_of(&s->c, to, weight, squared_gap(&s->c, x, to));
    double saving = saving_of(&s->c, home, weight, squared_gap(&s->c, x, home));
    s->work += s->c.points.work + 120;
    if (!(price < saving * tolerance) && tolerance < INFINITY)
        return 0;
    if (!s->moved.has[i])
        s->kept_labels[i] = home;
    add_index(&s->moved, i);
    note_change(s, home, weight);
    note_change(s, to, weight);
    move_point(&s->c, i, x, to);
    return price - saving;
}

static void scan_active(sweeper *s) {
    const clustering *c = &s->c;
    int64_t size = 0, clusters = s->active.count;
    for (int64_t a = 0; a < clusters; a++)
        size += c->clusters[s->active.items[a]].size;
    int64_t work = scan_work(&c->points, c->k, size, clusters, s->thorough);
    run_tasks(s->job, work, clusters, scan_task, s);
    s->work += work;
}

/* Brings the sheet's last scan, and every cluster's result, up to date. If the sheet has become too
 * coarse, the sweeper does without it from now on. */
static void review_sheet(sweeper *s) {
    if (!s->sheet.columns || failed(s->job))
        return;
    scan_sheet(&s->c, s->sheet, 1, s->members);
    s->work += sheet_work(&s->c) + 4 * s->c.points.n;
    if (sum_sheet(&s->c, s->sheet, s->results))
        return;
    s->sheet.columns = NULL;
    for (int32_t j = 0; j < s->c.k; j++)
        add_index(&s->active, j);
    scan_active(s);
}

/* Staying just under 1 keeps rounding from moving a tied point to and fro. */
INLINE double draw_tolerance(sweeper *s) { return 1 - 1e-9 + s->temperature * draw_uniform(s); }

/* Makes one sweep over the active clusters, and returns what it took off the objective. */
static double sweep_active(sweeper *s) {
    double gain = 0;
    if (s->sheet.columns && !failed(s->job)) {
        int count = scan_sheet(&s->c, s->sheet, (float)(1 + s->temperature), s->members);
        s->work += sheet_work(&s->c);
        for (int m = 0; m < count; m++)
            gain -= try_move(s, s->members[m], s->sheet.best[s->members[m]], draw_tolerance(s));
        return gain;
    }
    scan_active(s);
    for (int64_t a = 0, clusters = s->active.count; a < clusters && !failed(s->job); a++)
        for (int32_t i = s->results[s->active.items[a]].first_mover; i >= 0;
             i = s->destinations[i].next_mover) {
            if (s->draws % 256 == 0 && kf_stopped(s->job, 0))
                break;
            gain -= try_move(s, i, s->destinations[i].cluster, draw_tolerance(s));
        }
    return gain;
}

/* Moves a cluster's members to their best other clusters, and returns what that adds. */
static double dissolve(sweeper *s, int32_t j) {
    const clustering *c = &s->c;
    bool by_sheet = s->sheet.columns;
    if (by_sheet)
        scan_sheet(c, s->sheet, 0, s->members);
    else
        scan(s, j, 0);
    int64_t count = list_cluster(c, j, s->members);
    s->work += by_sheet ? sheet_work(c) : scan_work(&c->points, c->k, count, 1, s->thorough);
    double excess = 0;
    for (int64_t m = 0; m < count; m++) {
        int32_t i = s->members[m];
        excess +=
            try_move(s, i, by_sheet ? s->sheet.best[i] : s->destinations[i].cluster, INFINITY);
    }
    return excess;
}

static void keep_moves(sweeper *s) {
    clear_indices(&s->moved);
    clear_indices(&s->changed);
    clear_indices(&s->active);
    s->child = -1;
}

static void undo_moves(sweeper *s) {
    for (int64_t m = 0; m < s->moved.count && !failed(s->job); m++) {
        int32_t i = s->moved.items[m];
        if (s->c.labels[i] != s->kept_labels[i])
            move_point(&s->c, i, point(&s->c.points, i, s->c.buffer), s->kept_labels[i]);
    }
    s->work += s->moved.count * (s->c.points.work / 2 + 50);
    keep_moves(s);
}
