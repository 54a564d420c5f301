/* Exact per-cluster sums, updated by the rows that move.
 *
 * Each value is split into parts that lie on fixed grids, one per bin (after Demmel and Nguyen's
 * pre-rounding). The grids leave room for every row, so no addition ever rounds: order does not
 * matter, and removing a row restores the sums. A weighted value enters as the two doubles that
 * make up the exact product. */
#pragma once

#include "reader.h"

static void lay_out(const kf_rows *rows, kf_binning *binning) {
    binning->width = round_up(binning->columns + (rows->weights != NULL), DOUBLES);
    binning->record = DOUBLES + binning->bins * binning->width;
}

/* A spare record keeps neighbouring threads off each other's cache lines. */
INLINE double *records_of(const kf_ledger *ledger, int thread) {
    return ledger->totals + thread * (ledger->k + 1) * ledger->binning->record;
}

INLINE void add_part(double *to, double *from, vd part) {
    dstore(to, dload(to) + part);
    if (from)
        dstore(from, dload(from) - part);
}

/* The last bin's grid holds all that is left. */
INLINE vd take_part(const kf_binning *binning, int64_t bin, int64_t bins, vd *value) {
    return bin == bins - 1 ? *value : split_off(value, binning->splitters[bin]);
}

INLINE void count_rows(double *to, double *from, double count) {
    to[KF_ROWS_FIELD] += count, to[KF_TRAFFIC_FIELD] += count;
    if (from)
        from[KF_ROWS_FIELD] -= count, from[KF_TRAFFIC_FIELD] += count;
}

INLINE void move_vector(const kf_binning *binning, int64_t bins, int64_t j, vd value, double *to,
                        double *from) {
    _Pragma("GCC unroll 4") for (int64_t bin = 0; bin < bins; bin++) {
        int64_t at = DOUBLES + bin * binning->width + j;
        add_part(to + at, from ? from + at : NULL, take_part(binning, bin, bins, &value));
    }
}

INLINE void move_values(const kf_binning *binning, row x, double *to, double *from, int64_t bins) {
    for (int64_t j = 0; j < binning->width; j += DOUBLES)
        move_vector(binning, bins, j, dload(x.values + j), to, from);
}

INLINE void move_products(const kf_binning *binning, row x, double weight, double *to, double *from,
                          int64_t bins) {
    int64_t width = binning->width, columns = binning->columns;
    for (int64_t j = 0; j < width; j += DOUBLES) {
        vd value = j < columns ? dload(x.values + j) : dall(0);
        if (j + DOUBLES > columns)
            value = dselect(double_lane_numbers() == (double)(columns - j),
                            dall(binning->weight_unit), value);
        vd remainder = exact_fma(dall(weight), value, -(weight * value));
        value *= weight;
        _Pragma("GCC unroll 4") for (int64_t bin = 0; bin < bins; bin++) {
            int64_t at = DOUBLES + bin * width + j;
            vd part =
                take_part(binning, bin, bins, &value) + take_part(binning, bin, bins, &remainder);
            add_part(to + at, from ? from + at : NULL, part);
        }
    }
}

static void move_weighted(const kf_binning *binning, row x, double weight, double *to,
                          double *from) {
    weight *= binning->weight_scale;
    switch (binning->bins) {
    case 2: move_products(binning, x, weight, to, from, 2); break;
    case 3: move_products(binning, x, weight, to, from, 3); break;
    case 4: move_products(binning, x, weight, to, from, 4); break;
    default: move_products(binning, x, weight, to, from, binning->bins);
    }
}

/* The grids leave room for every copy, so no product rounds. */
static void move_copies(const kf_binning *binning, row x, double copies, double *to, double *from) {
    for (int64_t j = 0; j < binning->width; j += DOUBLES) {
        vd value = dload(x.values + j);
        for (int64_t bin = 0, at = DOUBLES + j; bin < binning->bins; bin++, at += binning->width)
            add_part(to + at, from ? from + at : NULL,
                     copies * take_part(binning, bin, binning->bins, &value));
    }
}

INLINE void add_sparse_terms(const kf_binning *binning, double *to, const int32_t *columns,
                             int64_t count, vd values) {
    for (int64_t bin = 0; bin < binning->bins; bin++, to += binning->width) {
        vd parts = take_part(binning, bin, binning->bins, &values);
        UNROLLED(lane, DOUBLES)
            to[DOUBLES + columns[lesser(lane, count - 1)]] += parts[lane];
    }
}

