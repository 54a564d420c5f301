/* These steps assign one block of rows. They loosen the bounds, score tiles, and settle labels. */
#pragma once

#include "../../exact/arbiter.h"
#include "../../update/ledger.h"
#include "gaps.h"

/* `top_scores` holds what the tiles scored so far say about a row. */
typedef struct {
    float best[BLOCK_ROOM];           /* the least score, with its slot in the tile */
    float second[BLOCK_ROOM];         /* the next in the same tile */
    float best_elsewhere[BLOCK_ROOM]; /* the least in any other tile */
    int32_t tile[BLOCK_ROOM];
} top_scores;

/* A worker is one thread's state while it assigns a block. Arrays are indexed by the row within the
 * block. */
typedef struct {
    _Alignas(64) top_scores top;
    float slack[BLOCK_ROOM];
    float radius[BLOCK_ROOM]; /* A tile whose lower bound is under this may win. */
    int32_t home[BLOCK_ROOM];
    int32_t anchor[BLOCK_ROOM];            /* the slot whose distance `radius` bounds */
    int32_t active[MAX_BLOCK + LIST_ROOM]; /* the rows whose bounds do not settle them */
    int32_t list[MAX_BLOCK + LIST_ROOM];
    int32_t live[MAX_BLOCK / LANES]; /* where the vectors with active rows start */
    int64_t active_count, live_count;
    int64_t scored;          /* scored pairs of a row and a tile */
    int64_t tested, skipped; /* pairs that the gaps tested, and ruled out */
    bool with_gaps;
    bool cold; /* true until the active rows have been scored once */

    const kf_tiles *tiles;
    margins margins;
    span part;
    scorer scorer;
    operands operands;
    float *upper, *lower;
    int64_t stride; /* the floats from one tile's bounds to the next's */
    int32_t *labels;

    float *spare_bounds;
    float *scores; /* one row's scores in one tile */
    int32_t *ends; /* where each tile's rows end in `list` */
    block_space space;
    arbiter arbiter;
    moves moves;
} worker;

INLINE float *lower_bounds(const worker *w, int64_t tile) { return w->lower + tile * w->stride; }

INLINE void activate(worker *w, int i, vi mask) {
    w->active_count = append(w->active, w->active_count, lane_numbers() + i, mask);
    w->live[w->live_count] = i;
    w->live_count += bits_of(mask) != 0;
    vstore(w->radius + i, vselect(mask, vall(INFINITY), vall(-INFINITY)));
}

static void activate_all(worker *w) {
    for (int i = 0; i < w->part.count; i += LANES) {
        activate(w, i, lane_numbers() + i < (int32_t)w->part.count);
        vstore(w->upper + i, vall(-INFINITY));
    }
    /* Lanes past the last row keep these values, and so never become active. */
    for (int64_t tile = 0; tile < w->tiles->count; tile++)
        vstore(lower_bounds(w, tile) + (w->part.count - 1) / LANES * LANES, vall(0));
}

/* `loosen_tile` loosens the rows' bounds for one tile, and keeps each row's least lower bound in
 * `radius`. */
INLINE void loosen_tile(worker *w, int64_t tile, bool moved, bool with_history) {
    float *restrict lower = lower_bounds(w, tile), *restrict least = w->radius;
    const drift d = w->tiles->drift;
    for (int64_t i = 0; i < w->part.count; i += LANES) {
        vf bound = vload(lower + i);
        if (moved) {
            bound = loosened(&d, tile, bound, with_history);
            vstore(lower + i, bound);
        }
        __builtin_prefetch(lower + i + STREAM_BYTES / 2);
        vstore(least + i, vmin(bound, vload(least + i)));
    }
}

