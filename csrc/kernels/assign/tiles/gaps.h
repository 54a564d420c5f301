/* Gaps are lower bounds on the distance from each centre to each tile's other centres. A row within
 * r of a centre is at least the gap less r from that tile (Elkan 2003), however far the tile has
 * drifted. */
#pragma once

#include "tile_set.h"

typedef struct {
    const kf_tiles *tiles;
    centre_packer packer;
    margins margins;
} gap_pass;

static void gap_task(void *context, int64_t task, int thread) {
    const gap_pass *pass = context;
    const kf_tiles *t = pass->tiles;
    span part = span_of(task, PACKED_CENTRES, t->centres->k);
    const int32_t *members = t->panels.members + part.first;
    packed rows = room_of(&pass->packer, thread);
    pack_centres(&pass->packer, thread, members, part.count, NULL, rows);
    int32_t list[PACKED_CENTRES + LIST_ROOM];
    for (int32_t i = 0; i < part.count; i++)
        list[i] = i;
    pad_list(list, part.count);
    operands o = operands_of(t->screen, rows, &t->panels);
    int32_t mask = (1 << t->index_bits) - 1;
    for (int64_t tile = 0; tile < t->count; tile++) {
        float best[PACKED_CENTRES], second[PACKED_CENTRES];
        rows_to_score b = {list, part.count, false, tile_slots(t, tile)};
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
        t->safe_radii[members[i]] = least / 2;
    }
}

/* `measure_gaps` needs the panels to be up to date. */
static void measure_gaps(kf_job *job, const kf_tiles *t) {
    const kf_screen *s = t->screen;
    gap_pass pass = {t, new_centre_packer(job, s, t->centres),
                     screen_margins(s, t->panels.error, t->index_bits)};
    kf_parallel(job, parts_of(t->centres->k, PACKED_CENTRES), gap_task, &pass);
}
