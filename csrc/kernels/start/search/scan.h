/* Finds the best other cluster for each member of a cluster, roughly and in float32, with the
 * members across the lanes. Hartigan's exact price then decides whether a point moves. */
#pragma once

#include "hartigan.h"

/* This many sums keep the adders busy, and fit 16 registers with room to spare. */
enum { SCAN_TILE = 8 };

typedef struct {
    int32_t home;
    const int32_t *candidates; /* Sparse points need every cluster here, in order. */
    int64_t count;
    double spacing;  /* A squared distance to a near cluster, which sets the floats' scale. */
    float tolerance; /* A move is worth a look if its price is under its saving times this. */
} scan_request;

typedef struct {
    double cost;         /* The cluster's share of the objective. */
    double removal;      /* About what it would add to the objective if all the members left. */
    int32_t first_mover; /* It is -1 if no member seems to gain by moving. */
} scan_result;

/* Dense points and centres are taken relative to the home's centre, so floats suit any offset. */
typedef struct {
    double *centre, *buffers;
    float *columns; /* LANES members, column by column. */
    float *gaps;    /* Their squared distances, candidate by candidate. */
    float *norms, *centres;
} scan_room;

INLINE int64_t scan_width(const points *p) { return p->columns ? 0 : round_up(p->d, LANES); }
INLINE int64_t buffered_rows(const points *p) { return p->values ? 0 : LANES; }

static per_thread take_scan_rooms(kf_job *job, const points *p, int64_t candidates) {
    int64_t width = scan_width(p), places = round_up(candidates, 16);
    int64_t floats = (2 + 2 * buffered_rows(p) + LANES) * width + places * (LANES + 1 + width);
    return take_per_thread(job, floats, sizeof(float));
}

INLINE scan_room scan_room_of(const points *p, per_thread rooms, int thread, int64_t candidates) {
    int64_t width = scan_width(p), places = round_up(candidates, 16);
    scan_room room = {.centre = own(rooms, thread)};
    room.buffers = room.centre + width;
    room.columns = (float *)(room.buffers + buffered_rows(p) * width);
    room.gaps = room.columns + LANES * width;
    room.norms = room.gaps + places * LANES;
    room.centres = room.norms + places;
    return room;
}

/* LANES values of `values * factor - centre` from column `at`, as scaled floats. */
INLINE vf relative_floats(const points *p, const double *values, double factor,
                          const double *centre, double scale, int64_t at) {
    vd low = (dload(values + at) * factor - dload(centre + at)) * scale, high = {0};
    if (at + DOUBLES < p->width)
        high = (dload(values + at + DOUBLES) * factor - dload(centre + at + DOUBLES)) * scale;
    return narrow(low, high);
}

/* Brings the home's centre and the candidates into the room. */
INLINE void pack_candidates(const clustering *c, scan_request ask, scan_room room, double scale) {
    const points *p = &c->points;
    for (int64_t at = 0; at < p->width; at += DOUBLES)
        dstore(room.centre + at,
               dload(c->sums + ask.home * c->stride + at) * c->clusters[ask.home].inverse);
    for (int64_t place = 0; place < ask.count; place++) {
        int32_t j = ask.candidates[place];
        for (int64_t at = 0; at < p->d; at += LANES)
            vstore(room.centres + place * scan_width(p) + at,
                   relative_floats(p, c->sums + j * c->stride, c->clusters[j].inverse, room.centre,
                                   scale, at));
        double norm = squared_gap(c, (row){.values = room.centre, .length = p->width}, j);
        room.norms[place] = (float)(norm * scale * scale);
    }
}

/* Fills in the gaps from the staged members to `size` candidates. */
INLINE void measure_tile(const points *p, scan_room room, vf own_gaps, int64_t first, int size) {
    int64_t width = scan_width(p);
    vf dots[SCAN_TILE] = {{0}};
    for (int64_t at = 0; at < p->d; at++)
        UNROLLED(t, size)
            dots[t] += vload(room.columns + at * LANES) * room.centres[(first + t) * width + at];
    UNROLLED(t, size)
        vstore(room.gaps + (first + t) * LANES, own_gaps + room.norms[first + t] - 2 * dots[t]);
}

/* Fills in the gaps of LANES members, and returns those from their own centre. */
INLINE vf measure_dense(const clustering *c, scan_request ask, scan_room room,
                        const int32_t *members, int count, double scale) {
    const points *p = &c->points;
    const double *x[LANES];
    UNROLLED(lane, LANES)
        x[lane] = p->values      ? p->values + members[lane] * p->width
                  : lane < count ? point(p, members[lane], room.buffers + lane * p->width).values
                                 : x[0];
    vf squares[2] = {{0}};
    for (int64_t at = 0; at < p->d; at += LANES) {
        vf square[LANES];
        UNROLLED(lane, LANES)
            square[lane] = relative_floats(p, x[lane], 1, room.centre, scale, at);
        transpose_floats(square);
        UNROLLED(lane, LANES) {
            if (at + lane == p->d)
                break;
            vstore(room.columns + (at + lane) * LANES, square[lane]);
            squares[lane % 2] += square[lane] * square[lane];
        }
    }
    vf own_gaps = squares[0] + squares[1];
    int64_t first = 0;
    for (; first + SCAN_TILE <= ask.count; first += SCAN_TILE)
        measure_tile(p, room, own_gaps, first, SCAN_TILE);
    UNROLLED(level, __builtin_ctz(SCAN_TILE))
        if (first + (SCAN_TILE / 2 >> level) <= ask.count) {
            measure_tile(p, room, own_gaps, first, SCAN_TILE / 2 >> level);
            first += SCAN_TILE / 2 >> level;
        }
    return own_gaps;
}

