/* This file keeps the clusters' records in step with the labels, by applying the moves of rows
 * between clusters. */
#pragma once

#include "../base/in_place.h"
#include "records.h"

/* `moves` gathers the rows that change cluster, so that they can be fetched ahead. */
typedef struct {
    int32_t *offsets, *from, *to;
    int64_t count;
} moves;

static moves new_moves(kf_job *job, int64_t room) {
    return (moves){SCRATCH(job, int32_t, room + LANES), SCRATCH(job, int32_t, room + LANES),
                   SCRATCH(job, int32_t, room + LANES), 0};
}

INLINE void note_move(moves *m, int32_t offset, int32_t from, int32_t to) {
    m->offsets[m->count] = offset;
    m->from[m->count] = from;
    m->to[m->count] = to;
    m->count += from != to;
}

/* `note_changes` notes the labels that differ, and brings `from` up to date. */
INLINE void note_changes(moves *m, int32_t *from, const int32_t *to, int64_t count) {
    int32_t i = 0, noted = (int32_t)m->count;
    for (; i + LANES <= count; i += LANES)
        noted = append(m->offsets, noted, lane_numbers() + i, iload(from + i) != iload(to + i));
    for (; i < count; i++) {
        m->offsets[noted] = i;
        noted += from[i] != to[i];
    }
    for (int64_t at = m->count; at < noted; at++) {
        i = m->offsets[at];
        m->from[at] = from[i];
        int32_t label = to[i];
        from[i] = label;
        m->to[at] = label;
    }
    m->count = noted;
}

/* `apply_in_place` applies the first moves of plain rows without weights, and returns how many. */
INLINE int64_t apply_in_place(reader r, kf_binning binning, double *records, moves m,
                              kf_dtype dtype, int bins) {
    kf_rows rows = *r.rows;
    int64_t size = item_size(dtype), count = rows_in_place(&r, r.width),
            last = binning.width - DOUBLES;
    int64_t ahead = start_prefetching(&r, rows.d * size);
    vl in_row = double_lane_numbers() < (double)(rows.d - last);
    r.rows = &rows;
    for (int64_t i = 0; i < count; i++) {
        const char *x = row_in_place(&r, i, rows.d * size, ahead);
        double *to = records + m.to[i] * binning.record,
               *from = record_at(&binning, records, m.from[i]);
        count_rows(to, from, 1);
        for (int64_t j = 0; j < last; j += DOUBLES)
            move_vector(&binning, bins, j, elements(x + j * size, dtype), to, from);
        move_vector(&binning, bins, last, (vd)((vl)elements(x + last * size, dtype) & in_row), to,
                    from);
    }
    return count;
}

static void apply_moves(const kf_rows *rows, const kf_ledger *ledger, int thread, double *buffer,
                        int64_t first, moves *m) {
    int64_t count = m->count;
    m->count = 0;
    if (!ledger->totals)
        return;
    kf_binning binning = *ledger->binning;
    double *records = records_of(ledger, thread);
    reader r = read_list(rows, buffer, first, m->offsets, count);
    int64_t done = 0;
#define IN_PLACE(bins)                                                                             \
    (rows->dtype == KF_FLOAT32 ? apply_in_place(r, binning, records, *m, KF_FLOAT32, bins)         \
                               : apply_in_place(r, binning, records, *m, KF_FLOAT64, bins))
    if (plain_rows(rows) && binning.columns && !rows->weights && !rows->copies)
        done = binning.bins == 1   ? IN_PLACE(1)
               : binning.bins == 2 ? IN_PLACE(2)
                                   : IN_PLACE((int)binning.bins);
#undef IN_PLACE
    r = rest_of(r, done);
    for (int64_t i = done; i < count; i++) {
        row x = binning.columns ? next_row(&r) : (row){0};
        double *to = records + m->to[i] * binning.record;
        if (rows->weights && i + PREFETCH_ROWS < count)
            __builtin_prefetch(rows->weights + first + m->offsets[i + PREFETCH_ROWS]);
        if (m->from[i] < 0)
            move_row(rows, &binning, x, first + m->offsets[i], to, NULL);
        else
            move_row(rows, &binning, x, first + m->offsets[i], to,
                     records + m->from[i] * binning.record);
    }
}

typedef struct {
    const kf_ledger *ledger;
    int threads;
    int64_t size;
} merge_pass;

