/* This file assigns rows by their distances in float64, with nothing packed and no bounds. That is
 * quickest for tiny jobs, and for rows that even float32 cannot tell apart. */
#pragma once

#include "../exact/arbiter.h"
#include "../exact/pairs.h"
#include "../update/ledger.h"

typedef struct {
    const kf_rows *rows;
    kf_ledger *ledger;
    int64_t size;
    per_thread buffers;
    arbiter *arbiters;
    const double *strips; /* NULL if the arbiter sees every centre */
    per_thread copies, costs;
} plain_pass;

static void settle_plainly(const plain_pass *pass, int thread, row x, int64_t i, int32_t to) {
    const kf_ledger *ledger = pass->ledger;
    int32_t from = ledger->labels[i];
    ledger->labels[i] = to;
    if (from != to && ledger->totals) {
        double *records = records_of(ledger, thread);
        move_row(pass->rows, ledger->binning, x, i, records + to * ledger->binning->record,
                 record_at(ledger->binning, records, from));
    }
}

static int32_t judge_among_all(arbiter *a, row x) {
    for (int32_t j = 0; j < a->centres->k; j++)
        a->candidates[j] = j;
    return judge(a, x, a->centres->k);
}

static void plain_task(void *context, int64_t task, int thread) {
    const plain_pass *pass = context;
    arbiter a = pass->arbiters[thread];
    span part = span_of(task, pass->size, pass->rows->n);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        row x = next_row(&r);
        settle_plainly(pass, thread, x, i, judge_among_all(&a, x));
    }
}

/* Writes a line of costs for each of PAIR_ROWS rows. */
INLINE void cost_lines(const plain_pass *pass, const double *copies, double *costs,
                       term_kind kind) {
    int64_t d = pass->rows->d, points = round_up(pass->ledger->k, PAIR_POINTS);
    for (int64_t first = 0; first < points; first += PAIR_POINTS) {
        vd sums[PAIR_ROWS][PAIR_VECTORS];
        pair_costs(copies, padded_width(pass->rows), pass->strips + first * d, d, pass->rows->p,
                   sums, kind);
        UNROLLED(r, PAIR_ROWS)
            UNROLLED(v, PAIR_VECTORS)
                dstore(costs + r * points + first + v * DOUBLES, sums[r][v]);
    }
}

/* These costs add the arbiter's terms in another order, so each is within d roundings of its. */
static int32_t judge_by_costs(arbiter *a, row x, const double *costs) {
    int64_t k = a->centres->k, count = 0;
    vd least = dall(INFINITY);
    for (int64_t j = 0; j < k; j += DOUBLES)
        least = dmin(dload(costs + j), least);
    double limit = INFINITY;
    UNROLLED(lane, DOUBLES)
        limit = least[lane] < limit ? least[lane] : limit;
    if (!well_scaled(limit / 2) || !well_scaled(limit * 2))
        return judge_among_all(a, x);
    limit *= 1 + (double)(a->rows->d + 8) * 0x1p-50;
    for (int32_t j = 0; j < k; j++) {
        a->candidates[count] = j;
        count += costs[j] <= limit;
    }
    return count == 1 && !a->rows->unit ? a->candidates[0] : judge(a, x, count);
}

static void strips_task(void *context, int64_t task, int thread) {
    const plain_pass *pass = context;
    arbiter a = pass->arbiters[thread];
    span part = span_of(task, pass->size, pass->rows->n);
    reader r = read_span(pass->rows, own(pass->buffers, thread), part);
    int64_t width = r.width, points = round_up(pass->ledger->k, PAIR_POINTS);
    double *copies = own(pass->copies, thread), *costs = own(pass->costs, thread);
    for (int64_t first = 0; first < part.count; first += PAIR_ROWS) {
        int64_t count = lesser(PAIR_ROWS, part.count - first);
        for (int64_t i = 0; i < PAIR_ROWS; i++)
            memmove(copies + i * width, i < count ? next_row(&r).values : copies,
                    (size_t)width * sizeof(double));
        WITH_TERM(pass->rows->p, cost_lines, pass, copies, costs);
        for (int64_t i = 0; i < count; i++) {
            row x = {.values = copies + i * width, .length = width};
            settle_plainly(pass, thread, x, part.first + first + i,
                           judge_by_costs(&a, x, costs + i * points));
        }
    }
}

static void assign_plainly(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                           kf_ledger *ledger, bool random_ties) {
    plain_pass pass = {rows, ledger, task_size(centres->k * (row_work(rows) + 8)),
                       take_buffers(job, rows), .arbiters = SCRATCH(job, arbiter, job->threads)};
    if (!rows->row_starts && rows->n >= STRIP_ROWS && centres->k >= DOUBLES) {
        pass.size = round_up(pass.size, PAIR_ROWS);
        pass.strips = centre_strips(job, centres, rows->d);
        pass.copies = take_per_thread(job, PAIR_ROWS * centres->width, sizeof(double));
        pass.costs =
            take_per_thread(job, PAIR_ROWS * round_up(centres->k, PAIR_POINTS), sizeof(double));
    }
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.arbiters[t] = new_arbiter(job, rows, centres, random_ties);
    kf_parallel(job, parts_of(rows->n, pass.size), pass.strips ? strips_task : plain_task, &pass);
    merge_ledger(job, ledger);
}
