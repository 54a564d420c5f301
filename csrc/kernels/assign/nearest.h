/* This file finds each row's few nearest centres, at about the price of its label.
 *
 * The scores stream past a limit, which is the most that a row's count-th nearest centre could
 * score. The centres under it are kept, and the limit tightens whenever many have piled up. Those
 * that are left at the end are measured exactly. */
#pragma once

#include "../screen/scorers.h"
#include "recheck_budget.h"

/* A row's contenders. If more than `room` would have to be kept, every centre is measured. */
typedef struct {
    float *scores;
    int32_t *slots;
    int count, due; /* The limit is tightened once the count reaches `due`. */
    float limit;
    bool overflowed;
} kept_centres;

typedef struct {
    kf_job *job;
    const kf_screen *screen;
    const kf_nearest *request;
    panels panels;
    margins margins;
    int room;
    block_space *spaces;
    arbiter *arbiters;
    per_thread scores, kept;
    recheck_budget budget;
} nearest_pass;

/* Returns a score that `wanted` contenders or a few more do not exceed. Positive floats are ordered
 * as their bits are, so this bisects the bits. */
static float score_of_rank(const kept_centres *c, int wanted) {
    vf least = vall(INFINITY), greatest = {0};
    vstore(c->scores + c->count, vall(INFINITY));
    for (int at = 0; at < c->count; at += LANES) {
        vf scores = vload(c->scores + at);
        least = vmin(scores, least);
        greatest = vmax(vselect(scores < INFINITY, scores, greatest), greatest);
    }
    int32_t low = ((vi)vmax(vall(least_lane(least)), vall(0)))[0];
    int32_t high = ((vi)vall(greatest_lane(greatest)))[0] & INT32_MAX;
    while (low < high) {
        int32_t middle = low + (high - low) / 2, below = 0;
        for (int at = 0; at < c->count; at += LANES)
            below += __builtin_popcount(bits_of(vload(c->scores + at) <= (vf)iall(middle)));
        high = below >= wanted ? middle : high;
        low = below >= wanted ? low : middle + 1;
        if (wanted <= below && below <= wanted + wanted / 8)
            break;
    }
    return ((vf)iall(high))[0];
}

static void tighten(const nearest_pass *pass, kept_centres *c, packed rows, int64_t i) {
    const margins *m = &pass->margins;
    vf error = vall(rows.error[i]), norm = vall(rows.norm[i]), slack = slack_of(m, error, norm);
    vf last = vall(score_of_rank(c, (int)pass->request->count));
    vf limit = vmin(score_limit(m, upper_bound(m, last, slack, norm), slack),
                    last + order_margin(m, error, norm));
    int kept = 0;
    for (int at = 0; at < c->count; at += LANES) {
        vf scores = vload(c->scores + at);
        vi stays = (scores <= limit) & (lane_numbers() + at < c->count);
        append((int32_t *)(void *)c->scores, kept, (vi)scores, stays);
        kept = append(c->slots, kept, iload(c->slots + at), stays);
    }
    /* An infinite limit would let in the scores of the padding. */
    c->overflowed = 2 * kept + LANES > pass->room || !(limit[0] < NO_SCORE);
    c->limit = c->overflowed ? -INFINITY : limit[0];
    c->count = c->overflowed ? 0 : kept;
    c->due = 2 * kept + LANES;
}

/* Measures the arbiter's candidates, and writes the nearest of them to row i of the results. */
static void rank_exactly(const kf_nearest *request, arbiter *a, row x, int64_t i, int64_t listed) {
    int64_t count = request->count, ranked = 0;
    int32_t *indices = request->indices + i * count;
    double distances[KF_MAX_NEAREST];
    /* Under the cosine, a zero row is as far from one centre as from another. */
    bool zero = a->rows->unit && largest_magnitude(x.values, x.length) == 0;
    for (int64_t at = 0; at < (zero ? count : listed); at++) {
        int32_t j = zero ? (int32_t)at : a->candidates[at];
        if (at + 1 < listed && !x.columns)
            prefetch_row((const char *)centre_values(a->centres, a->candidates[at + 1]),
                         8 * x.length);
        double distance = zero ? 1 : exact_distance(a->rows, x, a->centres, j);
        if (ranked == count && !(distance < distances[count - 1]))
            continue;
        ranked += ranked < count;
        int64_t place = ranked - 1;
        for (; place > 0 && distance < distances[place - 1]; place--) {
            distances[place] = distances[place - 1];
            indices[place] = indices[place - 1];
        }
        distances[place] = distance;
        indices[place] = j;
    }
    /* The first must be the row's label, so the arbiter settles a near tie. */
    if (!(distances[0] < distances[1] * (1 - 0x1p-20))) {
        int64_t wasted = a->wasted, place = 0;
        int32_t label = judge(a, x, listed);
        a->wasted = wasted;
        while (place < count - 1 && indices[place] != label)
            place++;
        memmove(indices + 1, indices, (size_t)place * sizeof *indices);
        indices[0] = label;
    }
    a->wasted += zero ? 0 : listed - count;
    for (int64_t at = 0; at < count; at++)
        store_result(request->distances, i * count + at, dall(distances[at]), 1, request->floats);
}

