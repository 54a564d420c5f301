/* This file assigns rows to few centres by Euclidean distance, with the rows across the lanes.
 *
 * Every row is scored against every centre as |c|^2 - 2 x.c in float32. No lane idles and no sum
 * crosses the lanes, which costs less than keeping bounds would. docs/how-it-works.md has the proof
 * of the limit that decides which centres go to the arbiter. */
#pragma once

#include "../exact/costs.h"
#include "../screen/bundle_pack.h"
#include "../screen/pack.h"
#include "recheck_budget.h"

struct kf_bundles {
    const kf_rows *rows;
    frame frame;
    int64_t block; /* rows, in whole bundles */
    float *cache;  /* NULL, or every bundle; a block is packed on first use */
    bool *ready;
    float *cost_bounds; /* NULL, or by row: at least its squared distance from its last centre */
};

static kf_bundles *new_bundles(kf_job *job, kf_arena *arena, const kf_rows *rows, bool cached,
                               bool bounded) {
    kf_bundles *b = TAKE(job, arena, kf_bundles, 1);
    if (failed(job))
        return NULL;
    int64_t block = lesser(lesser(task_size(2 * rows->d), MAX_BLOCK), 1 + rows->n / 16);
    *b = (kf_bundles){rows, find_frame(job, arena, rows), .block = round_up(block, BUNDLE_ROWS)};
    if (cached) {
        b->cache = TAKE(job, arena, float, parts_of(rows->n, BUNDLE_ROWS) * bundle_length(rows));
        b->ready = TAKE_ZEROED(job, arena, bool, parts_of(rows->n, b->block));
    }
    if (bounded)
        b->cost_bounds = TAKE(job, arena, float, round_up(rows->n, BUNDLE_ROWS));
    return b;
}

/* `factor_table` holds the centres in the frame. */
typedef struct {
    int64_t k, d, width;
    float *factors; /* -2 c, one centre after another */
    float *norms;
    float longest;
} factor_table;

static factor_table factors_of(kf_job *job, const kf_bundles *b, const kf_centres *centres) {
    factor_table t = {centres->k, b->rows->d, .width = round_up(b->rows->d, LANES)};
    t.factors = SCRATCH(job, float, t.k *t.width + 2 * LANES);
    t.norms = SCRATCH(job, float, t.k);
    for (int64_t c = 0; c < t.k && !failed(job); c++) {
        float *factors = t.factors + c * t.width;
        for (int64_t j = 0; j < t.d; j += LANES)
            vstore(factors + j, -2 * in_frame(b->frame, centre_row(centres, c), j));
        t.norms[c] = (float)(precise_norm(factors, t.d) / 4);
        t.longest = t.norms[c] > t.longest ? t.norms[c] : t.longest;
    }
    t.longest = sqrtf(t.longest);
    return t;
}

/* `score_bundle` scores `count` centres from `first`, and keeps each row's least. Meanwhile it
 * prefetches from `ahead`, by `step` bytes a column. */
INLINE void score_bundle(factor_table t, const float *bundle, int64_t first, int count,
                         float *scores, vf least[BUNDLE_VECTORS], const char **ahead,
                         int64_t step) {
    vf sums[BUNDLE_CENTRES][BUNDLE_VECTORS];
    UNROLLED(c, count)
        UNROLLED(v, BUNDLE_VECTORS)
            sums[c][v] = vall(t.norms[first + c]);
    const float *factors = t.factors + first * t.width;
    int64_t j = 0;
    do {
        bundle += BUNDLE_ROWS;
        __builtin_prefetch(*ahead);
        *ahead += step;
        vf x[BUNDLE_VECTORS];
        UNROLLED(v, BUNDLE_VECTORS)
            x[v] = (vf)in_register((vi)vload(bundle + v * LANES));
        UNROLLED(c, count)
            UNROLLED(v, BUNDLE_VECTORS)
                sums[c][v] = vfma(x[v], vall(factors[c * t.width + j]), sums[c][v]);
        j++;
    } while (j < t.d);
    UNROLLED(c, count)
        UNROLLED(v, BUNDLE_VECTORS) {
            vstore(scores + (first + c) * BUNDLE_ROWS + v * LANES, sums[c][v]);
            least[v] = vmin(sums[c][v], least[v]);
        }
}

INLINE float bundle_rounding(int64_t d) { return (float)(d + 8) * 0x1.1p-24f; }

