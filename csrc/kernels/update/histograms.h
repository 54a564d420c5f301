/* Medians of columns with few distinct values, from counts that follow the rows that move.
 *
 * Each column has a list of known values. Count 2 v + 1 is of rows equal to the v-th, and count 2 v
 * of rows between it and the one before. A median that falls between is left for median.h. */
#pragma once

#include "ledger.h"
#include "means.h"
#include "median.h"

typedef struct {
    const kf_rows *rows;
    const kf_histograms *histograms;
    const int32_t *labels;
    int threads;
    per_thread buffers;
    moves *moves;
    const int64_t *sizes;
    bool *wanted;
    void *centres;
    bool floats;
    double *stretch; /* by column: cells to a unit */
    int32_t *firsts; /* by column and cell, with one cell more */
} histogram_pass;

INLINE int32_t *counts_of(const histogram_pass *pass, int thread, int64_t cluster, int64_t column) {
    const kf_histograms *h = pass->histograms;
    return h->counts + ((thread * h->k + cluster) * pass->rows->d + column) * 2 * h->size;
}

/* Evenly spaced cells over a column's known values, each with the first that is not below it. Whole
 * numbers, scaled or not, mostly get a cell each. */
enum { CELLS_A_VALUE = 2 };

INLINE int64_t cell_of(const histogram_pass *pass, int64_t column, double value) {
    double last = (double)(CELLS_A_VALUE * pass->histograms->size - 1);
    double place =
        (value - pass->histograms->values[column * pass->histograms->size]) * pass->stretch[column];
    return (int64_t)(place > 0 ? (place < last ? place : last) : 0);
}

static void index_task(void *context, int64_t column, int thread) {
    (void)thread;
    const histogram_pass *pass = context;
    int64_t size = pass->histograms->size, cells = CELLS_A_VALUE * size, count = size - 1;
    const double *known = pass->histograms->values + column * size;
    while (count > 1 && known[count - 1] == INFINITY)
        count--;
    pass->stretch[column] = (double)cells / (known[count - 1] - known[0]);
    for (int64_t v = 0, cell = 0; v <= count; v++)
        for (int64_t end = v < count ? cell_of(pass, column, known[v]) : cells; cell <= end; cell++)
            pass->firsts[column * (cells + 1) + cell] = (int32_t)v;
}

INLINE int64_t place_of(const histogram_pass *pass, int64_t column, double value) {
    int64_t size = pass->histograms->size;
    const double *known = pass->histograms->values + column * size;
    const int32_t *first =
        pass->firsts + column * (CELLS_A_VALUE * size + 1) + cell_of(pass, column, value);
    int64_t low = first[0];
    if (known[low] == value)
        return 2 * low + 1;
    for (int64_t high = first[1]; low < high;) {
        int64_t middle = (low + high) / 2;
        *(known[middle] < value ? &low : &high) = middle + (known[middle] < value);
    }
    return 2 * low + (known[low] == value);
}

static void recount_task(void *context, int64_t task, int thread) {
    histogram_pass pass = *(const histogram_pass *)context;
    kf_histograms h = *pass.histograms;
    pass.histograms = &h;
    span part = span_of(task, MAX_BLOCK, pass.rows->n);
    moves m = pass.moves[thread];
    note_changes(&m, h.labels + part.first, pass.labels + part.first, part.count);
    reader r = read_list(pass.rows, own(pass.buffers, thread), part.first, m.offsets, m.count);
    for (int64_t i = 0, d = pass.rows->d; i < m.count; i++) {
        row x = next_row(&r);
        int32_t *to = counts_of(&pass, thread, m.to[i], 0);
        int32_t *from = m.from[i] < 0 ? NULL : counts_of(&pass, thread, m.from[i], 0);
        for (int64_t j = 0; j < d; j++) {
            int64_t place = j * 2 * h.size + place_of(&pass, j, x.values[j]);
            to[place]++;
            if (from)
                from[place]--;
        }
    }
}

static void counted_median_task(void *context, int64_t cluster, int thread) {
    (void)thread;
    const histogram_pass *pass = context;
    int64_t size = pass->sizes[cluster], d = pass->rows->d;
    bool found = true;
    for (int64_t j = 0; j < d && found && pass->wanted[cluster] && size > 0; j++) {
        const double *known = pass->histograms->values + j * pass->histograms->size;
        int64_t place = -1, passed = 0, middle[2];
        UNROLLED(side, 2) {
            while (passed < (size + 1 + side) / 2) {
                place++;
                for (int t = 0; t < pass->threads; t++)
                    passed += counts_of(pass, t, cluster, j)[place];
            }
            middle[side] = place;
        }
        found = middle[0] & middle[1] & 1;
        double median = midpoint(known[middle[0] / 2], known[middle[1] / 2]);
        if (found)
            store_result(pass->centres, cluster * d + j, dall(median), 1, pass->floats);
    }
    pass->wanted[cluster] = !found;
}

static void counted_medians(kf_job *job, const kf_rows *rows, const kf_histograms *histograms,
                            const int32_t *labels, const int64_t *sizes, bool *wanted,
                            void *centres, bool floats) {
    histogram_pass pass = {rows,
                           histograms,
                           labels,
                           job->threads,
                           take_buffers(job, rows),
                           SCRATCH(job, moves, job->threads),
                           sizes,
                           wanted,
                           centres,
                           floats,
                           SCRATCH(job, double, rows->d),
                           SCRATCH(job, int32_t, rows->d *(CELLS_A_VALUE * histograms->size + 1))};
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.moves[t] = new_moves(job, MAX_BLOCK);
    kf_parallel(job, rows->d, index_task, &pass);
    kf_parallel(job, parts_of(rows->n, MAX_BLOCK), recount_task, &pass);
    kf_parallel(job, histograms->k, counted_median_task, &pass);
}
