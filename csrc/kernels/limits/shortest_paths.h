/* This file brings every cluster's load to its quota, by successive shortest paths.
 *
 * A path starts at a cluster that has too much, and follows arcs to one that has too little, or
 * to one whose quota can rise. From a cluster that has too little, the search runs backwards. The
 * prices then change so that the path's arcs have no reduced cost, and its rows move. */
#pragma once

#include "network.h"

typedef struct {
    network *net;
    /* These are lines. `closed` is infinite for the clusters that Dijkstra's search has settled. */
    double *distances, *closed, *previous;
    int32_t *settled, *path_rows;
    double *settled_at;
    int32_t source, end;
    int sign;      /* 1 if the source has too much, and -1 if it has too little */
    bool by_quota; /* whether the path ends by changing a quota */
    int64_t steps;
} path_search;

static path_search new_path_search(network *net) {
    kf_job *job = net->job;
    return (path_search){net,
                         SCRATCH(job, double, net->line),
                         SCRATCH(job, double, net->line),
                         SCRATCH(job, double, net->line),
                         SCRATCH(job, int32_t, net->k),
                         SCRATCH(job, int32_t, net->k),
                         .settled_at = SCRATCH(job, double, net->k)};
}

INLINE int64_t excess_of(const cluster_node *node) { return node->load - node->quota; }

INLINE int64_t quota_room(const cluster_node *node, int sign) {
    return sign > 0 ? node->most - node->quota : node->quota - node->least;
}

INLINE int32_t index_of_least(vd least, vd where) {
    double nearest = least_double(least);
    where = dselect(least == nearest, where, dall(INFINITY));
    return nearest < INFINITY ? (int32_t)least_double(where) : -1;
}

/* `relax` follows the arcs of a settled cluster. It returns the nearest open cluster, or -1. */
static int32_t relax(const path_search *s, int32_t at, double reached) {
    const network *net = s->net;
    const double *keys = (s->sign > 0 ? net->cheapest : net->inward) + at * net->line;
    const double *prices = net->prices, *closed = s->closed;
    double sign = s->sign, price = prices[at], *distances = s->distances, *previous = s->previous;
    vd least = dall(INFINITY), where = {0};
    for (int64_t j = 0, k = net->k; j < k; j += DOUBLES) {
        vd reduced = dload(keys + j) + sign * (dload(prices + j) - price);
        vd found = dmax(reduced, dload(closed + j)) + reached, known = dload(distances + j);
        dstore(previous + j, dselect(found < known, dall(at), dload(previous + j)));
        known = dmin(found, known);
        dstore(distances + j, known);
        where = dselect(known < least, double_lane_numbers() + (double)j, where);
        least = dmin(known, least);
    }
    return index_of_least(least, where);
}

/* A small cluster's arcs are cheaper to measure than a search is to repeat. So `confirmed` makes
 * sure of the arc that reaches an open cluster. If that proves dearer than its bound, the cluster
 * gets its distance afresh from the `count` settled ones. */
static bool confirmed(const path_search *s, int32_t at, int64_t count) {
    network *net = s->net;
    int32_t before = (int32_t)s->previous[at];
    int32_t a = s->sign > 0 ? before : at, b = s->sign > 0 ? at : before;
    const double *keys = (s->sign > 0 ? net->inward : net->cheapest) + at * net->line;
    double bound = keys[before];
    if (net->nodes[a].members.count + net->nodes[a].arrivals.count > count)
        return true;
    cheapest_row(net, a, b);
    if (keys[before] <= bound)
        return true;
    s->distances[at] = INFINITY;
    for (int64_t i = 0; i < count; i++) {
        int32_t j = s->settled[i];
        double reduced = keys[j] + s->sign * (net->prices[at] - net->prices[j]);
        double found = greatest_of_two(reduced, 0) + s->settled_at[i];
        if (found < s->distances[at]) {
            s->distances[at] = found;
            s->previous[at] = j;
        }
    }
    return false;
}

static int32_t nearest_open(const path_search *s) {
    vd least = dall(INFINITY), where = {0};
    for (int64_t j = 0; j < s->net->k; j += DOUBLES) {
        vd known = dload(s->distances + j);
        where = dselect(known < least, double_lane_numbers() + (double)j, where);
        least = dmin(known, least);
    }
    return index_of_least(least, where);
}

/* Only differences between prices matter, so the larger side of the search keeps its prices. One
 * far cluster then cannot drag all the others to a magnitude where they lose their digits. */
static void reprice(const path_search *s, int64_t count, double length) {
    network *net = s->net;
    double kept = 2 * count > net->k ? length : 0;
    for (int64_t j = 0; kept && j < net->k; j++)
        net->prices[j] -= s->closed[j] ? 0 : s->sign * kept;
    net->free_price -= s->sign * kept;
    for (int64_t at = 0; at < count; at++)
        net->prices[s->settled[at]] += s->sign * ((length - kept) - s->settled_at[at]);
}

