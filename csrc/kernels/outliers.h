/* Marks every row that may lie `floor` or more from its centre, by the bounds that a path keeps. */
#pragma once

#include "box_tree.h"
#include "tile_set.h"

typedef struct {
    const kf_tiles *tiles;
    const kf_boxes *boxes;
    int32_t *labels;
    double floor;
    float limit; /* in the frame, and a little under */
    bool *marks;
    per_thread buffers;
    const float *centres; /* in the frame, column by column */
    int64_t k;
} outlier_pass;

INLINE float limit_in(frame f, double floor) { return (float)(floor * f.scale * (1 - 0x1p-20)); }

/* Bounds loosen as centres move, so rows that they do not clear are measured, and tightened. */
static void tile_outliers_task(void *context, int64_t block, int thread) {
    const outlier_pass *pass = context;
    const kf_tiles *t = pass->tiles;
    const kf_rows *rows = t->screen->rows;
    span part = span_of(block, t->screen->block, rows->n);
    float *upper = t->bounds + block * bounds_stride(t->screen) * (t->count + 1);
    int32_t list[MAX_BLOCK + LANES], count = 0;
    for (int i = 0; i < part.count; i += LANES)
        count =
            append(list, count, lane_numbers() + i,
                   (vload(upper + i) >= pass->limit) & (lane_numbers() + i < (int32_t)part.count));
    reader r = read_list(rows, own(pass->buffers, thread), part.first, list, count);
    for (int c = 0; c < count; c++) {
        int64_t i = part.first + list[c];
        double distance = exact_distance(rows, next_row(&r), t->centres, pass->labels[i]);
        float tight = in_frame_above(&t->drift, distance) + 0x1p-30f;
        upper[list[c]] = tight < upper[list[c]] ? tight : upper[list[c]];
        pass->marks[i] = distance >= pass->floor;
    }
}

static void mark_by_tiles(kf_job *job, const kf_tiles *t, const kf_ledger *ledger, double floor,
                          bool *marks) {
    const kf_screen *s = t->screen;
    outlier_pass pass = {t,
                         NULL,
                         ledger->labels,
                         floor,
                         limit_in(s->frame, floor),
                         marks,
                         .buffers = take_buffers(job, s->rows)};
    kf_parallel(job, parts_of(s->rows->n, s->block), tile_outliers_task, &pass);
}

INLINE vi may_reach(const outlier_pass *pass, const box *bounds, vf score) {
    return upper_bound(&pass->boxes->margins, score, vall(bounds->slack), vall(0)) >= pass->limit;
}

/* Whether a box with one owner may hold such a row: its farthest corner tells. */
INLINE bool box_may_reach(const outlier_pass *pass, const box *bounds, term_kind kind) {
    vf score = {0};
    for (int64_t j = 0; j < pass->boxes->rows->d; j++) {
        vf at = vall(pass->centres[j * pass->k + bounds->owner]);
        score = add_rough_term(score, vmax(at - bounds->low[j], bounds->high[j] - at),
                               pass->boxes->margins.p, kind);
    }
    return may_reach(pass, bounds, score)[0];
}

INLINE void mark_leaf(const outlier_pass *pass, int64_t leaf, term_kind kind) {
    const kf_boxes *b = pass->boxes;
    const box *bounds = &b->levels[0][leaf];
    int32_t owner = bounds->owner;
    if (owner != MIXED && !box_may_reach(pass, bounds, kind))
        return;
    span places = leaf_rows(b, leaf);
    const float *points = b->points + places.first * b->rows->d;
    const int32_t *labels = b->labels + places.first;
    uint64_t found = 0;
    for (int i = 0; i < LEAF_ROWS; i += LANES) {
        vf score = {0};
        for (int64_t j = 0; j < b->rows->d; j++) {
            const float *column = pass->centres + j * pass->k;
            vf at = owner == MIXED ? gather(column, labels + i) : vall(column[owner]);
            score =
                add_rough_term(score, vload(points + j * LEAF_ROWS + i) - at, b->margins.p, kind);
        }
        found |= (uint64_t)bits_of(may_reach(pass, bounds, score)) << i;
    }
    for (found &= ~0ULL >> (64 - places.count); found; found &= found - 1) {
        int i = __builtin_ctzll(found);
        pass->marks[b->order[places.first + i]] = true;
        pass->labels[b->order[places.first + i]] = owner == MIXED ? labels[i] : owner;
    }
}

static void box_outliers_task(void *context, int64_t task, int thread) {
    (void)thread;
    const outlier_pass *pass = context;
    span leaves = span_of(task, TASK_ROWS / LEAF_ROWS, pass->boxes->counts[0]);
    for (int64_t leaf = leaves.first; leaf < leaves.first + leaves.count; leaf++)
        WITH_TERM(pass->boxes->rows->p, mark_leaf, pass, leaf);
}

static void mark_by_boxes(kf_job *job, const kf_boxes *b, const kf_centres *centres,
                          kf_ledger *ledger, double floor, bool *marks) {
    float *columns = SCRATCH(job, float, centres->k * b->rows->d);
    for (int64_t c = 0; c < centres->k && !failed(job); c++)
        put_in_columns(b, centres, c, columns + c, centres->k);
    outlier_pass pass = {NULL,
                         b,
                         ledger->labels,
                         floor,
                         limit_in(b->frame, floor),
                         marks,
                         .centres = columns,
                         .k = centres->k};
    kf_parallel(job, b->counts[TASK_LEVEL], box_outliers_task, &pass);
}
