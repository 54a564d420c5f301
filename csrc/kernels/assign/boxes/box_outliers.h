/* This file marks every row that may lie `min_distance` or more from its centre, by the boxes'
 * corners. */
#pragma once

#include "box_tree.h"

typedef struct {
    const kf_boxes *boxes;
    int32_t *labels;
    float limit; /* in the frame */
    bool *marks;
    const float *centres; /* in the frame, column by column */
    int64_t k;
} box_outlier_pass;

INLINE vi may_be_outlier(const box_outlier_pass *pass, const box *bounds, vf score) {
    return upper_bound(&pass->boxes->margins, score, vall(bounds->slack), vall(0)) >= pass->limit;
}

/* `box_may_hold_outlier` returns whether a box with one owner may hold such a row. The box's
 * farthest corner decides that. */
INLINE bool box_may_hold_outlier(const box_outlier_pass *pass, const box *bounds, term_kind kind) {
    const kf_boxes *b = pass->boxes;
    vf score = farthest_corner(bounds, pass->centres + bounds->owner, pass->k, (int)b->rows->d,
                               b->margins.p, kind);
    return may_be_outlier(pass, bounds, score)[0];
}

INLINE void mark_leaf(const box_outlier_pass *pass, int64_t leaf, term_kind kind) {
    const kf_boxes *b = pass->boxes;
    const box *bounds = &b->levels[0][leaf];
    int32_t owner = bounds->owner;
    if (owner != MIXED && !box_may_hold_outlier(pass, bounds, kind))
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
        found |= (uint64_t)bits_of(may_be_outlier(pass, bounds, score)) << i;
    }
    for (found &= ~0ULL >> (64 - places.count); found; found &= found - 1) {
        int i = __builtin_ctzll(found);
        pass->marks[b->order[places.first + i]] = true;
        pass->labels[b->order[places.first + i]] = owner == MIXED ? labels[i] : owner;
    }
}

static void box_outliers_task(void *context, int64_t task, int thread) {
    (void)thread;
    const box_outlier_pass *pass = context;
    span leaves = span_of(task, TASK_ROWS / LEAF_ROWS, pass->boxes->counts[0]);
    for (int64_t leaf = leaves.first; leaf < leaves.first + leaves.count; leaf++)
        WITH_TERM(pass->boxes->rows->p, mark_leaf, pass, leaf);
}

static void mark_by_boxes(kf_job *job, const kf_boxes *b, const kf_centres *centres,
                          kf_ledger *ledger, double min_distance, bool *marks) {
    float *columns = SCRATCH(job, float, centres->k * b->rows->d);
    for (int64_t c = 0; c < centres->k && !failed(job); c++)
        put_in_columns(b, centres, c, columns + c, centres->k);
    box_outlier_pass pass = {b,     ledger->labels, limit_in(b->frame, min_distance),
                             marks, columns,        centres->k};
    kf_parallel(job, b->counts[TASK_LEVEL], box_outliers_task, &pass);
}
