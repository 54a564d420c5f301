/* This file holds the centres in tiles, and the bounds that rows keep on them from pass to pass. */
#pragma once

#include "../../screen/scorers.h"
#include "drift.h"
#include "tile_order.h"

struct kf_tiles {
    kf_screen *screen;
    const kf_centres *centres;
    panels panels;
    int64_t size, count; /* slots in a tile, and tiles */
    int index_bits;
    int32_t *slot_of, *tile_of; /* by centre */
    drift drift;
    float *bounds;     /* NULL, or for each block: upper bounds, then each tile's lower bounds */
    float *gaps;       /* NULL, or by tile and slot */
    float *safe_radii; /* A row within this of its centre is nearer to no other. */
    int gap_pause;     /* passes until gaps are next used */
    bool started;
    bool regroup; /* whether the last pass found its bounds of little use */
    kf_tile_counts counts;
};

/* Arrays a multiple of 4 KB apart would fight over the same cache sets. */
enum { BLOCK_ROOM = MAX_BLOCK + KF_BOUND_PADDING };
INLINE int64_t bounds_stride(const kf_screen *s) { return s->block + KF_BOUND_PADDING; }

INLINE float *block_bounds(const kf_tiles *t, int64_t block) {
    return t->bounds + block * bounds_stride(t->screen) * (t->count + 1);
}

static void index_members(kf_tiles *t) {
    for (int32_t slot = 0; slot < t->centres->k; slot++) {
        t->slot_of[t->panels.members[slot]] = slot;
        t->tile_of[t->panels.members[slot]] = (int32_t)(slot / t->size);
    }
}

static kf_tiles *new_tiles(kf_job *job, kf_arena *arena, kf_screen *screen,
                           const kf_centres *centres, int64_t tile_size, bool bounded) {
    kf_tiles *t = TAKE(job, arena, kf_tiles, 1);
    if (failed(job))
        return NULL;
    int64_t k = centres->k;
    *t = (kf_tiles){screen, centres, .size = tile_size, .count = parts_of(k, tile_size)};
    int vectors = tile_size % (TILE_VECTORS * LANES) == 0 ? TILE_VECTORS : 1;
    t->panels = new_panels(job, arena, screen, k, vectors);
    t->index_bits = 64 - __builtin_clzll((uint64_t)tile_size - 1);
    t->slot_of = TAKE(job, arena, int32_t, k);
    t->tile_of = TAKE(job, arena, int32_t, k);
    const kf_rows *rows = screen->rows;
    bool with_history = bounded && !rows->row_starts && rows->d >= HISTORY_COLUMNS &&
                        rows->n >= HISTORY_ROWS_PER_CENTRE * k;
    t->drift = new_drift(job, arena, centres, screen->frame.scale, t->count, with_history);
    if (bounded && !screen->values && t->count > 1 && rows->n >= GAP_ROWS_PER_CENTRE * k &&
        t->count * k <= rows->n) {
        t->gaps = TAKE(job, arena, float, t->count *round_up(k, LANES));
        t->safe_radii = TAKE(job, arena, float, k);
    }
    if (bounded) {
        t->bounds =
            TAKE(job, arena, float,
                 parts_of(screen->rows->n, screen->block) * bounds_stride(screen) * (t->count + 1));
        /* Centres as wide as sparse rows cost more to group than grouping saves. */
        if (!screen->values)
            group_centres(job, centres, screen->frame, tile_size, t->panels.members);
    }
    if (!failed(job))
        index_members(t);
    return t;
}

static kf_tile_counts tile_counts(const kf_tiles *t) { return t->counts; }

INLINE span tile_slots(const kf_tiles *t, int64_t tile) {
    return span_of(tile, t->size, t->panels.slots);
}

INLINE float *gaps_to(const kf_tiles *t, int64_t tile) {
    return t->gaps + tile * round_up(t->centres->k, LANES);
}