/* The factor 1 + 2^-22 outweighs the rounding of the sum. */
static void loosen_bounds(worker *w) {
    const kf_tiles *t = w->tiles;
    int count = (int)w->part.count, vector_end = count / LANES * LANES;
    float *upper = w->upper, *least = w->radius;
    for (int i = 0; i < vector_end; i += LANES)
        vstore(upper + i,
               (vload(upper + i) + gather(t->drift.steps, w->labels + i)) * (1 + 0x1p-22f));
    for (int i = vector_end; i < count; i++)
        upper[i] = (upper[i] + t->drift.steps[w->labels[i]]) * (1 + 0x1p-22f);
    for (int i = 0; i < count; i += LANES)
        vstore(least + i, vall(INFINITY));
    for (int64_t tile = 0; tile < t->count; tile++) {
        if (t->drift.tile_step[tile] == 0)
            loosen_tile(w, tile, false, false);
        else if (t->drift.history)
            loosen_tile(w, tile, true, true);
        else
            loosen_tile(w, tile, true, false);
    }
    for (int i = 0; i < count; i += LANES) {
        vi unsettled = vload(least + i) < vload(upper + i);
        if (w->with_gaps && i < vector_end && bits_of(unsettled)) {
            vi safe = unsettled & (vload(upper + i) <= gather(t->safe_radii, w->labels + i));
            w->tested += LANES / 4;
            w->skipped += __builtin_popcount(bits_of(safe));
            unsettled &= ~safe;
        }
        activate(w, i, unsettled);
    }
}

/* `enter_scores` enters a tile's two best scores for LANES consecutive rows. */
INLINE void enter_scores(top_scores *top, int32_t i, int32_t tile, vf best, vf second) {
    vf before = vload(top->best + i);
    vi improves = best < before;
    vstore(top->best_elsewhere + i,
           vselect(improves, before, vmin(best, vload(top->best_elsewhere + i))));
    vstore(top->best + i, vmin(best, before));
    vstore(top->second + i, vselect(improves, second, vload(top->second + i)));
    istore(top->tile + i, iselect(improves, iall(tile), iload(top->tile + i)));
}

INLINE void enter_score(top_scores *top, int32_t i, int32_t tile, float best, float second) {
    if (best < top->best[i]) {
        top->best_elsewhere[i] = top->best[i];
        top->best[i] = best;
        top->second[i] = second;
        top->tile[i] = tile;
    } else
        top->best_elsewhere[i] = best < top->best_elsewhere[i] ? best : top->best_elsewhere[i];
}

/* `score_list` scores rows, listed in ascending order, against a tile. LANES valid entries follow
 * the list. */
static void score_list(worker *w, int32_t tile, const int32_t *list, int64_t count) {
    const kf_tiles *t = w->tiles;
    const margins m = w->margins;
    float *lower = lower_bounds(w, tile), best[BLOCK_ROOM], second[BLOCK_ROOM], bounds[BLOCK_ROOM];
    vi stamp = iall(t->drift.stamp);
    w->scored += count;
    rows_to_score b = {list, count, w->cold, tile_slots(t, tile)};
    w->scorer.best(&w->operands, &b, (1 << t->index_bits) - 1, best, second);
    /* Where the list starts with consecutive rows, they go a vector at a time. */
    int64_t done = 0;
    for (; done + LANES <= count && list[done + LANES - 1] == list[done] + LANES - 1;
         done += LANES) {
        int32_t i = list[done];
        vstore(lower + i, stamped(lower_bound(&m, vload(best + done), vload(w->slack + i)), stamp));
        enter_scores(&w->top, i, tile, vload(best + done), vload(second + done));
    }
    for (int64_t at = done; at < count; at += LANES)
        vstore(bounds + at,
               stamped(lower_bound(&m, vload(best + at), gather(w->slack, list + at)), stamp));
    for (int64_t at = done; at < count; at++) {
        lower[list[at]] = bounds[at];
        enter_score(&w->top, list[at], tile, best[at], second[at]);
    }
}

/* With few tiles, a sweep for each is quicker than a counting sort, whose counters wait on
 * themselves. */
