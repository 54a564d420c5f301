/* Splits a group of points in two, across its principal direction.
 *
 * In many columns, a row is much nearer to its cluster's mean than to any other row, so a split
 * that begins from one row only peels off that row. The principal direction finds two clusters
 * that share a centre, and it points at an outlier where peeling one off is best. */
#pragma once

#include "points.h"

enum { ROWS_ADDED_AT_ONCE = 4, CUT_BINS = 32 };

/* Some points, with room for two numbers and an index for each of them. */
typedef struct {
    int32_t *members, *spare;
    double *places; /* Where each member lies along the axis. */
    double *shares; /* How much of each member goes into the axis. */
    int64_t count;
} group;

/* One thread's vectors. Dense points are taken relative to `origin`, which is one of them, so that
 * a large offset cancels. Between uses, `axis` is all zero. */
typedef struct {
    double *origin, *axis, *squares, *buffers;
    kf_job *job;
    int thread;
} split_room;

static per_thread take_split_rooms(kf_job *job, const points *p) {
    int64_t vectors = p->columns ? 1 : p->values ? 3 : 3 + ROWS_ADDED_AT_ONCE;
    per_thread rooms = take_per_thread(job, vectors * p->width, sizeof(double));
    for (int thread = 0; thread < job->threads && !failed(job); thread++)
        memset(own(rooms, thread), 0, (size_t)p->width * sizeof(double));
    return rooms;
}

INLINE split_room split_room_of(kf_job *job, const points *p, per_thread rooms, int thread) {
    double *axis = own(rooms, thread);
    int64_t step = p->columns ? 0 : p->width; /* Sparse points need only the axis. */
    return (split_room){axis + step, axis, axis + 2 * step, axis + 3 * step, job, thread};
}

static group new_group(kf_job *job, int64_t n) {
    return (group){SCRATCH(job, int32_t, n), SCRATCH(job, int32_t, n), SCRATCH(job, double, n),
                   SCRATCH(job, double, n), 0};
}

INLINE group part_of_group(group g, span part) {
    return (group){g.members + part.first, g.spare + part.first, g.places + part.first,
                   g.shares + part.first, part.count};
}

INLINE void set_origin(const points *p, group g, split_room room) {
    if (!p->columns)
        memcpy(room.origin, point(p, g.members[0], room.buffers).values,
               (size_t)p->width * sizeof(double));
}

/* Adds each member's share to the axis. `with_squares` also sums the shares of the squares. */
INLINE void add_to_axis(const points *p, group g, split_room room, bool with_squares) {
    for (int64_t m = 0; m < g.count && p->columns; m++) {
        row x = point(p, g.members[m], NULL);
        for (int64_t at = 0; at < x.count; at++)
            room.axis[x.columns[at]] += g.shares[m] * x.values[at];
    }
    for (int64_t m = 0; m < g.count && !p->columns; m += ROWS_ADDED_AT_ONCE) {
        const double *x[ROWS_ADDED_AT_ONCE];
        double share[ROWS_ADDED_AT_ONCE];
        UNROLLED(r, ROWS_ADDED_AT_ONCE) {
            int32_t i = g.members[lesser(m + r, g.count - 1)];
            x[r] = point(p, i, room.buffers + r * p->width).values;
            share[r] = m + r < g.count ? g.shares[m + r] : 0;
        }
        for (int64_t at = 0; at < p->width; at += DOUBLES) {
            vd sum = {0}, squares = {0};
            UNROLLED(r, ROWS_ADDED_AT_ONCE) {
                vd gap = dload(x[r] + at) - dload(room.origin + at);
                sum += gap * share[r];
                squares += gap * share[r] * gap;
            }
            dstore(room.axis + at, dload(room.axis + at) + sum);
            if (with_squares)
                dstore(room.squares + at, dload(room.squares + at) + squares);
        }
    }
}

/* Clears the axis, and returns what its squared length was. */
INLINE double clear_axis(const points *p, group g, split_room room) {
    double norm = 0;
    for (int64_t m = 0; m < g.count && p->columns; m++) {
        row x = point(p, g.members[m], NULL);
        for (int64_t at = 0; at < x.count; at++) {
            norm += room.axis[x.columns[at]] * room.axis[x.columns[at]];
            room.axis[x.columns[at]] = 0;
        }
    }
    if (!p->columns) {
#define SQUARE(at) (dload(room.axis + (at)) * dload(room.axis + (at)))
        SUM_IN_ORDER(norm, p->width, SQUARE)
#undef SQUARE
        for (int64_t at = 0; at < p->width; at += DOUBLES)
            dstore(room.axis + at, dall(0));
    }
    return norm;
}

INLINE double place_on_axis(row x, split_room room) {
    double place = 0;
    if (x.columns) {
        for (int64_t at = 0; at < x.count; at++)
            place += x.values[at] * room.axis[x.columns[at]];
        return place;
    }
#define TERM(at) ((dload(x.values + (at)) - dload(room.origin + (at))) * dload(room.axis + (at)))
    SUM_IN_ORDER(place, x.length, TERM)
#undef TERM
    return place;
}

