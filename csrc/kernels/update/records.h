/* This file keeps exact per-cluster sums, which a row can enter and leave.
 *
 * Each value is split into parts that lie on fixed grids, one per bin (after Demmel and Nguyen's
 * pre-rounding). The grids leave room for every row, so no addition ever rounds: order does not
 * matter, and removing a row restores the sums. A weighted value enters as the two doubles that
 * make up the exact product. */
#pragma once

#include "../base/reader.h"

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
    to[KF_ROWS_FIELD] += count;
    to[KF_TRAFFIC_FIELD] += count;
    if (from) {
        from[KF_ROWS_FIELD] -= count;
        from[KF_TRAFFIC_FIELD] += count;
    }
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

/* Sparse rows are only ever added: keeping a record for each cluster would take too much memory. */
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

/* `move_row` moves row i into the record `to`, and out of `from` unless that is NULL. */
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

/* `move_group` moves all the rows that a record sums. */
INLINE void move_group(const kf_binning *binning, const double *group, double *to, double *from) {
    count_rows(to, from, group[KF_ROWS_FIELD]);
    for (int64_t j = DOUBLES; j < binning->record; j += DOUBLES)
        add_part(to + j, from ? from + j : NULL, dload(group + j));
}

INLINE double *record_at(const kf_binning *binning, double *records, int32_t label) {
    return label < 0 ? NULL : records + label * binning->record;
}