/* `find_path` goes by the lower bounds on the keys, and returns false if there is no path. */
static bool find_path(path_search *s) {
    network *net = s->net;
    for (int64_t j = 0; j < net->k; j += DOUBLES) {
        dstore(s->distances + j, dall(INFINITY));
        vl present = double_lane_numbers() < (double)(net->k - j);
        dstore(s->closed + j, dselect(present, dall(0), dall(INFINITY)));
    }
    double length = INFINITY, reached = 0, to_free = 0;
    int64_t count = 0;
    for (int32_t at = s->source; at >= 0 && reached < length;) {
        s->settled[count] = at;
        s->settled_at[count++] = reached;
        s->closed[at] = s->distances[at] = INFINITY;
        bool opposite = s->sign * excess_of(net->nodes + at) < 0;
        double rest = greatest_of_two(s->sign * (net->free_price - net->prices[at]), 0);
        if (opposite || (quota_room(net->nodes + at, s->sign) > 0 && reached + rest < length)) {
            to_free = opposite ? 0 : rest;
            length = reached + to_free;
            s->end = at;
            s->by_quota = !opposite;
        }
        at = reached < length ? relax(s, at, reached) : -1;
        while (at >= 0 && s->distances[at] < length && !confirmed(s, at, count))
            at = nearest_open(s);
        reached = at >= 0 ? s->distances[at] : reached;
    }
    s->steps += count;
    if (length == INFINITY)
        return false;
    reprice(s, count, length);
    if (to_free > 0)
        net->prices[s->end] = net->free_price;
    return true;
}

/* `augment` moves as much as the path can carry. It returns false if that is nothing, as when an
 * arc proves dearer than the search took it to be. `keys` are those that the search saw. */
static bool augment(path_search *s, const double *keys) {
    network *net = s->net;
    cluster_node *end = net->nodes + s->end;
    int64_t amount = lesser(s->sign * excess_of(net->nodes + s->source),
                            s->by_quota ? quota_room(end, s->sign) : -s->sign * excess_of(end));
    for (int32_t at = s->end, before, step = 0; at != s->source && amount; at = before, step++) {
        before = (int32_t)s->previous[at];
        int32_t a = s->sign > 0 ? before : at, b = s->sign > 0 ? at : before;
        if (net->cheapest[a * net->line + b] > keys[step])
            return false;
        int32_t i = s->path_rows[step] = cheapest_row(net, a, b);
        if (i < 0 || net->cheapest[a * net->line + b] > keys[step])
            return false;
        amount = lesser(amount, share_in(net, i, a));
    }
    for (int32_t at = s->end, before, step = 0; at != s->source && amount; at = before, step++) {
        before = (int32_t)s->previous[at];
        move_share(net, s->path_rows[step], s->sign > 0 ? before : at, s->sign > 0 ? at : before,
                   amount);
        if (failed(net->job))
            return false;
    }
    end->quota += s->by_quota ? s->sign * amount : 0;
    s->steps++;
    return amount;
}

/* Reading the clock costs more than a short path does. */
static bool search_stopped(path_search *s) {
    if (s->steps < 64)
        return failed(s->net->job);
    s->steps = 0;
    return kf_stopped(s->net->job, 0);
}

/* `relieve` finds one path for a cluster, and uses it for as long as rows tie along it. */
static bool relieve(path_search *s, int32_t source) {
    network *net = s->net;
    s->source = source;
    s->sign = excess_of(net->nodes + source) > 0 ? 1 : -1;
    if (!find_path(s))
        return false;
    double *keys = s->settled_at;
    for (int32_t at = s->end, before, step = 0; at != source; at = before, step++) {
        before = (int32_t)s->previous[at];
        keys[step] = net->cheapest[s->sign > 0 ? before * net->line + at : at * net->line + before];
    }
    while (augment(s, keys) && !search_stopped(s)) {
    }
    return !search_stopped(s);
}

/* `meet_quotas` serves the clusters that are furthest out first. Until the end, many others are
 * then out in the opposite direction, so that searches are short. It gives up after `patience`
 * searches. */
static bool meet_quotas(path_search *s, double patience) {
    const network *net = s->net;
    for (;;) {
        int64_t worst = 0;
        for (int64_t j = 0; j < net->k; j++)
            worst = greater(worst, llabs(excess_of(net->nodes + j)));
        if (!worst)
            return true;
        for (int32_t j = 0; j < net->k; j++)
            if (llabs(excess_of(net->nodes + j)) > worst / 2 && (--patience < 0 || !relieve(s, j)))
                return false;
    }
}
