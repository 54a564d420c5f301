/* This file orders centres so that each tile holds similar ones, by splitting them in two again and
 * again. */
#pragma once

#include "../../screen/frame.h"

typedef struct {
    double position;
    int32_t centre;
} projection;

typedef struct {
    const kf_centres *centres;
    frame frame;
    int64_t tile_size;
    projection *order;
    const span *parts; /* the parts of the order that this level splits */
    per_thread directions;
} grouping_pass;

INLINE int64_t left_half(int64_t count, int64_t tile_size) {
    return lesser(count, parts_of(count, tile_size) / 2 * tile_size);
}

/* `select_lowest` moves the `left` lowest positions to the front (Hoare's selection). */
static void select_lowest(projection *items, int64_t count, int64_t left) {
    for (int64_t low = 0, high = count - 1; low < high;) {
        double pivot = items[left].position;
        int64_t i = low, j = high;
        while (i <= j) {
            while (items[i].position < pivot)
                i++;
            while (items[j].position > pivot)
                j--;
            if (i <= j) {
                projection swapped = items[i];
                items[i] = items[j];
                i++;
                items[j] = swapped;
                j--;
            }
        }
        low = j < left ? i : low;
        high = left < i ? j : high;
    }
}

/* `split_task` runs balanced 2-means. It projects the centres on the line between the halves'
 * means, and splits them there. */
static void split_task(void *context, int64_t task, int thread) {
    const grouping_pass *pass = context;
    projection *items = pass->order + pass->parts[task].first;
    int64_t count = pass->parts[task].count, left = left_half(count, pass->tile_size);
    int64_t width = pass->centres->width;
    double *direction = own(pass->directions, thread);
    for (int round = 0; round < GROUPING_ROUNDS; round++) {
        memset(direction, 0, (size_t)width * sizeof(double));
        for (int64_t i = 0; i < count; i++) {
            const double *c = centre_values(pass->centres, items[i].centre);
            double share = i < left ? -1.0 / (double)left : 1.0 / (double)(count - left);
            for (int64_t j = 0; j < width; j += DOUBLES)
                dstore(direction + j, dload(direction + j) + centred(pass->frame, c, j) * share);
        }
        for (int64_t i = 0; i < count; i++) {
            const double *c = centre_values(pass->centres, items[i].centre);
            vd dot = {0};
            for (int64_t j = 0; j < width; j += DOUBLES)
                dot += centred(pass->frame, c, j) * dload(direction + j);
            items[i].position = isnan(sum_lanes(dot)) ? 0 : sum_lanes(dot);
        }
        select_lowest(items, count, left);
    }
}

/* Only the last tile may be short. */
static void group_centres(kf_job *job, const kf_centres *centres, frame f, int64_t tile_size,
                          int32_t *members) {
    int64_t k = centres->k, tiles = parts_of(k, tile_size), done = 0, listed = tiles > 1;
    span *parts = SCRATCH(job, span, tiles);
    grouping_pass pass = {centres,   f,
                          tile_size, SCRATCH(job, projection, k),
                          parts,     take_per_thread(job, centres->width, sizeof(double))};
    if (failed(job))
        return;
    for (int32_t j = 0; j < k; j++)
        pass.order[j] = (projection){0, j};
    parts[0] = (span){0, k};
    while (done < listed) {
        pass.parts = parts + done;
        kf_parallel(job, listed - done, split_task, &pass);
        for (int64_t level_end = listed; done < level_end; done++) {
            int64_t left = left_half(parts[done].count, tile_size);
            if (left > tile_size)
                parts[listed++] = (span){parts[done].first, left};
            if (parts[done].count - left > tile_size)
                parts[listed++] = (span){parts[done].first + left, parts[done].count - left};
        }
    }
    for (int64_t slot = 0; slot < k; slot++)
        members[slot] = pass.order[slot].centre;
}

/* `group_by_shift` orders centres by how far they last moved, so that fast ones loosen few tiles'
 * bounds. */
static void group_by_shift(kf_job *job, const kf_centres *centres, int32_t *members) {
    projection *order = SCRATCH(job, projection, centres->k);
    if (failed(job))
        return;
    for (int32_t j = 0; j < centres->k; j++)
        order[j] = (projection){centres->shifts[j], j};
    qsort(order, (size_t)centres->k, sizeof *order, compare_doubles);
    for (int64_t slot = 0; slot < centres->k; slot++)
        members[slot] = order[slot].centre;
}