static void sweep_home_tiles(worker *w) {
    for (int32_t tile = 0; tile < w->tiles->count; tile++) {
        int count = 0;
        for (int v = 0, live = w->live_count; v < live; v++) {
            int i = w->live[v];
            vi wanted = (vload(w->radius + i) > 0) & (iload(w->home + i) == tile);
            count = append(w->list, count, lane_numbers() + i, wanted);
        }
        if (count) {
            pad_list(w->list, count);
            score_list(w, tile, w->list, count);
        }
    }
}

/* Scoring each row's own tile first makes its upper bound tight. */
static void score_home_tiles(worker *w) {
    const kf_tiles *t = w->tiles;
    const int32_t *tile_of = t->tile_of, *labels = w->labels;
    int32_t *ends = w->ends;
    int64_t count = w->active_count;
    for (int a = 0; a < count; a++)
        w->home[w->active[a]] = tile_of[labels[w->active[a]]];
    if (t->count * w->live_count < 2 * count) {
        sweep_home_tiles(w);
        return;
    }
    memset(ends, 0, (size_t)t->count * sizeof *ends);
    for (int a = 0; a < count; a++)
        ends[w->home[w->active[a]]]++;
    for (int32_t tile = 0, start = 0; tile < t->count; tile++) {
        start += ends[tile];
        ends[tile] = start - ends[tile];
    }
    for (int a = 0; a < count; a++) {
        int32_t *end = &ends[w->home[w->active[a]]];
        int32_t place = *end;
        *end = place + 1;
        w->list[place] = w->active[a];
    }
    pad_list(w->list, count);
    for (int32_t tile = 0, start = 0; tile < t->count; start = ends[tile++])
        if (ends[tile] > start)
            score_list(w, tile, w->list + start, ends[tile] - start);
}

INLINE vf best_upper_bound(const worker *w, int i) {
    return upper_bound(&w->margins, vload(w->top.best + i), vload(w->slack + i),
                       vload(w->operands.rows.norm + i));
}

/* `apply_gaps` removes from the list the rows for which the gaps rule out a tile, and returns the
 * list's new length. */
static int apply_gaps(worker *w, int32_t tile, int count) {
    const float *gaps = gaps_to(w->tiles, tile);
    float *lower = lower_bounds(w, tile);
    vi stamp = iall(w->tiles->drift.stamp);
    int kept = 0;
    pad_list(w->list, count);
    for (int at = 0; at < count; at += LANES) {
        int32_t rows[LANES];
        istore(rows, iload(w->list + at));
        vf gap = {0}, radius = gather(w->radius, rows);
        UNROLLED(lane, LANES)
            gap[lane] = gaps[w->anchor[rows[lane]]];
        vf bound = stamped(gap - radius, stamp);
        scatter(lower, 0, rows, LANES, bound);
        kept = append(w->list, kept, iload(rows), (bound < radius) & (lane_numbers() + at < count));
    }
    w->tested += count;
    w->skipped += count - kept;
    return kept;
}

static void score_other_tiles(worker *w) {
    int32_t index_mask = (1 << w->tiles->index_bits) - 1, size = (int32_t)w->tiles->size;
    for (int v = 0; v < w->live_count; v++) {
        int i = w->live[v];
        vstore(w->radius + i, vmin(best_upper_bound(w, i), vload(w->radius + i)));
        istore(w->anchor + i,
               iload(w->home + i) * size + ((vi)vload(w->top.best + i) & index_mask));
    }
    for (int32_t tile = 0; tile < w->tiles->count; tile++) {
        const float *lower = lower_bounds(w, tile);
        int count = 0;
        for (int v = 0, live = w->live_count; v < live; v++) {
            int i = w->live[v];
            vi wanted = (vload(lower + i) < vload(w->radius + i)) & (iload(w->home + i) != tile);
            count = append(w->list, count, lane_numbers() + i, wanted);
        }
        if (count && w->with_gaps)
            count = apply_gaps(w, tile, count);
        if (count) {
            pad_list(w->list, count);
            score_list(w, tile, w->list, count);
        }
    }
}

