/* This file assigns rows by tiles of similar centres, a block of rows at a time.
 *
 * A row keeps an upper bound on the distance to its centre and, for each tile, a lower bound on the
 * distance to the tile's other centres (as in Yinyang k-means, Ding et al. 2015). After the bounds
 * are loosened by how far the centres moved, each tile scores the rows it could still win. Rows
 * whose two best scores are too close to call go to the arbiter. */
#pragma once

#include "../recheck_budget.h"
#include "tile_block.h"

typedef struct {
    kf_job *job;
    const kf_tiles *tiles;
    const kf_ledger *ledger;
    worker *workers;
    recheck_budget budget;
} tiles_pass;

static void tiles_task(void *context, int64_t block, int thread) {
    tiles_pass *pass = context;
    const kf_tiles *t = pass->tiles;
    const kf_screen *s = t->screen;
    worker *w = &pass->workers[thread];
    bool pruning = t->bounds && t->started;
    w->part = span_of(block, s->block, s->rows->n);
    w->labels = pass->ledger->labels + w->part.first;
    w->upper = t->bounds ? block_bounds(t, block) : w->spare_bounds;
    w->lower = w->upper + w->stride;
    w->live_count = 0;
    w->active_count = 0;
    if (pruning)
        loosen_bounds(w);
    else
        activate_all(w);
    if (w->active_count == 0)
        return;

    w->operands.rows = packed_block(s, &w->space, block, w->active, w->active_count);
    for (int v = 0; v < w->live_count; v++) {
        int i = w->live[v];
        vstore(w->slack + i, slack_of(&w->margins, vload(w->operands.rows.error + i),
                                      vload(w->operands.rows.norm + i)));
        vstore(w->top.best + i, vall(2 * NO_SCORE));
        __builtin_prefetch(w->operands.rows.step + i);
    }
    pad_list(w->active, w->active_count);
    w->cold = block < s->cached && (t->started || t->regroup) && !s->values;
    for (int a = 0; w->cold && a < lesser(w->active_count, LOOK_AHEAD); a++)
        __builtin_prefetch(w->operands.rows.words + w->active[a] * s->words);
    if (pruning && t->count > 1) {
        score_home_tiles(w);
        w->cold = false;
        score_other_tiles(w);
    } else
        for (int32_t tile = 0; tile < t->count; tile++) {
            if (tile % 16 == 15 && kf_stopped(pass->job, thread))
                return;
            score_list(w, tile, w->active, w->active_count);
            w->cold = false;
        }
    settle_rows(w, pass->ledger->totals);
    apply_moves(s->rows, pass->ledger, thread, w->space.space.buffer, w->part.first, &w->moves);
    enforce_budget(&pass->budget, &w->arbiter, w->part);
}

/* `pause_is_over` counts one pass off the gaps' pause, and returns whether none was left. */
INLINE bool pause_is_over(kf_tiles *t) {
    int left = t->gap_pause;
    t->gap_pause = left - 1;
    return left <= 0;
}

static void assign_by_tiles(kf_job *job, kf_tiles *t, kf_ledger *ledger, bool random_ties,
                            double max_rechecks) {
    const kf_screen *s = t->screen;
    if (t->regroup) {
        group_by_shift(job, t->centres, t->panels.members);
        index_members(t);
        t->started = false;
        t->counts.regroupings++;
    }
    fill_panels(job, s, &t->panels, t->centres, !t->started);
    if (t->bounds)
        measure_drift(job, &t->drift, s->rows, t->panels.members, t->size, !t->started);
    bool with_gaps = t->gaps && t->started && pause_is_over(t);
    if (with_gaps)
        measure_gaps(job, t);
    tiles_pass pass = {job, t, ledger, .budget = {.max_rechecks = max_rechecks}};
    pass.workers = TAKE_ZEROED(job, &job->scratch, worker, job->threads);
    for (int thread = 0; thread < job->threads && !failed(job); thread++) {
        worker *w = &pass.workers[thread];
        w->tiles = t;
        w->with_gaps = with_gaps;
        w->stride = bounds_stride(s);
        w->margins = screen_margins(s, t->panels.error, t->index_bits);
        w->spare_bounds = SCRATCH(job, float, t->bounds ? 0 : w->stride * (t->count + 1));
        w->scorer = scorer_for(s, &t->panels);
        w->operands = operands_of(s, (packed){0}, &t->panels);
        w->scores = SCRATCH(job, float, t->size + LANES);
        w->ends = SCRATCH(job, int32_t, t->count);
        w->space = new_block_space(job, s);
        w->arbiter = new_arbiter(job, s->rows, t->centres, random_ties);
        w->moves = new_moves(job, s->block);
    }
    kf_parallel(job, parts_of(s->rows->n, s->block), tiles_task, &pass);
    int64_t scored = 0, tested = 0, skipped = 0, k = t->centres->k;
    for (worker *w = pass.workers; !failed(job) && w < pass.workers + job->threads; w++) {
        scored += w->scored;
        tested += w->tested;
        skipped += w->skipped;
    }
    t->counts.reused_stamps += t->drift.history && t->drift.passes >= STAMPS;
    t->counts.gap_passes += with_gaps;
    t->counts.gap_skips += skipped;
    t->counts.threads = job->team;
    /* A test takes about 3 cycles. Scoring a row in a tile takes about 10, and one more for each
     * vector. */
    if (with_gaps && (skipped - k * t->count) * (10 + s->words * t->size / LANES) < 3 * tested)
        t->gap_pause = GAP_PAUSE;
    t->regroup = t->bounds && t->started && t->count >= REGROUP_TILES &&
                 100 * scored > REGROUP_PERCENT * s->rows->n * t->count;
    t->started = true;
    end_screened_pass(job, ledger);
}
