/* Lower bounds on the distance from each centre to each tile's other centres. A row within r of a
 * centre is at least the gap less r from that tile (Elkan 2003), however far the tile has drifted.
 */
#pragma once

#include "tile_set.h"

typedef struct {
    const kf_tiles *tiles;
    kf_rows matrix;
    margins margins;
    per_thread buffers, floats, memory;
} gap_pass;

static void gap_task(void *context, int64_t task, int thread) {
    const gap_pass *pass = context;
    const kf_tiles *t = pass->tiles;
    span part = span_of(task, GAP_CENTRES, t->centres->k);
    const int32_t *members = t->panels.members + part.first;
    packed rows = packed_at(own(pass->memory, thread), GAP_CENTRES);
    reader r = read_list(&pass->matrix, own(pass->buffers, thread), 0, members, part.count);
    pack(t->screen, r, NULL, own(pass->floats, thread), rows);
    int32_t list[GAP_CENTRES + LIST_ROOM];
    for (int32_t i = 0; i < part.count; i++)
        list[i] = i;
    pad_list(list, part.count);
    operands o = operands_of(t->screen, rows, &t->panels);
    int32_t mask = (1 << t->index_bits) - 1;
    for (int64_t tile = 0; tile < t->count; tile++) {
        float best[GAP_CENTRES], second[GAP_CENTRES];
        bout b = {list, part.count, false, tile_slots(t, tile)};
        scorer_for(t->screen, &t->panels).best(&o, &b, mask, best, second);
        for (int32_t i = 0; i < part.count; i += LANES) {
            vf score = vload(best + i);
            vi itself = ((vi)score & mask) + (int32_t)b.slots.first ==
                        lane_numbers() + i + (int32_t)part.first;
            vf slack = slack_of(&pass->margins, vload(rows.error + i), vload(rows.norm + i));
            vstore(gaps_to(t, tile) + part.first + i,
                   lower_bound(&pass->margins, vselect(itself, vload(second + i), score), slack));
        }
    }
    for (int64_t i = 0; i < part.count; i++) {
        float least = INFINITY;
        for (int64_t tile = 0; tile < t->count; tile++)
            least = fminf(least, gaps_to(t, tile)[part.first + i]);
        t->territory[members[i]] = least / 2;
    }
}

/* For panels that are up to date. */
static void measure_gaps(kf_job *job, const kf_tiles *t) {
    const kf_screen *s = t->screen;
    gap_pass pass = {t, centres_as_rows(t->centres, s->rows),
                     .margins = screen_margins(s, t->panels.error, t->index_bits)};
    pass.buffers = take_buffers(job, &pass.matrix);
    pass.floats = take_per_thread(job, pack_room(s), sizeof(float));
    pass.memory = take_per_thread(job, packed_bytes(s, GAP_CENTRES), 1);
    kf_parallel(job, parts_of(t->centres->k, GAP_CENTRES), gap_task, &pass);
}
