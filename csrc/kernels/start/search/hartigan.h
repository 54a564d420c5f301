/* Clusters of points, and the price of moving one point by Hartigan's rule. That rule counts how a
 * point pulls the centre that it joins and frees the one that it leaves, so it escapes many of
 * Lloyd's minima. The objective is the weighted sum of the squared distances to the centres. */
#pragma once

#include "points.h"

/* A cluster's centre is its sum over its mass. The mass is the cluster's weight, or under the
 * cosine the length of its sum. */
typedef struct {
    double mass, inverse;
    double norm;  /* The sum's squared length, kept only for sparse points and the cosine. */
    int32_t size; /* The number of members. */
    int32_t last; /* The member that joined last, or -1. */
} cluster;

/* A point's place in the list of its cluster's members. */
typedef struct {
    int32_t earlier, later;
} member_link;

/* Dense sums go cluster by cluster, and sparse ones column by column, `stride` apart. */
typedef struct {
    points points;
    int64_t k, stride;
    int32_t *labels;
    member_link *links;
    double *sums;
    cluster *clusters;
    double *buffer; /* Room for the point that is moving. */
} clustering;

INLINE double squared_gap(const clustering *c, row x, int32_t j) {
    double inverse = c->clusters[j].inverse, total = 0;
    if (x.columns) {
        for (int64_t at = 0; at < x.count; at++)
            total += x.values[at] *
                     (x.values[at] - 2 * inverse * c->sums[x.columns[at] * c->stride + j]);
        return fmax(total + c->clusters[j].norm * inverse * inverse, 0);
    }
#define GAP(at) (dload(x.values + (at)) - dload(c->sums + j * c->stride + (at)) * inverse)
#define SQUARE(at) (GAP(at) * GAP(at))
    SUM_IN_ORDER(total, x.length, SQUARE)
#undef SQUARE
#undef GAP
    return total;
}

/* Adds a point to a cluster's sum, or with a negative weight takes it out. */
INLINE void add_to_sum(const clustering *c, row x, double weight, int32_t j) {
    cluster *to = &c->clusters[j];
    if (x.columns)
        for (int64_t at = 0; at < x.count; at++) {
            double *sum = c->sums + x.columns[at] * c->stride + j, part = weight * x.values[at];
            to->norm += part * (2 * *sum + part);
            *sum += part;
        }
    else {
        /* An emptied cluster must not keep the rounding errors of its last members. */
        double *sum = c->sums + j * c->stride, kept = to->size > 0;
        for (int64_t at = 0; at < x.length; at += DOUBLES)
            dstore(sum + at, dload(sum + at) * kept + weight * dload(x.values + at));
#define SQUARE(at) (dload(sum + (at)) * dload(sum + (at)))
        if (c->points.unit) {
            SUM_IN_ORDER(to->norm, x.length, SQUARE)
        }
#undef SQUARE
    }
    to->size += weight > 0 ? 1 : -1;
    to->mass = to->size == 0 ? 0 : c->points.unit ? sqrt(fabs(to->norm)) : to->mass + weight;
    to->inverse = to->mass > 0 ? 1 / to->mass : 0;
}

INLINE void join_cluster(const clustering *c, int32_t i, row x, int32_t j) {
    int32_t last = c->clusters[j].last;
    add_to_sum(c, x, c->points.weights[i], j);
    c->links[i] = (member_link){last, -1};
    if (last >= 0)
        c->links[last].later = i;
    c->clusters[j].last = i;
    c->labels[i] = j;
}

INLINE void move_point(const clustering *c, int32_t i, row x, int32_t to) {
    int32_t home = c->labels[i];
    member_link link = c->links[i];
    add_to_sum(c, x, -c->points.weights[i], home);
    *(link.later >= 0 ? &c->links[link.later].earlier : &c->clusters[home].last) = link.earlier;
    if (link.earlier >= 0)
        c->links[link.earlier].later = link.later;
    join_cluster(c, i, x, to);
}

/* What a point of some weight, at a squared distance from its centre, saves by leaving. A point
 * that is nearly all of its cluster's weight saves nothing, as the rest is lost in rounding. */
INLINE double saving_of(const clustering *c, int32_t home, double weight, double gap) {
    double mass = c->clusters[home].mass, held = weight * mass * gap, left = mass - weight;
    if (c->clusters[home].size == 1 || fabs(left) < 0x1p-36 * mass)
        return 0;
    if (!c->points.unit)
        return held / left;
    double length = sqrt(left * left + held);
    return left > 0 ? 2 * held / (length + left) : 2 * (length - left);
}

/* What a point of some weight, at a squared distance from a centre, pays to join its cluster. */
INLINE double price_of(const clustering *c, int32_t to, double weight, double gap) {
    double mass = c->clusters[to].mass, drawn = weight * mass * gap, grown = mass + weight;
    return c->points.unit ? 2 * drawn / (grown + sqrt(fabs(grown * grown - drawn))) : drawn / grown;
}

INLINE int64_t list_cluster(const clustering *c, int32_t j, int32_t *members) {
    int64_t count = 0;
    for (int32_t i = c->clusters[j].last; i >= 0; i = c->links[i].earlier)
        members[count++] = i;
    return count;
}

/* The clustering keeps `labels` up to date. Points with the label -1 take no part. */
static clustering new_clustering(kf_job *job, const points *p, int64_t k, int32_t *labels) {
    clustering c = {*p, k, p->columns ? round_up(k, LANES) : p->width, .labels = labels};
    c.links = SCRATCH(job, member_link, p->n);
    c.sums = TAKE_ZEROED(job, &job->scratch, double, c.stride *(p->columns ? p->d : k));
    c.clusters = SCRATCH(job, cluster, k);
    c.buffer = SCRATCH(job, double, p->width);
    for (int64_t j = 0; j < k && !failed(job); j++)
        c.clusters[j] = (cluster){.last = -1};
    for (int32_t i = 0; i < p->n && !failed(job); i++)
        if (labels[i] >= 0)
            join_cluster(&c, i, point(p, i, c.buffer), labels[i]);
    return c;
}