/* Sparse rows are only ever added: a record a cluster would be too large to keep. */
static void add_sparse_row(const kf_rows *rows, const kf_binning *layout, row x, double weight,
                           double *to) {
    const kf_binning binning = *layout;
    count_rows(to, NULL, 1);
    weight *= binning.weight_scale;
    if (rows->weights)
        add_sparse_terms(&binning, to, &(int32_t){(int32_t)binning.columns}, 1,
                         (vd){weight * binning.weight_unit});
    for (int64_t at = 0; at < x.count; at += DOUBLES) {
        vd values = dload(x.values + at), products = weight * values;
        add_sparse_terms(&binning, to, x.columns + at, x.count - at, products);
        if (rows->weights)
            add_sparse_terms(&binning, to, x.columns + at, x.count - at,
                             exact_fma(dall(weight), values, -products));
    }
}

/* Moves row i into the record `to`, and out of `from` unless that is NULL. */
INLINE void move_row(const kf_rows *rows, const kf_binning *binning, row x, int64_t i, double *to,
                     double *from) {
    count_rows(to, from, rows->copies ? rows->copies[i] : 1);
    if (rows->copies)
        move_copies(binning, x, rows->copies[i], to, from);
    else if (rows->weights)
        move_weighted(binning, x, rows->weights[i], to, from);
    else if (binning->bins == 1)
        move_values(binning, x, to, from, 1);
    else if (binning->bins == 2)
        move_values(binning, x, to, from, 2);
    else if (binning->bins == 3)
        move_values(binning, x, to, from, 3);
    else
        move_values(binning, x, to, from, binning->bins);
}

/* Moves all the rows that a record sums. */
INLINE void move_group(const kf_binning *binning, const double *group, double *to, double *from) {
    count_rows(to, from, group[KF_ROWS_FIELD]);
    for (int64_t j = DOUBLES; j < binning->record; j += DOUBLES)
        add_part(to + j, from ? from + j : NULL, dload(group + j));
}

INLINE double *record_at(const kf_binning *binning, double *records, int32_t label) {
    return label < 0 ? NULL : records + label * binning->record;
}

/* Rows that change cluster, gathered so that they can be fetched ahead. */
typedef struct {
    int32_t *offsets, *from, *to;
    int64_t count;
} moves;

static moves new_moves(kf_job *job, int64_t room) {
    return (moves){SCRATCH(job, int32_t, room + LANES), SCRATCH(job, int32_t, room + LANES),
                   SCRATCH(job, int32_t, room + LANES), 0};
}

INLINE void note_move(moves *m, int32_t offset, int32_t from, int32_t to) {
    m->offsets[m->count] = offset, m->from[m->count] = from, m->to[m->count] = to;
    m->count += from != to;
}

/* Notes the labels that differ, and brings `from` up to date. */
INLINE void note_changes(moves *m, int32_t *from, const int32_t *to, int64_t count) {
    int32_t i = 0, noted = (int32_t)m->count;
    for (; i + LANES <= count; i += LANES)
        noted = append(m->offsets, noted, lane_numbers() + i, iload(from + i) != iload(to + i));
    for (; i < count; i++)
        m->offsets[noted] = i, noted += from[i] != to[i];
    for (int64_t at = m->count; at < noted; at++) {
        i = m->offsets[at];
        m->from[at] = from[i], m->to[at] = from[i] = to[i];
    }
    m->count = noted;
}

/* Books the first moves of plain rows without weights, and returns how many. */
INLINE int64_t book_in_place(reader r, kf_binning binning, double *records, moves m, kf_dtype dtype,
                             int bins) {
    kf_rows rows = *r.rows;
    int64_t size = item_size(dtype), count = rows_in_place(&r), last = binning.width - DOUBLES;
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

static void book_moves(const kf_rows *rows, const kf_ledger *ledger, int thread, double *buffer,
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
    (rows->dtype == KF_FLOAT32 ? book_in_place(r, binning, records, *m, KF_FLOAT32, bins)          \
                               : book_in_place(r, binning, records, *m, KF_FLOAT64, bins))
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

/* Adds the other threads' changes to the totals. */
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

/* In parallel, as the first touch of their pages is slow. */
static void unassign(kf_job *job, int64_t n, int32_t *labels) {
    unassign_pass pass = {n, labels};
    kf_parallel(job, parts_of(n, TASK_WORK), unassign_task, &pass);
}

typedef struct {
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
    book_moves(pass->rows, pass->ledger, thread, own(pass->buffers, thread), part.first, &m);
}

static void follow(kf_job *job, const kf_rows *rows, kf_ledger *ledger, const int32_t *labels) {
    follow_pass pass = {rows,
                        ledger,
                        labels,
                        round_up(task_size(row_work(rows)), MIN_BLOCK),
                        take_buffers(job, rows),
                        SCRATCH(job, moves, job->threads)};
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.moves[t] = new_moves(job, pass.size);
    kf_parallel(job, parts_of(rows->n, pass.size), follow_task, &pass);
    merge_ledger(job, ledger);
}
