/* This file measures how far the centres have moved, and what that takes off the tiles' lower
 * bounds.
 *
 * A bound set some passes ago needs only the distance from where the centres then were, which is
 * less than the sum of their steps (Newling and Fleuret 2016). So a bound carries the pass that set
 * it, modulo STAMPS, in its low bits. When a stamp comes round again, the bounds that carry it have
 * been loosened by all the drift so far, and go on as if new. */
#pragma once

#include "../../exact/exact.h"

enum { STAMPS = 8 };

typedef struct {
    const kf_centres *centres;
    double scale;
    int32_t stamp;    /* the stamp of this pass */
    float *steps;     /* by centre: the last move, in the frame */
    float *tile_step; /* the greatest in each tile */
    /* The remaining fields are kept only where they repay their cost. */
    double *history;          /* STAMPS past sets of centres */
    int64_t passes;           /* passes since the history began */
    float *applied, *pending; /* drift by tile and stamp: so far, and in this pass */
} drift;

static drift new_drift(kf_job *job, kf_arena *arena, const kf_centres *centres, double scale,
                       int64_t tiles, bool with_history) {
    drift d = {centres, scale, .steps = TAKE(job, arena, float, centres->k)};
    d.tile_step = TAKE(job, arena, float, tiles);
    if (with_history) {
        d.history = TAKE(job, arena, double, STAMPS * centres->k * centres->width);
        d.applied = TAKE_ZEROED(job, arena, float, tiles *STAMPS);
        d.pending = TAKE_ZEROED(job, arena, float, tiles *STAMPS + LANES);
    }
    return d;
}

/* `in_frame_above` converts a distance to the frame and rounds it up, even where the distance is
 * denormal. */
INLINE float in_frame_above(const drift *d, double distance) {
    return distance > 0 ? (float)((distance + 0x1p-1060) * d->scale * (1 + 0x1p-20) + 0x1p-100) : 0;
}

typedef struct {
    drift *drift;
    const kf_rows *rows;
    const int32_t *members;
    int64_t tile_size;
} drift_pass;

/* `drift_task` measures one tile's drift since the pass with one stamp. */
static void drift_task(void *context, int64_t task, int thread) {
    (void)thread;
    const drift_pass *pass = context;
    const drift *d = pass->drift;
    const kf_centres *now = d->centres;
    int64_t stamp = task % STAMPS;
    span slots = span_of(task / STAMPS, pass->tile_size, now->k);
    kf_centres then = *now;
    then.values = d->history + stamp * now->k * now->width;
    float applied = d->applied[task], farthest = applied;
    for (int64_t slot = slots.first; slot < slots.first + slots.count; slot++) {
        int32_t j = pass->members[slot];
        row c = centre_row(now, j);
        if (stamp < d->passes && d->steps[j] > 0)
            farthest = fmaxf(farthest, in_frame_above(d, exact_distance(pass->rows, c, &then, j)));
        if (stamp == d->stamp)
            memcpy(then.values + j * now->width, c.values, (size_t)c.length * sizeof(double));
    }
    d->pending[task] = farthest > applied ? (farthest - applied) * (1 + 0x1p-22f) : 0;
    d->applied[task] = stamp == d->stamp ? 0 : farthest;
}

/* `measure_drift` must be called before each pass. `fresh` says that the pass will set every bound
 * anew. */
static void measure_drift(kf_job *job, drift *d, const kf_rows *rows, const int32_t *members,
                          int64_t tile_size, bool fresh) {
    d->passes = fresh ? 0 : d->passes + 1;
    d->stamp = d->passes % STAMPS;
    int64_t tiles = parts_of(d->centres->k, tile_size);
    for (int64_t tile = 0; tile < tiles && !failed(job); tile++) {
        span slots = span_of(tile, tile_size, d->centres->k);
        float greatest = 0;
        for (const int32_t *j = members + slots.first; j < members + slots.first + slots.count;
             j++) {
            d->steps[*j] = in_frame_above(d, d->centres->shifts[*j]);
            greatest = d->steps[*j] > greatest ? d->steps[*j] : greatest;
        }
        d->tile_step[tile] = greatest;
    }
    drift_pass pass = {d, rows, members, tile_size};
    if (d->history)
        kf_parallel(job, tiles * STAMPS, drift_task, &pass);
}

/* The factor 1 - 2^-19 outweighs the rounding of a subtraction and the stamp's bits. */
INLINE vf stamped(vf bound, vi stamp) {
    return (vf)(((vi)(vmax(bound, vall(-1)) * (1 - 0x1p-19f)) & -STAMPS) | stamp);
}

INLINE vf loosened(const drift *d, int64_t tile, vf bound, bool with_history) {
    if (!with_history)
        return (bound - d->tile_step[tile]) * (1 - 0x1p-22f);
    vi stamp = (vi)bound & (STAMPS - 1);
    return stamped(bound - lookup(d->pending + tile * STAMPS, stamp), stamp);
}
