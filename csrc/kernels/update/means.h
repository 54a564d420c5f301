/* This file turns exact sums into weights and correctly rounded means. */
#pragma once

#include "records.h"

INLINE double_double sum_in(const kf_binning *binning, const double *record, int64_t j) {
    return add_bins(record + DOUBLES + j, binning->bins, binning->width);
}

/* `weight_in` returns a record's weight in every lane, still multiplied by weight_scale. */
INLINE double_double weight_in(const kf_rows *rows, const kf_binning *binning,
                               const double *record) {
    if (!rows->weights)
        return (double_double){dall(record[KF_ROWS_FIELD]), dall(0)};
    int64_t lane = binning->columns % DOUBLES;
    double_double sum = sum_in(binning, record, binning->columns - lane);
    return (double_double){dall(sum.high[lane] / binning->weight_unit),
                           dall(sum.low[lane] / binning->weight_unit)};
}

static void cluster_weights(const kf_rows *rows, const kf_ledger *ledger, double *weights) {
    const kf_binning *binning = ledger->binning;
    for (int64_t j = 0; j < ledger->k; j++)
        weights[j] = weight_in(rows, binning, ledger->totals + j * binning->record).high[0] /
                     binning->weight_scale;
}

/* `store_mean` writes nothing for a record without weight. The mean of unit rows is scaled to
 * length 1, and rows that cancel leave their centre alone. `mean` is room for one padded row. */
static void store_mean(const kf_rows *rows, const kf_binning *binning, const double *record,
                       double *mean, void *means, int64_t cluster, bool floats) {
    double_double weight = weight_in(rows, binning, record);
    if (weight.high[0] == 0)
        return;
    for (int64_t j = 0; j < rows->d; j += DOUBLES) {
        double_double sum = sum_in(binning, record, j);
        vd quotient = dany(sum.high != 0) ? quotient_of(sum, weight) : dall(0);
        dstore(mean + j, dselect(double_lane_numbers() < (double)(rows->d - j), quotient, dall(0)));
    }
    if (rows->unit && !normalise(mean, padded_width(rows)))
        return;
    for (int64_t j = 0; j < rows->d; j += DOUBLES)
        store_result(means, cluster * rows->d + j, dload(mean + j), rows->d - j, floats);
}

typedef struct {
    const kf_rows *rows;
    const kf_ledger *ledger;
    void *means;
    bool floats;
    int64_t size;
    per_thread buffers;
} means_pass;

static void means_task(void *context, int64_t task, int thread) {
    const means_pass *pass = context;
    const kf_binning *binning = pass->ledger->binning;
    span part = span_of(task, pass->size, pass->ledger->k);
    for (int64_t j = part.first; j < part.first + part.count; j++) {
        const double *record = pass->ledger->totals + j * binning->record;
        if (record[KF_TRAFFIC_FIELD] > 0)
            store_mean(pass->rows, binning, record, own(pass->buffers, thread), pass->means, j,
                       pass->floats);
    }
}

static void means(kf_job *job, const kf_rows *rows, const kf_ledger *ledger, void *out,
                  bool floats) {
    means_pass pass = {rows,
                       ledger,
                       out,
                       floats,
                       shared_task_size(job, ledger->k, 4 * ledger->binning->record),
                       take_buffers(job, rows)};
    kf_parallel(job, parts_of(ledger->k, pass.size), means_task, &pass);
}