/* A centre that scores above `bundle_limit` is not the nearest. For a row that is too far out, the
 * limit rules out no centre. */
INLINE vf bundle_limit(factor_table t, vf least, vf norm) {
    vf by_row = 16 * norm + 6 * least, by_centres = (4 * vsqrt(norm) + 2 * t.longest) * t.longest;
    vf uncertainty = (vmin(by_row, by_centres) + 0x1p-20f * norm) * bundle_rounding(t.d);
    return vselect(norm + vabs(least) < NEAR * NEAR, least + (uncertainty + 0x1p-50f),
                   vall(INFINITY));
}

/* For each centre within the limit, a row's candidate sum gains this constant and the centre's
 * index. The sum fits 32 bits for k up to 2^14. */
enum { ONE_CENTRE = 1 << 16 };

/* `screen_bundle` gives each row its only candidate, or some number from ONE_CENTRE up. It returns
 * whether any row has several. The scores are followed by the limits. */
static __attribute__((noinline)) bool screen_bundle(const factor_table *table, const float *bundle,
                                                    float *scores, int32_t *found,
                                                    const char *ahead, int64_t step) {
    const factor_table t = *table;
    vf least[BUNDLE_VECTORS], limits[BUNDLE_VECTORS];
    vi candidate_sums[BUNDLE_VECTORS], all = {0}, mark = iall(ONE_CENTRE);
    UNROLLED(v, BUNDLE_VECTORS) {
        least[v] = vall(INFINITY);
        candidate_sums[v] = -mark;
    }
    int64_t first = 0;
    for (; first + BUNDLE_CENTRES <= t.k; first += BUNDLE_CENTRES)
        score_bundle(t, bundle, first, BUNDLE_CENTRES, scores, least, &ahead, step);
    UNROLLED(rest, BUNDLE_CENTRES - 1)
        if (t.k - first == rest + 1)
            score_bundle(t, bundle, first, rest + 1, scores, least, &ahead, step);
    UNROLLED(v, BUNDLE_VECTORS) {
        limits[v] = bundle_limit(t, least[v], vload(bundle + v * LANES));
        vstore(scores + t.k * BUNDLE_ROWS + v * LANES, limits[v]);
    }
    for (int64_t c = 0; c < t.k; c++, mark += 1)
        UNROLLED(v, BUNDLE_VECTORS)
            candidate_sums[v] += ~(vload(scores + c * BUNDLE_ROWS + v * LANES) > limits[v]) & mark;
    UNROLLED(v, BUNDLE_VECTORS) {
        istore(found + v * LANES, candidate_sums[v]);
        all |= candidate_sums[v];
    }
    return bits_of(all >= ONE_CENTRE) != 0;
}

typedef struct {
    _Alignas(64) arbiter arbiter;
    moves moves;
    double *buffer, *row_buffer;
    float *stage, *bundle, *scores;
} bundle_worker;

typedef struct {
    const kf_bundles *bundles;
    const kf_ledger *ledger;
    factor_table table;
    bundle_worker *workers;
    int64_t packed_step, given_step; /* prefetching strides, to fetch a bundle ahead */
    cost_pass costs;                 /* used only if costs are wanted */
    recheck_budget budget;
} bundles_pass;

static int32_t judge_in_bundle(bundle_worker *w, int64_t i, int64_t place) {
    arbiter *a = &w->arbiter;
    const float *scores = w->scores + place;
    int64_t k = a->centres->k, count = 0;
    for (int32_t c = 0; c < k; c++) {
        a->candidates[count] = c;
        count += !(scores[c * BUNDLE_ROWS] > scores[k * BUNDLE_ROWS]);
    }
    return judge(a, read_one(a->rows, w->row_buffer, i), count);
}

/* A row's centre scores within its limit, and that score is off by at most the rounding times
 * 5 |x|^2 + 3 D. */
INLINE void store_cost_bounds(float *cost_bounds, const float *limits, const float *norms,
                              float rounding) {
    for (int i = 0; i < BUNDLE_ROWS; i += LANES)
        vstore(cost_bounds + i,
               (vload(limits + i) + vload(norms + i) * (1 + 8 * rounding)) * (1 + 4 * rounding));
}