/* The same for sparse members. Each meets LANES clusters at once, in doubles. */
INLINE vf measure_sparse(const clustering *c, scan_request ask, scan_room room,
                         const int32_t *members, int count, double scale) {
    for (int64_t first = 0; first < c->k; first += LANES) {
        double inverses[LANES], norms[LANES];
        UNROLLED(lane, LANES) {
            const cluster *to = &c->clusters[lesser(first + lane, c->k - 1)];
            inverses[lane] = 2 * to->inverse;
            norms[lane] = to->norm * to->inverse * to->inverse;
        }
        vf square[LANES] = {{0}};
        for (int lane = 0; lane < count; lane++) {
            row x = point(&c->points, members[lane], NULL);
            vd low = {0}, high = {0};
            for (int64_t at = 0; at < x.count; at++) {
                const double *sums = c->sums + x.columns[at] * c->stride + first;
                low += x.values[at] * dload(sums);
                high += x.values[at] * dload(sums + DOUBLES);
            }
            double norm = c->points.norms[members[lane]];
            low = dload(norms) + norm - low * dload(inverses);
            high = dload(norms + DOUBLES) + norm - high * dload(inverses + DOUBLES);
            square[lane] = vmax(narrow(low * scale * scale, high * scale * scale), vall(0));
        }
        transpose_floats(square);
        UNROLLED(lane, LANES)
            vstore(room.gaps + (first + lane) * LANES, square[lane]);
    }
    return vload(room.gaps + ask.home * LANES);
}

/* The price of joining a cluster, for each unit of a point's weight. `growth` is that weight over
 * the cluster's mass. With a negative growth, the result is the saving from leaving. */
INLINE vf rough_prices(vf gaps, vf growth, bool unit, double spacing) {
    vf grown = 1 + growth;
    if (unit)
        grown = (grown + vsqrt(vabs(grown * grown - growth * gaps * (float)spacing))) / 2;
    return gaps / vmax(grown, vall(0x1p-20f));
}

/* In many columns, merging with a cluster at a squared distance `gap` costs about half what the
 * rows' prices say of the `removal`. This returns the lesser of the two. */
INLINE double removal_by_merging(const clustering *c, int32_t home, int32_t other, double gap,
                                 double removal) {
    double inverses = c->clusters[home].inverse + c->clusters[other].inverse;
    return gap < removal * inverses ? gap / inverses : removal;
}

/* This is a point's best other cluster. The members that seem to gain by moving form a list. */
typedef struct {
    int32_t cluster, next_mover;
} destination;

/* Sets the destination of each member of the home. A member with no usable candidate gets the
 * home itself, which then cannot be removed. */
static scan_result scan_cluster(kf_job *job, int thread, const clustering *given, scan_request ask,
                                scan_room room, destination *destinations) {
    const clustering c = *given;
    const points *p = &c.points;
    const cluster *home = &c.clusters[ask.home];
    double spacing = ask.spacing > 0 ? ask.spacing : 1, scale = 1 / sqrt(spacing), cost = 0,
           paid = 0;
    int32_t mover = -1;
    if (!p->columns)
        pack_candidates(&c, ask, room, scale);
    for (int32_t next = home->last, turn = 1; next >= 0; turn++) {
        if (turn % 16 == 0 && kf_stopped(job, thread))
            break;
        int32_t members[LANES];
        float lane_weights[LANES] = {0};
        int count = 0;
        istore(members, iall(next));
        for (; count < LANES && next >= 0; count++) {
            members[count] = next;
            lane_weights[count] = (float)p->weights[next];
            next = c.links[next].earlier;
        }
        vf own_gaps = p->columns ? measure_sparse(&c, ask, room, members, count, scale)
                                 : measure_dense(&c, ask, room, members, count, scale);
        vf weights = vload(lane_weights), least = vall(INFINITY);
        vi best = iall(ask.home);
        for (int64_t place = 0; place < ask.count; place++) {
            int32_t j = ask.candidates[place];
            if (j == ask.home || c.clusters[j].size == 0)
                continue;
            vf prices = rough_prices(vload(room.gaps + place * LANES),
                                     weights * (float)c.clusters[j].inverse, p->unit, spacing);
            best = iselect(prices < least, iall(j), best);
            least = vmin(prices, least);
        }
        vf savings = rough_prices(own_gaps, weights * (float)-home->inverse, p->unit, spacing);
        vi gains = (least < savings * ask.tolerance) & -(home->size > 1);
        for (int lane = 0; lane < count; lane++) {
            destinations[members[lane]] = (destination){best[lane], mover};
            mover = gains[lane] ? members[lane] : mover;
            cost += p->weights[members[lane]] * own_gaps[lane];
            paid += p->weights[members[lane]] * least[lane];
        }
    }
    double removal = paid - cost;
    for (int64_t place = 0; place < ask.count && !p->columns; place++)
        if (ask.candidates[place] != ask.home)
            removal =
                removal_by_merging(&c, ask.home, ask.candidates[place], room.norms[place], removal);
    return (scan_result){cost * spacing, removal * spacing, mover};
}
