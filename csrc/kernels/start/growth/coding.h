/* Codes a sample of the rows as bytes, in a random order. */
#pragma once

#include "../search/points.h"
#include "codes.h"

typedef struct {
    kf_screen screen;
    codes x;
    const int32_t *sample, *places;
    uint32_t *hashes;
    int64_t size;
    per_thread buffers, floats;
} coding;

static uint32_t hash_of_code(const codes *x, int64_t i) {
    vu mixed = (vu)lane_numbers();
    for (int64_t w = 0; w < x->words; w += LANES)
        mixed = (mixed ^ mixed >> 15 ^ (vu)iload(code_of(x, i) + w)) * 0x9e3779b1u;
    uint64_t hash = hash_value(x->rows.step[i], 0);
    UNROLLED(lane, LANES)
        hash += (uint64_t)mixed[lane] << lane;
    return (uint32_t)scramble(hash);
}

static void coding_task(void *context, int64_t task, int thread) {
    const coding *pass = context;
    const kf_screen *s = &pass->screen;
    span part = span_of(task, pass->size, pass->x.n);
    const int32_t *places = pass->places + part.first;
    int64_t filled = round_up(s->rows->d, LANES);
    pack(s,
         read_list(s->rows, own(pass->buffers, thread), 0, pass->sample + part.first, part.count),
         places, own(pass->floats, thread), pass->x.rows);
    for (int64_t at = 0; at < part.count; at++) {
        memset((char *)(pass->x.rows.words + places[at] * s->words) + filled, BYTE_BIAS,
               (size_t)(4 * s->words - filled));
        pass->hashes[places[at]] = hash_of_code(&pass->x, places[at]);
    }
}

/* Makes identical rows into one heavier row. Otherwise each would be held in its cluster by the
 * pull of its copies. The last rows fill the gaps. */
static void merge_copies(kf_job *job, codes *x, uint32_t *hashes) {
    int64_t places = 2 * x->n;
    size_t bytes = (size_t)x->words * sizeof(int32_t);
    int32_t *table = TAKE_ZEROED(job, &job->scratch, int32_t, places); /* It counts rows from 1. */
    packed rows = x->rows;
    for (int32_t i = 0; i < x->n && !failed(job);) {
        __builtin_prefetch(table +
                           (hashes[lesser(i + PREFETCH_ROWS, x->n - 1)] * (uint64_t)places >> 32));
        int64_t at = (int64_t)(hashes[i] * (uint64_t)places >> 32), first;
        while ((first = table[at] - 1) >= 0 &&
               (hashes[first] != hashes[i] || rows.step[first] != rows.step[i] ||
                memcmp(code_of(x, first), code_of(x, i), bytes) != 0))
            at = at + 1 < places ? at + 1 : 0;
        if (first < 0) {
            i++;
            table[at] = i;
            continue;
        }
        x->n--;
        int64_t last = x->n;
        x->weights[first] += x->weights[i];
        x->weights[i] = x->weights[last];
        hashes[i] = hashes[last];
        rows.step[i] = rows.step[last];
        rows.norm[i] = rows.norm[last];
        rows.error[i] = rows.error[last];
        memmove(rows.words + i * x->words, code_of(x, last), bytes);
    }
}

static codes code_rows(kf_job *job, const kf_rows *rows, const kf_growth *plan, frame view) {
    codes x = new_codes(job, plan->count, parts_of(rows->d, 4));
    kf_screen s = {rows, KF_BYTES, view, .words = x.words};
    /* Rows that all point one way lie on a nearly flat patch, far from the pole for floats. */
    if (rows->unit && view.scale <= 0x1p14) {
        float *pole = TAKE_ZEROED(job, &job->scratch, float, 4 * s.words);
        for (int64_t column = 0; column < rows->d && !failed(job); column++)
            pole[place_of_column(column)] = (float)(-view.origin[column] * view.scale);
        x.pole = pole;
        x.radius = (float)view.scale;
    }
    kf_arena outer = open_scope(job);
    coding pass = {s,
                   x,
                   plan->sample,
                   shuffled(job, x.n, plan->seed),
                   SCRATCH(job, uint32_t, x.n),
                   round_up(task_size(rows->d), 16),
                   take_buffers(job, rows),
                   take_per_thread(job, pack_room(&s), sizeof(float))};
    for (int64_t at = 0; at < x.n && !failed(job); at++)
        x.weights[pass.places[at]] = plan->weights ? plan->weights[at] : 1;
    kf_parallel(job, parts_of(x.n, pass.size), coding_task, &pass);
    merge_copies(job, &x, pass.hashes);
    close_scope(job, outer);
    return x;
}
