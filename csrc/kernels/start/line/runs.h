/* In one column, every cluster is a run of the sorted values. This file measures runs.
 *
 * Prefix sums would lose a run's cost to cancellation, wherever the values lie far from 0 or from
 * each other. So a run is cut at a pivot inside it, and each side is summed outward from there. No
 * sum then holds a value from outside the run, and no offset enters at all. */
#pragma once

#include "../../base/common.h"

/* These are the runs on one side of the pivot. The run of `length` values has its entries at
 * `length * direction`, and that of no values holds zeros. */
typedef struct {
    const double *values; /* This points at the value next to the pivot. */
    int64_t direction;    /* It is -1 on the left of the pivot, and 1 on the right. */
    double *weight;
    double *reach; /* the mean distance from the value next to the pivot */
    double *cost;  /* the squared distances from the mean, or the distances from that value */
    int64_t hint;  /* the length that `nearest_moment` last found */
} side;

/* Measures runs of up to `most` values, and stops after the first that costs more than `limit`.
 * `weights` is aligned with the side's values. Returns the length of the last run. */
INLINE int64_t measure_side(side *s, const double *weights, bool squares, int64_t most,
                            double limit) {
    double weight = 0, moment = 0, reach = 0, cost = 0, origin = s->values[0];
    int64_t length = 0;
    s->weight[0] = s->reach[0] = s->cost[0] = 0;
    s->hint = 0;
    while (length < most && cost <= limit) {
        int64_t at = length * s->direction;
        double distance = fabs(s->values[at] - origin), gap = distance - reach;
        double inverse = 1 / (weight + weights[at]);
        moment += weights[at] * distance;
        cost = squares ? cost + weights[at] * weight * inverse * gap * gap : moment;
        weight += weights[at];
        reach = moment * inverse;
        length++;
        at += s->direction;
        s->weight[at] = weight;
        s->reach[at] = reach;
        s->cost[at] = cost;
    }
    return length;
}

/* Returns the summed distance of the nearest `weight` on a side, which must be less than that of
 * its first `longest` values. The search gallops from its last answer. */
INLINE double nearest_moment(side *s, int64_t longest, double weight) {
    int64_t step = s->direction, low = lesser(s->hint, longest - 1), high = low + 1;
    for (int64_t leap = 1; s->weight[low * step] > weight; leap *= 2) {
        high = low;
        low = greater(low - leap, 0);
    }
    for (int64_t leap = 1; high < longest && s->weight[high * step] <= weight; leap *= 2) {
        low = high;
        high = lesser(high + leap, longest);
    }
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(s->weight[middle * step] <= weight ? &low : &high) = middle;
    }
    s->hint = low;
    double whole = s->weight[low * step], distance = fabs(s->values[low * step] - s->values[0]);
    return whole * s->reach[low * step] + (weight - whole) * distance;
}

typedef struct {
    side left, right;
    double step; /* the distance between the two values next to the pivot */
} pivot;

/* Two groups whose means lie `gap` apart cost this much more together than apart, by squared
 * distances. It serves both doubles and vectors of them. */
#define MERGING_COST(a, b, gap) ((a) * (b) / ((a) + (b)) * (gap) * (gap))

/* Returns the left side's entry for `before` values, plus all else that it costs to make one
 * cluster of them and the `after` values on the right. One of the two may be 0. */
INLINE double joined_cost(pivot *p, bool squares, int64_t before, int64_t after) {
    double a = p->left.weight[-before], b = p->right.weight[after], joint;
    if (squares)
        joint = MERGING_COST(a, b, p->left.reach[-before] + (p->step + p->right.reach[after]));
    else if (a > b) /* The median lies on the heavier side, past half of its excess weight. */
        joint = b * p->step - 2 * nearest_moment(&p->left, before, (a - b) / 2);
    else
        joint = a * p->step - 2 * nearest_moment(&p->right, after, (b - a) / 2);
    return p->left.cost[-before] + joint + p->right.cost[after];
}

typedef struct {
    double cost;
    int64_t before;
} joining;

/* Finds the least `joined_cost` with from `fewest` to `most` values on the left. Of equal costs it
 * takes the longest run, so that the width of a vector does not matter. */
INLINE joining best_joining(pivot *p, bool squares, int64_t fewest, int64_t most, int64_t after) {
    joining best = {INFINITY, most};
    int64_t before = most;
    if (squares && most - fewest >= 2 * DOUBLES) {
        double b = p->right.weight[after], beyond = p->step + p->right.reach[after];
        vd least = dall(INFINITY), found = dall(0);
        for (; before - fewest >= DOUBLES - 1; before -= DOUBLES) {
            vd a = dload(p->left.weight - before), gap = dload(p->left.reach - before) + beyond;
            vd cost = dload(p->left.cost - before) + MERGING_COST(a, b, gap) + p->right.cost[after];
            found = dselect(cost < least, (double)before - double_lane_numbers(), found);
            least = dmin(cost, least);
        }
        UNROLLED(lane, DOUBLES)
            best.cost = least[lane] < best.cost ? least[lane] : best.cost;
        best.before = (int64_t)greatest_double(dselect(least == best.cost, found, dall(0)));
    }
    for (; before >= fewest; before--) {
        double cost = joined_cost(p, squares, before, after);
        best.before = cost < best.cost ? before : best.before;
        best.cost = cost < best.cost ? cost : best.cost;
    }
    return best;
}