/* The weighted sum of the members' squared distances from their mean. */
static double cost_of_group(const points *given, group g, split_room room) {
    const points p = *given;
    if (g.count < 2)
        return 0;
    double weight = 0, squares = 0;
    for (int64_t m = 0; m < g.count; m++) {
        g.shares[m] = p.weights[g.members[m]];
        weight += g.shares[m];
    }
    set_origin(&p, g, room);
    for (int64_t at = 0; at < p.width && !p.columns; at += DOUBLES)
        dstore(room.squares + at, dall(0));
    add_to_axis(&p, g, room, true);
    if (p.columns)
        for (int64_t m = 0; m < g.count; m++)
            squares += g.shares[m] * p.norms[g.members[m]];
    else {
#define TERM(at) dload(room.squares + (at))
        SUM_IN_ORDER(squares, p.width, TERM)
#undef TERM
    }
    return fmax(squares - clear_axis(&p, g, room) / weight, 0);
}

/* Sets the members' places along the axis, and returns their weighted mean. */
INLINE double project_members(const points *p, group g, split_room room) {
    double weight = 0, sum = 0;
    for (int64_t m = 0; m < g.count; m++) {
        g.places[m] = place_on_axis(point(p, g.members[m], room.buffers), room);
        weight += p->weights[g.members[m]];
        sum += p->weights[g.members[m]] * g.places[m];
    }
    return sum / weight;
}

/* Sets each member's place along the principal direction, with the mean at 0. The direction comes
 * from every `stride`-th member, by some steps of power iteration from random places. */
static void place_members(const points *given, group g, split_room room, int steps, int64_t stride,
                          uint64_t seed) {
    const points p = *given;
    group some = {g.spare, NULL, g.places, g.shares, parts_of(g.count, stride)};
    double weight = 0, mean = 0, norm = 0;
    for (int64_t m = 0; m < some.count; m++) {
        some.members[m] = g.members[stride > 1 ? sampled_row(m, some.count, g.count) : m];
        some.places[m] = uniform_at(seed, m);
        weight += p.weights[some.members[m]];
        mean += p.weights[some.members[m]] * some.places[m];
    }
    mean /= weight;
    set_origin(&p, some, room);
    for (int step = 1; step <= steps; step++) {
        double largest = 0x1p-1000;
        for (int64_t m = 0; m < some.count; m++) {
            some.shares[m] = p.weights[some.members[m]] * (some.places[m] - mean);
            largest = fabs(some.shares[m]) > largest ? fabs(some.shares[m]) : largest;
        }
        double inverse = 1 / largest;
        for (int64_t m = 0; m < some.count; m++)
            some.shares[m] *= inverse;
        add_to_axis(&p, some, room, false);
        mean = project_members(&p, step < steps ? some : g, room);
        norm = clear_axis(&p, some, room);
        if (g.count * p.work > TASK_WORK && kf_stopped(room.job, room.thread))
            break;
    }
    double scale = norm > 0 ? 1 / sqrt(norm) : 0;
    for (int64_t m = 0; m < g.count; m++)
        g.places[m] = (g.places[m] - mean) * scale;
}

typedef struct {
    double place, gain;
} cut;

/* The cut among the members' places that lowers the objective most. Under the cosine, `length` is
 * that of the members' sum. The gain is 0 if they all lie in one place. */
static cut best_cut(const points *p, group g, double length) {
    double low = 0, high = 0, weights[CUT_BINS] = {0}, moments[CUT_BINS] = {0};
    for (int64_t m = 0; m < g.count; m++) {
        low = g.places[m] < low ? g.places[m] : low;
        high = g.places[m] > high ? g.places[m] : high;
    }
    cut best = {INFINITY, 0};
    double to_bin = CUT_BINS / (high - low), above[CUT_BINS + 1] = {0}, below = 0, moment = 0;
    if (!(to_bin > 0 && to_bin < INFINITY))
        return best;
    for (int64_t m = 0; m < g.count; m++) {
        double place = (g.places[m] - low) * to_bin;
        int bin = place < CUT_BINS ? (int)place : CUT_BINS - 1;
        weights[bin] += p->weights[g.members[m]];
        moments[bin] += p->weights[g.members[m]] * g.places[m];
    }
    for (int bin = CUT_BINS - 1; bin >= 0; bin--)
        above[bin] = above[bin + 1] + weights[bin];
    for (int bin = 0; bin < CUT_BINS && above[bin + 1] > 0; bin++) {
        if (weights[bin] == 0)
            continue;
        below += weights[bin];
        moment += moments[bin];
        double gain = 0, sides[2] = {below, above[bin + 1]}, square = moment * moment;
        UNROLLED(side, 2) {
            double mass = p->unit ? sides[side] * length / above[0] : sides[side];
            gain += p->unit ? 2 * square / (mass + sqrt(mass * mass + square)) : square / mass;
        }
        if (gain > best.gain)
            best = (cut){low + (bin + 1) / to_bin, gain};
    }
    return best;
}

/* Brings the members that lie below a place to the front, in order, and returns their number. */
static int64_t sort_by_side(group g, double place) {
    int64_t below = 0, above = 0;
    for (int64_t m = 0; m < g.count; m++) {
        int32_t i = g.members[m];
        bool low = g.places[m] < place;
        g.members[below] = i;
        g.spare[above] = i;
        below += low;
        above += !low;
    }
    memcpy(g.members + below, g.spare, (size_t)above * sizeof *g.members);
    return below;
}
