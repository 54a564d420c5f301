/* This file marks every row that may lie `min_distance` or more from its centre, by the tiles'
 * bounds. */
#pragma once

#include "tile_set.h"

typedef struct {
    const kf_tiles *tiles;
    const int32_t *labels;
    double min_distance;
    float limit; /* in the frame */
    bool *marks;
    per_thread buffers;
} tile_outlier_pass;

/* Bounds loosen as centres move, so rows that they do not clear are measured, and their bounds are
 * tightened. */
static void tile_outliers_task(void *context, int64_t block, int thread) {
    const tile_outlier_pass *pass = context;
    const kf_tiles *t = pass->tiles;
    const kf_rows *rows = t->screen->rows;
    span part = span_of(block, t->screen->block, rows->n);
    float *upper = block_bounds(t, block);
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
        pass->marks[i] = distance >= pass->min_distance;
    }
}

static void mark_by_tiles(kf_job *job, const kf_tiles *t, const kf_ledger *ledger,
                          double min_distance, bool *marks) {
    const kf_screen *s = t->screen;
    tile_outlier_pass pass = {t,
                              ledger->labels,
                              min_distance,
                              limit_in(s->frame, min_distance),
                              marks,
                              .buffers = take_buffers(job, s->rows)};
    kf_parallel(job, parts_of(s->rows->n, s->block), tile_outliers_task, &pass);
}
