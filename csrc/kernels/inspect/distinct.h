/* This file groups identical rows, where they are few enough for that to pay. */
#pragma once

#include "../base/reader.h"

enum { KEY_WIDTH = KF_MAX_GROUPED_COLUMNS };

typedef struct {
    kf_job *job;
    const kf_rows *rows;
    int32_t *groups;
    int64_t limit, size;
    per_thread buffers;
    int32_t *cells; /* an open hash table of groups, each plus 1 */
    int cell_bits;
    double *keys;             /* by group */
    int32_t *counts, *firsts; /* by part and group */
    _Alignas(64) int64_t count;
} group_pass;

INLINE bool same_bits(const double *a, const double *b, int64_t width) {
    vl differ = {0};
    for (int64_t j = 0; j < width; j += DOUBLES)
        differ |= (vl)dload(a + j) ^ (vl)dload(b + j);
    return !dany(differ != 0);
}

INLINE uint32_t home_cell(const double *x, int64_t width, int bits) {
    uint64_t hash = 0, word;
    for (int64_t j = 0; j < width; j++) {
        memcpy(&word, x + j, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }
    return (uint32_t)((hash ^ hash >> 32) * 0xbf58476d1ce4e5b9 >> (64 - bits));
}

/* Threads that meet a new row at once each make it a group. The groups of the threads that lose the
 * race for the cell stay empty. */
INLINE int32_t group_of(group_pass *pass, const double *x, int64_t width, uint32_t cell) {
    for (int32_t made = -1;; cell = (cell + 1) & ((1u << pass->cell_bits) - 1)) {
        int32_t found = __atomic_load_n(pass->cells + cell, __ATOMIC_ACQUIRE);
        if (found == 0 && made < 0) {
            made = (int32_t)__atomic_fetch_add(&pass->count, 1, __ATOMIC_RELAXED);
            if (made >= pass->limit)
                return -1;
            memcpy(pass->keys + made * width, x, (size_t)width * sizeof *x);
        }
        if (found == 0 && __atomic_compare_exchange_n(pass->cells + cell, &found, made + 1, false,
                                                      __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            return made;
        if (same_bits(pass->keys + (found - 1) * width, x, width))
            return found - 1;
    }
}

/* `group_rows` takes a batch at a time, so that the table's cells and then their keys can be
 * fetched ahead. */
INLINE void group_rows(group_pass *pass, span part, double *buffer, int64_t width) {
    int64_t batch = lesser(batch_rows(pass->rows), BATCH_VALUES / KEY_WIDTH);
    for (int64_t first = part.first; first < part.first + part.count; first += batch) {
        int64_t count = lesser(batch, part.first + part.count - first);
        uint32_t cells[BATCH_VALUES / KEY_WIDTH];
        load_batch(read_span(pass->rows, buffer, (span){first, count}), count);
        for (int64_t i = 0; i < count; i++) {
            cells[i] = home_cell(buffer + i * width, width, pass->cell_bits);
            __builtin_prefetch(pass->cells + cells[i]);
        }
        for (int64_t i = 0; i < count; i++)
            __builtin_prefetch(pass->keys +
                               (__atomic_load_n(pass->cells + cells[i], __ATOMIC_RELAXED) - 1) *
                                   width);
        for (int64_t i = 0; i < count; i++) {
            int32_t *group = pass->groups + (first + i);
            *group = group_of(pass, buffer + i * width, width, cells[i]);
            if (*group < 0) {
                kf_fail(pass->job, KF_FULL);
                return;
            }
        }
    }
}

static void group_task(void *context, int64_t task, int thread) {
    group_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    if (padded_width(pass->rows) == DOUBLES)
        group_rows(pass, part, own(pass->buffers, thread), DOUBLES);
    else
        group_rows(pass, part, own(pass->buffers, thread), padded_width(pass->rows));
}

static void count_groups_task(void *context, int64_t task, int thread) {
    (void)thread;
    const group_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    int32_t *counts = pass->counts + task * pass->count,
            *firsts = pass->firsts + task * pass->count;
    const int32_t *groups = pass->groups;
    for (int64_t i = part.first + part.count - 1; i >= part.first; i--) {
        counts[groups[i]]++;
        firsts[groups[i]] = (int32_t)i;
    }
}

static int64_t group_identical(kf_job *job, const kf_rows *rows, int64_t limit, int32_t *groups,
                               int32_t *firsts, double *counts) {
    group_pass pass = {
        job, rows, groups, limit, task_size(rows->d), .buffers = take_buffers(job, rows)};
    pass.cell_bits = 64 - __builtin_clzll((uint64_t)(limit + limit / 2));
    pass.cells = TAKE_ZEROED(job, &job->scratch, int32_t, 1LL << pass.cell_bits);
    pass.keys = SCRATCH(job, double, limit *padded_width(rows));
    kf_parallel(job, parts_of(rows->n, pass.size), group_task, &pass);
    if (job->status == KF_FULL) {
        job->status = KF_OK;
        return 0;
    }
    /* Each part has counters of its own, so there are only as many as the rows repay. */
    pass.size = greater(parts_of(rows->n, job->threads), 4 * pass.count);
    int64_t parts = parts_of(rows->n, pass.size);
    pass.counts = TAKE_ZEROED(job, &job->scratch, int32_t, parts *pass.count);
    pass.firsts = TAKE_ZEROED(job, &job->scratch, int32_t, parts *pass.count);
    kf_parallel(job, parts, count_groups_task, &pass);
    for (int64_t group = 0; group < pass.count && !failed(job); group++) {
        firsts[group] = 0;
        counts[group] = 0;
        for (int64_t at = (parts - 1) * pass.count + group; at >= 0; at -= pass.count) {
            counts[group] += pass.counts[at];
            firsts[group] = pass.counts[at] ? pass.firsts[at] : firsts[group];
        }
    }
    return pass.count;
}

typedef struct {
    int64_t n;
    const int32_t *by_group, *groups;
    int32_t *out;
} spread_pass;

static void spread_task(void *context, int64_t task, int thread) {
    (void)thread;
    const spread_pass pass = *(const spread_pass *)context;
    span part = span_of(task, TASK_WORK, pass.n);
    for (int64_t i = part.first; i < part.first + part.count; i++)
        pass.out[i] = pass.by_group[pass.groups[i]];
}

static void spread(kf_job *job, int64_t n, const int32_t *by_group, const int32_t *groups,
                   int32_t *out) {
    spread_pass pass = {n, by_group, groups, out};
    kf_parallel(job, parts_of(n, TASK_WORK), spread_task, &pass);
}
