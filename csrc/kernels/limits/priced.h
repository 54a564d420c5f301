/* This file gives each row the centre with the least cost plus price. */
#pragma once

#include "../exact/arbiter.h"
#include "block_costs.h"

/* A row that ties takes the lowest index, or goes by a hash of its values or of its position. The
 * last spreads identical rows over the tied centres. */
typedef enum { FIRST_TIE, TIE_BY_VALUES, TIE_BY_POSITION } tie_rule;

enum { PRICED_TASK_ROWS = 8 * COST_BLOCK };

typedef struct {
    cost_block block;
    arbiter judge;
    vd *costs; /* k x BLOCK_VECTORS */
    double *spare_buffer;
} priced_worker;

typedef struct {
    const kf_rows *rows;
    const double *prices;
    const int64_t *skipped; /* NULL, or by row: those above 0 keep their labels */
    tie_rule ties;
    double near_tie; /* A row with no more than this lead gets a closer look. */
    int32_t *labels, *all;
    priced_worker *workers;
} priced_pass;

static int32_t *all_centres(kf_job *job, int64_t k) {
    int32_t *all = SCRATCH(job, int32_t, k);
    for (int32_t j = 0; j < k && !failed(job); j++)
        all[j] = j;
    return all;
}

static int32_t settle_priced_tie(const priced_pass *pass, priced_worker *w, int i, double least) {
    double margin = pass->ties == TIE_BY_POSITION ? TIE_MARGIN : 0;
    int64_t tied = 0, index = w->block.list[i];
    for (int32_t j = 0; j < w->judge.centres->k; j++) {
        w->judge.candidates[tied] = j;
        double cost = w->costs[j * BLOCK_VECTORS + i / DOUBLES][i % DOUBLES];
        tied += cost + pass->prices[j] <= least + (cost + fabs(pass->prices[j])) * margin;
    }
    if (pass->ties == TIE_BY_POSITION)
        return w->judge.candidates[hash_with(0, index) % (uint64_t)greater(tied, 1)];
    row x = read_one(pass->rows, w->spare_buffer, index);
    if (!is_finite(x))
        kf_fail(w->judge.job, KF_NOT_FINITE);
    return break_tie(&w->judge, x, tied);
}

static void label_block(const priced_pass *pass, priced_worker *w) {
    int64_t k = w->judge.centres->k;
    block_costs(&w->block, pass->all, k, w->costs);
    for (int first = 0; first < BLOCK_VECTORS; first += RUN) {
        vd least[RUN], second[RUN], where[RUN] = {{0}};
        UNROLLED(v, RUN)
            least[v] = second[v] = dall(INFINITY);
        for (int64_t j = 0; j < k; j++)
            UNROLLED(v, RUN) {
                vd priced = w->costs[j * BLOCK_VECTORS + first + v] + pass->prices[j];
                where[v] = dselect(priced < least[v], dall((double)j), where[v]);
                second[v] = dmin(dmax(priced, least[v]), second[v]);
                least[v] = dmin(priced, least[v]);
            }
        for (int at = 0; at < RUN * DOUBLES && first * DOUBLES + at < w->block.count; at++) {
            int i = first * DOUBLES + at, v = at / DOUBLES, lane = at % DOUBLES;
            double lead = second[v][lane] - least[v][lane];
            bool clear = lead > pass->near_tie && least[v][lane] < GREATEST_COST / 2;
            pass->labels[w->block.list[i]] =
                clear ? (int32_t)where[v][lane] : settle_priced_tie(pass, w, i, least[v][lane]);
        }
    }
}

static void priced_task(void *context, int64_t task, int thread) {
    const priced_pass *pass = context;
    priced_worker w = pass->workers[thread];
    span part = span_of(task, PRICED_TASK_ROWS, pass->rows->n);
    int32_t list[PRICED_TASK_ROWS], count = 0;
    for (int64_t i = part.first; i < part.first + part.count; i++)
        if (!pass->skipped || !pass->skipped[i])
            list[count++] = (int32_t)i;
    for (int64_t first = 0; first < count; first += COST_BLOCK) {
        next_block(&w.block, list + first, count - first);
        label_block(pass, &w);
    }
}

static void label_by_prices(kf_job *job, const kf_centres *centres, priced_pass pass) {
    pass.all = all_centres(job, centres->k);
    for (int64_t j = 0; pass.ties == TIE_BY_POSITION && j < centres->k; j++)
        pass.near_tie += fabs(pass.prices[j]) * 4 * TIE_MARGIN / (double)centres->k;
    pass.workers = SCRATCH(job, priced_worker, job->threads);
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.workers[t] = (priced_worker){
            new_cost_block(job, pass.rows, centres),
            new_arbiter(job, pass.rows, centres, pass.ties == TIE_BY_VALUES),
            SCRATCH(job, vd, centres->k * BLOCK_VECTORS),
            SCRATCH(job, double, buffer_length(pass.rows)),
        };
    kf_parallel(job, parts_of(pass.rows->n, PRICED_TASK_ROWS), priced_task, &pass);
}

static void priced_labels(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                          const double *prices, bool random_ties, int32_t *labels) {
    tie_rule ties = random_ties ? TIE_BY_VALUES : FIRST_TIE;
    label_by_prices(job, centres, (priced_pass){rows, prices, .ties = ties, .labels = labels});
}