/* `recheck` lists every centre that could be a row's nearest, and lets the arbiter decide. */
static int32_t recheck(worker *w, int32_t i, row x) {
    const kf_tiles *t = w->tiles;
    vf limit = score_limit(&w->margins, vall(w->upper[i]), vall(w->slack[i]));
    int32_t *candidates = w->arbiter.candidates, count = 0;
    for (int64_t tile = 0; tile < t->count; tile++) {
        if (lower_bounds(w, tile)[i] >= w->upper[i])
            continue;
        rows_to_score b = {&i, 1, false, tile_slots(t, tile)};
        w->scorer.all(&w->operands, &b, w->scores);
        int32_t end = (int32_t)lesser(t->centres->k, b.slots.first + b.slots.count);
        for (int32_t at = 0; at < b.slots.count; at += LANES) {
            vi slots = lane_numbers() + at + (int32_t)b.slots.first;
            vi near = (vload(w->scores + at) <= limit) & (slots < end);
            count = append(candidates, count, slots, near);
        }
    }
    for (int c = 0; c < count; c++)
        candidates[c] = t->panels.members[candidates[c]];
    return judge(&w->arbiter, x, count);
}

/* `pick_nearest` sets the active rows' upper bounds and winning slots, and lists those that are too
 * close to call. Each row's second score becomes its lower bound for its best tile. */
static int pick_nearest(worker *w, int32_t *slots, int32_t *unsure) {
    const margins m = w->margins;
    top_scores *top = &w->top;
    int32_t index_mask = (1 << w->tiles->index_bits) - 1, size = (int32_t)w->tiles->size;
    int count = 0;
    for (int64_t v = 0; v < w->live_count; v++) {
        int i = w->live[v];
        vi active = vload(w->radius + i) > -INFINITY;
        vf best = vload(top->best + i), slack = vload(w->slack + i);
        vf upper = upper_bound(&m, best, slack, vload(w->operands.rows.norm + i));
        vf second = vload(top->second + i);
        vf next = vmin(second, vload(top->best_elsewhere + i));
        vi close = active & (next <= score_limit(&m, upper, slack));
        vstore(w->upper + i, vselect(active, upper, vload(w->upper + i)));
        vstore(top->second + i,
               stamped(lower_bound(&m, second, slack), iall(w->tiles->drift.stamp)));
        istore(slots + i, iload(top->tile + i) * size + ((vi)best & index_mask));
        if (!bits_of(close))
            continue;
        packed rows = w->operands.rows;
        close &= ~(next - best > order_margin(&m, vload(rows.error + i), vload(rows.norm + i)));
        count = append(unsure, count, lane_numbers() + i, close);
    }
    return count;
}

static void settle_rows(worker *w, bool summing) {
    const kf_tiles *t = w->tiles;
    top_scores *top = &w->top;
    int32_t *slots = w->home, *unsure = w->list, *moved = w->moves.offsets, *labels = w->labels;
    int unsure_count = pick_nearest(w, slots, unsure);
    reader r =
        read_list(t->screen->rows, w->space.space.buffer, w->part.first, unsure, unsure_count);
    for (int u = 0; u < unsure_count; u++) {
        int32_t i = unsure[u];
        slots[i] = t->slot_of[recheck(w, i, next_row(&r))];
        /* A lower bound that covers the whole tile is safe whoever has won. */
        top->second[i] = lower_bounds(w, top->tile[i])[i];
    }
    /* Without bounds every row is active, and the centres keep their order. */
    if (!t->bounds && !summing) {
        memcpy(labels, slots, (size_t)w->part.count * sizeof *labels);
        return;
    }
    const int32_t *members = t->panels.members;
    int count = 0;
    for (int64_t a = 0; a < w->active_count; a++) {
        int32_t i = w->active[a];
        lower_bounds(w, top->tile[i])[i] = top->second[i];
        moved[count] = i;
        count += members[slots[i]] != labels[i];
    }
    for (int m = 0; m < count; m++) {
        w->moves.from[m] = labels[moved[m]];
        int32_t label = members[slots[moved[m]]];
        labels[moved[m]] = label;
        w->moves.to[m] = label;
    }
    w->moves.count = count;
}