static void bundles_task(void *context, int64_t block, int thread) {
    bundles_pass *pass = context;
    const kf_bundles *b = pass->bundles;
    const kf_rows *rows = b->rows;
    bundle_worker *w = &pass->workers[thread];
    span part = span_of(block, b->block, rows->n);
    int64_t length = bundle_length(rows);
    bool ready = b->cache && b->ready[block];
    bundler source = ready ? (bundler){0} : new_bundler(rows, b->frame, part, w->buffer, w->stage);
    int32_t found[MAX_BLOCK + 2 * BUNDLE_ROWS];
    for (int64_t first = 0; first < part.count; first += BUNDLE_ROWS) {
        int64_t i = part.first + first;
        float *bundle = b->cache ? b->cache + i / BUNDLE_ROWS * length : w->bundle;
        if (!ready)
            pack_bundle(&source, bundle);
        const char *ahead = ready ? (const char *)(bundle + 2 * length)
                                  : rows->data + (i + 2 * BUNDLE_ROWS) * rows->row_stride;
        if (screen_bundle(&pass->table, bundle, w->scores, found + first, ahead,
                          ready ? pass->packed_step : pass->given_step))
            for (int64_t place = 0; place < lesser(BUNDLE_ROWS, part.count - first); place++)
                if (found[first + place] >= ONE_CENTRE)
                    found[first + place] = judge_in_bundle(w, i + place, place);
        if (b->cost_bounds)
            store_cost_bounds(b->cost_bounds + i, w->scores + pass->table.k * BUNDLE_ROWS, bundle,
                              bundle_rounding(rows->d));
    }
    if (b->cache)
        b->ready[block] = true;
    int32_t *labels = pass->ledger->labels + part.first;
    if (pass->ledger->totals)
        note_changes(&w->moves, labels, found, part.count);
    else
        memcpy(labels, found, (size_t)part.count * sizeof *labels);
    apply_moves(rows, pass->ledger, thread, w->buffer, part.first, &w->moves);
    if (pass->costs.out)
        cost_task(&pass->costs, block, thread);
    enforce_budget(&pass->budget, &w->arbiter, part);
}

static void assign_by_bundles(kf_job *job, kf_bundles *b, const kf_centres *centres,
                              kf_ledger *ledger, bool random_ties, double max_rechecks,
                              double *costs) {
    const kf_rows *rows = b->rows;
    int64_t steps = parts_of(centres->k, BUNDLE_CENTRES) * rows->d;
    bool adjacent = plain_rows(rows) && !rows_lie_apart(rows);
    bundles_pass pass = {b,
                         ledger,
                         factors_of(job, b, centres),
                         SCRATCH(job, bundle_worker, job->threads),
                         parts_of(4 * bundle_length(rows), steps),
                         adjacent ? parts_of(BUNDLE_ROWS * rows->row_stride, steps) : 0,
                         .budget = {.max_rechecks = max_rechecks}};
    if (costs)
        pass.costs = new_cost_pass(job, rows, centres, ledger->labels, costs, b->block);
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.workers[t] = (bundle_worker){new_arbiter(job, rows, centres, random_ties),
                                          new_moves(job, b->block),
                                          SCRATCH(job, double, buffer_length(rows)),
                                          SCRATCH(job, double, padded_width(rows)),
                                          SCRATCH(job, float, LANES *pass.table.width),
                                          SCRATCH(job, float, bundle_length(rows)),
                                          SCRATCH(job, float, (centres->k + 1) * BUNDLE_ROWS)};
    kf_parallel(job, parts_of(rows->n, b->block), bundles_task, &pass);
    end_screened_pass(job, ledger);
    if (costs)
        total_costs(job, pass.costs);
}

typedef struct {
    const kf_bundles *bundles;
    float limit;
    bool *marks;
} bundle_outlier_pass;

static void bundle_outliers_task(void *context, int64_t task, int thread) {
    (void)thread;
    const bundle_outlier_pass pass = *(const bundle_outlier_pass *)context;
    span part = span_of(task, TASK_WORK, pass.bundles->rows->n);
    const float *restrict cost_bounds = pass.bundles->cost_bounds;
    for (int64_t i = part.first; i < part.first + part.count; i++)
        pass.marks[i] = !(cost_bounds[i] < pass.limit);
}

static void mark_by_bundles(kf_job *job, const kf_bundles *b, double min_distance, bool *marks) {
    float limit = limit_in(b->frame, min_distance);
    bundle_outlier_pass pass = {b, limit * limit, marks};
    kf_parallel(job, parts_of(b->rows->n, TASK_WORK), bundle_outliers_task, &pass);
}
