/* For each cluster, this file finds the other cluster that it is cheapest to merge with. */
#pragma once

#include "../exact/pairs.h"

typedef struct {
    const kf_centres *centres;
    const kf_rows *rows;
    double *strips, *inverse_weights;
    double *costs;
    int64_t *partners;
    per_thread copies;
} partner_pass;

INLINE void find_partners(const partner_pass *pass, span part, double *copies, term_kind kind) {
    int64_t d = pass->rows->d, width = pass->centres->width, k = pass->centres->k;
    vd least[PAIR_ROWS], where[PAIR_ROWS];
    UNROLLED(r, PAIR_ROWS) {
        int64_t own = part.first + lesser(r, part.count - 1);
        memcpy(copies + r * width, centre_values(pass->centres, own),
               (size_t)width * sizeof(double));
        least[r] = dall(INFINITY);
        where[r] = dall((double)own);
    }
    for (int64_t first = 0; first < k; first += PAIR_POINTS) {
        vd sums[PAIR_ROWS][PAIR_VECTORS];
        pair_costs(copies, width, pass->strips + first * d, d, pass->rows->p, sums, kind);
        UNROLLED(r, PAIR_ROWS)
            UNROLLED(v, PAIR_VECTORS) {
                vd other = double_lane_numbers() + (double)(first + v * DOUBLES);
                vd cost = sums[r][v] / (dload(pass->inverse_weights + first + v * DOUBLES) +
                                        pass->inverse_weights[part.first + r]);
                vl cheaper =
                    (cost < least[r]) & (other != (double)(part.first + r)) & (other < (double)k);
                least[r] = dselect(cheaper, cost, least[r]);
                where[r] = dselect(cheaper, other, where[r]);
            }
    }
    for (int64_t r = 0; r < part.count; r++) {
        int best = 0;
        for (int lane = 1; lane < DOUBLES; lane++)
            if (least[r][lane] < least[r][best] ||
                (least[r][lane] == least[r][best] && where[r][lane] < where[r][best]))
                best = lane;
        pass->costs[part.first + r] = least[r][best];
        pass->partners[part.first + r] = (int64_t)where[r][best];
    }
}

static void partner_task(void *context, int64_t task, int thread) {
    const partner_pass *pass = context;
    WITH_TERM(pass->rows->p, find_partners, pass, span_of(task, PAIR_ROWS, pass->centres->k),
              own(pass->copies, thread));
}

static void partners(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                     const double *weights, double *costs, int64_t *found) {
    int64_t k = centres->k;
    partner_pass pass = {centres,
                         rows,
                         centre_strips(job, centres, rows->d),
                         TAKE_ZEROED(job, &job->scratch, double, round_up(k, PAIR_POINTS)),
                         costs,
                         found,
                         take_per_thread(job, PAIR_ROWS * centres->width, sizeof(double))};
    for (int64_t j = 0; j < k && !failed(job); j++)
        pass.inverse_weights[j] = 1 / weights[j];
    kf_parallel(job, parts_of(k, PAIR_ROWS), partner_task, &pass);
}
