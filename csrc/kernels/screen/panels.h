/* This file packs centres for the score kernels. A panel goes word by word, with its centres across
 * the lanes. Lines are centres one after another, each padded with zeros to whole vectors. */
#pragma once

#include "bounds.h"

enum { LINES = 0, LINES_AT_ONCE = 4, PACKED_CENTRES = 16 };

typedef struct {
    int vectors;      /* vectors in a panel: 1, TILE_VECTORS or LINES */
    int64_t slots;    /* k, rounded up to whole panels */
    int32_t *members; /* the centre in each of the first k slots */
    int32_t *words;
    int32_t *bias; /* the correction for the rows' BYTE_BIAS */
    float *scale;  /* -2 * step */
    float *start;  /* what a score starts from: the norm, if any, or NO_SCORE for padding */
    float *errors, *ratios; /* errors of rounding to integers: absolute, and relative */
    centre_error error;
} panels;

INLINE bool suits_lines(const kf_screen *s) {
    return !s->values && s->words >= LINE_VECTORS * LANES;
}

static panels new_panels(kf_job *job, kf_arena *arena, const kf_screen *s, int64_t k, int vectors) {
    int64_t slots = round_up(k, vectors == LINES ? LINES_AT_ONCE : vectors * LANES);
    panels p = {.vectors = vectors, .slots = slots};
    p.members = TAKE(job, arena, int32_t, k);
    p.words =
        TAKE_ZEROED(job, arena, int32_t, slots *round_up(s->words, vectors == LINES ? LANES : 1));
    p.bias = TAKE_ZEROED(job, arena, int32_t, slots);
    p.scale = TAKE_ZEROED(job, arena, float, slots);
    p.start = TAKE(job, arena, float, slots);
    p.errors = TAKE_ZEROED(job, arena, float, slots);
    p.ratios = TAKE_ZEROED(job, arena, float, slots);
    for (int32_t slot = 0; slot < slots && !failed(job); slot++) {
        p.start[slot] = NO_SCORE;
        if (slot < k)
            p.members[slot] = slot;
    }
    return p;
}

/* `centre_packer` holds each thread's room to pack up to PACKED_CENTRES centres as rows are
 * packed. */
typedef struct {
    const kf_screen *screen;
    kf_rows matrix;
    per_thread buffers, floats, memory;
} centre_packer;

static centre_packer new_centre_packer(kf_job *job, const kf_screen *s, const kf_centres *centres) {
    kf_rows matrix = {.data = (const char *)centres->values,
                      .n = centres->k,
                      .d = s->rows->d,
                      .row_stride = 8 * centres->width,
                      .column_stride = 8,
                      .dtype = KF_FLOAT64,
                      .p = s->rows->p};
    return (centre_packer){s, matrix, take_buffers(job, &matrix),
                           take_per_thread(job, pack_room(s), sizeof(float)),
                           take_per_thread(job, packed_bytes(s, PACKED_CENTRES), 1)};
}

INLINE packed room_of(const centre_packer *p, int thread) {
    return packed_at(own(p->memory, thread), PACKED_CENTRES);
}

/* `pack_centres` takes `places` as `pack` does. */
static void pack_centres(const centre_packer *p, int thread, const int32_t *list, int64_t count,
                         const int32_t *places, packed out) {
    reader r = read_list(&p->matrix, own(p->buffers, thread), 0, list, count);
    pack(p->screen, r, places, own(p->floats, thread), out);
}

static void put_in_panel(const kf_screen *s, const panels *p, int64_t slot, packed from,
                         int place) {
    int64_t size = p->vectors == LINES ? 1 : p->vectors * LANES;
    int64_t length = round_up(s->words, p->vectors == LINES ? LANES : 1);
    int32_t *to = p->words + slot / size * size * length + slot % size, bias = 0;
    const int32_t *words = from.words + place * s->words;
    bool biased = BYTE_BIAS != 0 && s->precision == KF_BYTES;
    for (int64_t w = 0; w < s->words; w++) {
        int32_t word = biased ? words[w] ^ (int32_t)0x80808080 : words[w];
        to[w * size] = word;
        if (biased)
            UNROLLED(byte, 4)
                bias -= BYTE_BIAS * (int8_t)(word >> 8 * byte);
    }
    p->bias[slot] = bias;
    p->scale[slot] = -2 * from.step[place];
    if (s->values)
        p->start[slot] = (float)precise_norm(words, s->words) * (1 - norm_rounding(s));
    else if (s->precision == KF_FLOATS)
        /* This keeps a score normal, even with an index in its low bits. */
        p->start[slot] = 0x1p-120f;
    else {
        p->start[slot] = from.norm[place];
        /* Errors this small are part of every row's slack. */
        float error = 1.01f * from.error[place];
        p->errors[slot] = error;
        p->ratios[slot] = error < 0x1p-32f ? 0 : error / (sqrtf(from.norm[place]) - error);
    }
}

typedef struct {
    centre_packer packer;
    const panels *panels;
    const kf_centres *centres;
    bool all;
    int64_t size;
} panel_pass;

static void panel_task(void *context, int64_t task, int thread) {
    const panel_pass *pass = context;
    const panels *p = pass->panels;
    packed out = room_of(&pass->packer, thread);
    span part = span_of(task, pass->size, pass->centres->k);
    for (int64_t slot = part.first; slot < part.first + part.count;) {
        int32_t slots[LANES], members[LANES];
        int count = 0;
        for (; count < LANES && slot < part.first + part.count; slot++) {
            slots[count] = (int32_t)slot;
            members[count] = p->members[slot];
            count += pass->all || pass->centres->shifts[p->members[slot]] > 0;
        }
        pack_centres(&pass->packer, thread, members, count, NULL, out);
        for (int i = 0; i < count; i++)
            put_in_panel(pass->packer.screen, p, slots[i], out, i);
    }
}

/* `fill_panels` packs all the centres, or those that moved in their last update. */
static void fill_panels(kf_job *job, const kf_screen *s, panels *p, const kf_centres *centres,
                        bool all) {
    /* Sixteen slots fill a cache line. */
    panel_pass pass = {new_centre_packer(job, s, centres), p, centres, all,
                       round_up(shared_task_size(job, centres->k, 4 * s->rows->d), 16)};
    kf_parallel(job, parts_of(centres->k, pass.size), panel_task, &pass);
    float least = INFINITY, most = 0, ratio = 0, norm = 0;
    for (int64_t slot = 0; slot < centres->k && !failed(job); slot++) {
        least = p->errors[slot] < least ? p->errors[slot] : least;
        most = p->errors[slot] > most ? p->errors[slot] : most;
        ratio = p->ratios[slot] > ratio ? p->ratios[slot] : ratio;
        norm = p->start[slot] > norm ? p->start[slot] : norm;
    }
    /* One error for all the centres is the tighter bound, until some centre lies much farther
     * out. */
    bool alike = most <= 8 * least;
    p->error =
        (centre_error){alike ? most : 0, alike ? 0 : ratio, most, 1.01f * sqrtf(norm) + most};
}