/* Streams every centre past a few consecutive rows of a block. */
static void gather_contenders(const nearest_pass *pass, packed rows, span some, int thread,
                              kept_centres *found) {
    int32_t list[NEAREST_ROWS + LIST_ROOM], length = pass->room + NEAREST_SLOTS + LANES;
    int32_t k = (int32_t)pass->request->centres->k;
    float *scores = own(pass->scores, thread), *kept = own(pass->kept, thread);
    for (int r = 0; r < some.count; r++) {
        list[r] = (int32_t)some.first + r;
        found[r] =
            (kept_centres){kept + 2 * r * length, (int32_t *)(void *)(kept + (2 * r + 1) * length),
                           .due = 2 * (int)pass->request->count, .limit = INFINITY};
    }
    pad_list(list, some.count);
    operands o = operands_of(pass->screen, rows, &pass->panels);
    scorer kernel = scorer_for(pass->screen, &pass->panels);
    for (int32_t first = 0; first < k; first += NEAREST_SLOTS) {
        rows_to_score b = {
            list, some.count, false, {first, lesser(NEAREST_SLOTS, pass->panels.slots - first)}};
        kernel.all(&o, &b, scores);
        for (int r = 0; r < some.count; r++) {
            kept_centres *c = &found[r];
            const float *line = scores + r * b.slots.count;
            vf least = vload(line);
            for (int at = LANES; at < b.slots.count; at += LANES)
                least = vmin(vload(line + at), least);
            if (!bits_of(least <= c->limit))
                continue;
            for (int at = 0; at < b.slots.count; at += LANES) {
                vi slots = lane_numbers() + first + at;
                vi near = (vload(line + at) <= c->limit) & (slots < k);
                append((int32_t *)(void *)c->scores, c->count, (vi)vload(line + at), near);
                c->count = append(c->slots, c->count, slots, near);
            }
            if (c->count >= c->due)
                tighten(pass, c, rows, list[r]);
        }
    }
    for (int r = 0; r < some.count; r++)
        if (found[r].count > pass->request->count)
            tighten(pass, &found[r], rows, list[r]);
}

static void nearest_task(void *context, int64_t block, int thread) {
    nearest_pass *pass = context;
    const kf_screen *s = pass->screen;
    arbiter *a = &pass->arbiters[thread];
    span part = span_of(block, s->block, s->rows->n);
    packed rows = packed_block(s, &pass->spaces[thread], block, NULL, (int)part.count);
    reader r = read_span(s->rows, pass->spaces[thread].space.buffer, part);
    for (int64_t run = 0; run < parts_of(part.count, NEAREST_ROWS); run++) {
        kept_centres found[NEAREST_ROWS];
        span some = span_of(run, NEAREST_ROWS, part.count);
        gather_contenders(pass, rows, some, thread, found);
        for (int64_t i = 0; i < some.count && !kf_stopped(pass->job, thread); i++) {
            row x = next_row(&r);
            if (!is_finite(x))
                kf_fail(pass->job, KF_NOT_FINITE);
            bool all = found[i].count < pass->request->count;
            int64_t listed = all ? a->centres->k : found[i].count;
            for (int32_t at = 0; at < listed; at++)
                a->candidates[at] = all ? at : found[i].slots[at];
            rank_exactly(pass->request, a, x, part.first + some.first + i, listed);
        }
        enforce_budget(&pass->budget, a, part);
    }
}

static void find_nearest(kf_job *job, kf_screen *s, const kf_nearest *request) {
    nearest_pass pass = {job, s, request, .budget = {.max_rechecks = request->max_rechecks}};
    pass.panels = new_panels(job, &job->scratch, s, request->centres->k, TILE_VECTORS);
    fill_panels(job, s, &pass.panels, request->centres, true);
    pass.margins = screen_margins(s, pass.panels.error, 0);
    pass.room = 8 * (int)request->count + NEAREST_SPARE;
    pass.scores = take_per_thread(job, NEAREST_ROWS * NEAREST_SLOTS, sizeof(float));
    pass.kept = take_per_thread(job, 2 * NEAREST_ROWS * (pass.room + NEAREST_SLOTS + LANES), 4);
    pass.spaces = SCRATCH(job, block_space, job->threads);
    pass.arbiters = SCRATCH(job, arbiter, job->threads);
    for (int thread = 0; thread < job->threads && !failed(job); thread++) {
        pass.spaces[thread] = new_block_space(job, s);
        pass.arbiters[thread] = new_arbiter(job, s->rows, request->centres, request->random_ties);
    }
    kf_parallel(job, parts_of(s->rows->n, s->block), nearest_task, &pass);
}
