/* Medians of columns with few distinct values, from counts that follow the rows that move.
 *
 * Each column has a list of known values. Count 2 v + 1 is of rows equal to the v-th, and count 2 v
 * of rows between it and the one before. A median that falls between is left for median.h. */
#pragma once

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
} histogram_pass;

INLINE int32_t *counts_of(const histogram_pass *pass, int thread, int64_t cluster, int64_t column) {
    const kf_histograms *h = pass->histograms;
    return h->counts + ((thread * h->k + cluster) * pass->rows->d + column) * 2 * h->size;
}

/* Several rows search a column together, without branches, so that their loads overlap. */
enum { SEARCHES = 8 };

INLINE void count_column(const histogram_pass *pass, int thread, const moves *m, int64_t first,
                         int count, const double *values, int64_t width, int64_t column) {
    const double *known = pass->histograms->values + column * pass->histograms->size;
    int64_t at[SEARCHES] = {0};
    for (int64_t rest = pass->histograms->size; rest > 1; rest -= rest / 2)
        UNROLLED(s, SEARCHES)
            at[s] +=
                -(int64_t)(known[at[s] + rest / 2 - 1] < values[s * width + column]) & rest / 2;
    for (int s = 0; s < count; s++) {
        int64_t place = 2 * at[s] + (known[at[s]] == values[s * width + column]);
        counts_of(pass, thread, m->to[first + s], column)[place]++;
        if (m->from[first + s] >= 0)
            counts_of(pass, thread, m->from[first + s], column)[place]--;
    }
}

static void recount_task(void *context, int64_t task, int thread) {
    const histogram_pass *pass = context;
    const kf_rows *rows = pass->rows;
    span part = span_of(task, MAX_BLOCK, rows->n);
    moves m = pass->moves[thread];
    note_changes(&m, pass->histograms->labels + part.first, pass->labels + part.first, part.count);
    int64_t width = padded_width(rows);
    double *values = own(pass->buffers, thread);
    reader r = read_list(rows, values + SEARCHES * width, part.first, m.offsets, m.count);
    for (int64_t first = 0; first < m.count; first += SEARCHES) {
        int count = (int)lesser(SEARCHES, m.count - first);
        row x = {0};
        for (int s = 0; s < SEARCHES; s++) {
            x = s < count ? next_row(&r) : x;
            for (int64_t j = 0; j < width; j += DOUBLES)
                dstore(values + s * width + j, dload(x.values + j));
        }
        for (int64_t j = 0; j < rows->d; j++)
            count_column(pass, thread, &m, first, count, values, width, j);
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
    int64_t room = SEARCHES * padded_width(rows) + buffer_length(rows);
    histogram_pass pass = {rows,
                           histograms,
                           labels,
                           job->threads,
                           take_per_thread(job, room, sizeof(double)),
                           SCRATCH(job, moves, job->threads),
                           sizes,
                           wanted,
                           centres,
                           floats};
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.moves[t] = new_moves(job, MAX_BLOCK);
    kf_parallel(job, parts_of(rows->n, MAX_BLOCK), recount_task, &pass);
    kf_parallel(job, histograms->k, counted_median_task, &pass);
}
