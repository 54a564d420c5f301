/* This file sorts rows of few columns along a Z-order curve, so that neighbours in the order are
 * near. */
#pragma once

#include "../../screen/frame.h"

enum { MAX_BOX_COLUMNS = 8, DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, SORT_PASSES = 3 };

typedef struct {
    const kf_rows *rows;
    int64_t size; /* rows in a part */
    per_thread buffers;
    double low[MAX_BOX_COLUMNS], cells_per_unit;
    int bits;             /* each column's bits in a key */
    uint32_t spread[256]; /* a byte's bits, d apart */
    uint64_t *from, *to;  /* key << 32 | row */
    int32_t *order;       /* the output of the last pass */
    int32_t (*counts)[DIGITS];
    int shift;
} sort_pass;

/* `place_grid` lays cubic cells over all but the ends of a sample. Rows outside fall into the
 * outermost cells. */
static void place_grid(kf_job *job, sort_pass *pass) {
    const kf_rows *rows = pass->rows;
    int64_t count = lesser(GRID_SAMPLE, parts_of(rows->n, 16));
    double *columns = SCRATCH(job, double, count * rows->d), extent = 0;
    if (failed(job))
        return;
    for (int64_t i = 0; i < count; i++) {
        row x = read_one(rows, own(pass->buffers, 0), sampled_row(i, count, rows->n));
        for (int64_t j = 0; j < rows->d; j++)
            columns[j * count + i] = isfinite(x.values[j]) ? x.values[j] : 0;
    }
    for (int64_t j = 0; j < rows->d; j++) {
        double *column = columns + j * count;
        qsort(column, (size_t)count, sizeof(double), compare_doubles);
        double low = column[count / 128], width = column[count - 1 - count / 128] - low;
        pass->low[j] = low - width / 4;
        extent = fmax(extent, 1.5 * width);
    }
    pass->bits = (int)lesser(24, 32 / rows->d);
    pass->cells_per_unit = ldexp(1, pass->bits) / extent;
    for (uint32_t byte = 0; byte < 256; byte++)
        for (int bit = 0; bit < lesser(8, pass->bits); bit++)
            pass->spread[byte] |= (byte >> bit & 1) << bit * rows->d;
}

INLINE void make_keys(const sort_pass *pass, span part, double *buffer, int d) {
    reader r = read_span(pass->rows, buffer, part);
    int bits = d == 1 ? 24 : 32 / d;
    vd top = dall((double)((1 << bits) - 1));
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        uint32_t key = 0;
        for (int j = 0; j < d; j += DOUBLES) {
            vd position = (dload(x.values + j) - dload(pass->low + j)) * pass->cells_per_unit;
            vul cells = (vul)(dmin(dmax(position, dall(0)), top) + 0x1p52);
            UNROLLED(lane, DOUBLES)
                for (int bit = 0; bit < bits && j + lane < d; bit += 8)
                    key |= pass->spread[cells[lane] >> bit & 255] << (bit * d + j + lane);
        }
        pass->from[i] = (uint64_t)key << 32 | (uint64_t)i;
    }
}

static void key_task(void *context, int64_t task, int thread) {
    const sort_pass *pass = context;
    span part = span_of(task, task_size(8), pass->rows->n);
    double *buffer = own(pass->buffers, thread);
    switch (pass->rows->d) {
    case 1: make_keys(pass, part, buffer, 1); break;
    case 2: make_keys(pass, part, buffer, 2); break;
    case 3: make_keys(pass, part, buffer, 3); break;
    case 4: make_keys(pass, part, buffer, 4); break;
    default: make_keys(pass, part, buffer, (int)pass->rows->d);
    }
}

static void count_task(void *context, int64_t task, int thread) {
    (void)thread;
    const sort_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    int32_t *counts = memset(pass->counts[task], 0, sizeof pass->counts[task]);
    const uint64_t *from = pass->from + part.first;
    for (int64_t i = 0, shift = pass->shift; i < part.count; i++)
        counts[from[i] >> shift & (DIGITS - 1)]++;
}

static void scatter_task(void *context, int64_t task, int thread) {
    (void)thread;
    const sort_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    int32_t *next = pass->counts[task], *order = pass->order;
    uint64_t *from = pass->from + part.first, *to = pass->to;
    for (int64_t i = 0, shift = pass->shift; i < part.count; i++) {
        uint64_t digit = from[i] >> shift & (DIGITS - 1);
        int32_t place = next[digit];
        next[digit]++;
        if (order)
            order[place] = (int32_t)from[i];
        else
            to[place] = from[i];
    }
}

/* `sort_in_space` is a stable radix sort, lowest digit first. */
static void sort_in_space(kf_job *job, const kf_rows *rows, int32_t *order) {
    kf_arena keys = {0};
    int64_t n = rows->n, size = greater(8 * DIGITS, lesser(parts_of(n, 4 * job->threads), 1 << 22));
    int64_t parts = parts_of(n, size);
    sort_pass pass = {rows, size, .buffers = take_buffers(job, rows)};
    pass.from = TAKE(job, &keys, uint64_t, n);
    pass.to = TAKE(job, &keys, uint64_t, n);
    pass.counts = kf_take(job, &keys, parts, sizeof *pass.counts);
    place_grid(job, &pass);
    kf_parallel(job, parts_of(n, task_size(8)), key_task, &pass);
    for (int digit = 0; digit < SORT_PASSES; digit++) {
        pass.shift = 32 + digit * DIGIT_BITS;
        pass.order = digit == SORT_PASSES - 1 ? order : NULL;
        kf_parallel(job, parts, count_task, &pass);
        for (int32_t value = 0, start = 0; value < DIGITS && !failed(job); value++)
            for (int64_t part = 0; part < parts; part++) {
                start += pass.counts[part][value];
                pass.counts[part][value] = start - pass.counts[part][value];
            }
        kf_parallel(job, parts, scatter_task, &pass);
        uint64_t *sorted = pass.to;
        pass.to = pass.from;
        pass.from = sorted;
    }
    kf_release(&keys);
}