static void merge_task(void *context, int64_t task, int thread) {
    (void)thread;
    const merge_pass *pass = context;
    int64_t record = pass->ledger->binning->record;
    span part = span_of(task, pass->size, pass->ledger->k);
    for (int other = 1; other < pass->threads; other++)
        for (int64_t j = part.first; j < part.first + part.count; j++) {
            double *total = records_of(pass->ledger, 0) + j * record;
            double *partial = records_of(pass->ledger, other) + j * record;
            if (partial[KF_TRAFFIC_FIELD] == 0)
                continue;
            for (int64_t at = 0; at < record; at += DOUBLES) {
                add_part(total + at, NULL, dload(partial + at));
                dstore(partial + at, dall(0));
            }
        }
}

/* `merge_ledger` adds the other threads' changes to the totals. */
static void merge_ledger(kf_job *job, const kf_ledger *ledger) {
    if (!ledger->totals || job->threads == 1)
        return;
    merge_pass pass = {ledger, job->threads, task_size(ledger->binning->record * job->threads)};
    kf_parallel(job, parts_of(ledger->k, pass.size), merge_task, &pass);
}

typedef struct {
    int64_t n;
    int32_t *labels;
} unassign_pass;

static void unassign_task(void *context, int64_t task, int thread) {
    (void)thread;
    const unassign_pass *pass = context;
    span part = span_of(task, TASK_WORK, pass->n);
    memset(pass->labels + part.first, -1, (size_t)part.count * sizeof *pass->labels);
}

/* `unassign` runs in parallel, because the first touch of the labels' pages is slow. */
static void unassign(kf_job *job, int64_t n, int32_t *labels) {
    unassign_pass pass = {n, labels};
    kf_parallel(job, parts_of(n, TASK_WORK), unassign_task, &pass);
}

typedef struct {
    kf_job *job;
    const kf_rows *rows;
    const kf_ledger *ledger;
    const int32_t *labels;
    int64_t size;
    per_thread buffers;
    moves *moves;
} follow_pass;

static void follow_task(void *context, int64_t task, int thread) {
    const follow_pass *pass = context;
    span part = span_of(task, pass->size, pass->rows->n);
    moves m = pass->moves[thread];
    note_changes(&m, pass->ledger->labels + part.first, pass->labels + part.first, part.count);
    apply_moves(pass->rows, pass->ledger, thread, own(pass->buffers, thread), part.first, &m);
}

/* With shared records, each task owns a range of the clusters, and goes through all the rows. A row
 * that leaves for another task's cluster is added to a spare record. */
static void follow_range_task(void *context, int64_t task, int thread) {
    const follow_pass *pass = context;
    const kf_ledger *ledger = pass->ledger;
    int32_t first = (int32_t)(ledger->k * task / pass->job->threads);
    int32_t end = (int32_t)(ledger->k * (task + 1) / pass->job->threads);
    for (int64_t run = 0; run < parts_of(pass->rows->n, pass->size); run++) {
        span part = span_of(run, pass->size, pass->rows->n);
        moves m = pass->moves[thread];
        for (int32_t i = 0; i < part.count; i++) {
            int32_t from = ledger->labels[part.first + i], to = pass->labels[part.first + i];
            bool leaves = first <= from && from < end, enters = first <= to && to < end;
            m.offsets[m.count] = i;
            m.from[m.count] = leaves ? from : -1;
            m.to[m.count] = enters ? to : (int32_t)ledger->k + thread;
            m.count += (from != to) & (leaves | enters);
        }
        apply_moves(pass->rows, ledger, 0, own(pass->buffers, thread), part.first, &m);
        if (kf_stopped(pass->job, thread))
            return;
    }
}

static void follow(kf_job *job, const kf_rows *rows, kf_ledger *ledger, const int32_t *labels) {
    follow_pass pass = {job,
                        rows,
                        ledger,
                        labels,
                        ledger->shared ? TASK_WORK / 8
                                       : round_up(task_size(row_work(rows)), MIN_BLOCK),
                        take_buffers(job, rows),
                        SCRATCH(job, moves, job->threads)};
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.moves[t] = new_moves(job, pass.size);
    if (ledger->shared) {
        kf_parallel(job, job->threads, follow_range_task, &pass);
        memcpy(ledger->labels, labels, (size_t)rows->n * sizeof *labels);
        return;
    }
    kf_parallel(job, parts_of(rows->n, pass.size), follow_task, &pass);
    merge_ledger(job, ledger);
}
