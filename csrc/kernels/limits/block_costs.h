/* This file measures the costs to which prices are added. Each is summed column by column in
 * float64, so it has the same bits on every instruction set, alone or in a block. */
#pragma once

#include "../base/in_place.h"
#include "../exact/exact.h"

/* A block's size is the same on every instruction set, because it decides which of several equally
 * good assignments is found. The register tile has RUN vectors of rows, and two centres. */
enum { COST_BLOCK = 32, BLOCK_VECTORS = COST_BLOCK / DOUBLES, RUN = 4 };
/* The hardware prefetches the rest of a longer row. */
enum { BLOCK_PREFETCH_BYTES = 512 };

/* In a fit, sums of cost and price tie if they differ by less than this share of their terms.
 * Without that, rounding in the prices would send all the copies of a row to one cluster. */
static const double TIE_MARGIN = 0x1p-46;

/* A block holds some listed rows across the lanes. The last row fills any spare lanes. */
typedef struct {
    const kf_rows *rows;
    const kf_centres *centres;
    double *buffer; /* the reader's */
    vd *columns;    /* padded_width x BLOCK_VECTORS, unless the rows are sparse */
    const int32_t *list;
    int count;
} cost_block;

static cost_block new_cost_block(kf_job *job, const kf_rows *rows, const kf_centres *centres) {
    int64_t width = rows->row_starts ? 0 : padded_width(rows);
    return (cost_block){rows, centres, SCRATCH(job, double, buffer_length(rows)),
                        .columns = SCRATCH(job, vd, width * BLOCK_VECTORS)};
}

/* `transpose_in_place` reads whole vectors of plain rows from where they lie. */
INLINE void transpose_in_place(const cost_block *block, const reader *r, kf_dtype dtype) {
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        const char *from[DOUBLES];
        UNROLLED(i, DOUBLES)
            from[i] = address(r, lesser(v * DOUBLES + i, r->count - 1));
        for (int64_t j = 0; j < r->width; j += DOUBLES) {
            vd square[DOUBLES];
            UNROLLED(i, DOUBLES)
                square[i] = elements(from[i] + j * item_size(dtype), dtype);
            transpose(square);
            UNROLLED(i, DOUBLES)
                block->columns[(j + i) * BLOCK_VECTORS + v] = square[i];
        }
    }
}

/* Here each square of values is stored row by row, and then transposed where it lies. */
static void transpose_by_reader(const cost_block *block, reader r) {
    row x = {0};
    for (int i = 0; i < COST_BLOCK; i++) {
        if (i < block->count)
            x = next_row(&r);
        for (int64_t j = 0; j < r.width; j += DOUBLES)
            block->columns[(j + i % DOUBLES) * BLOCK_VECTORS + i / DOUBLES] = dload(x.values + j);
    }
    for (int64_t j = 0; j < r.width; j += DOUBLES)
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            vd square[DOUBLES], *at = block->columns + j * BLOCK_VECTORS + v;
            UNROLLED(i, DOUBLES)
                square[i] = at[i * BLOCK_VECTORS];
            transpose(square);
            UNROLLED(i, DOUBLES)
                at[i * BLOCK_VECTORS] = square[i];
        }
}

/* `next_block` takes the first of `count` listed rows, and prefetches those of the block after. */
static void next_block(cost_block *block, const int32_t *list, int64_t count) {
    const kf_rows *rows = block->rows;
    block->list = list;
    block->count = (int)lesser(COST_BLOCK, count);
    if (rows->row_starts)
        return;
    reader r = read_list(rows, block->buffer, 0, list, block->count);
    if (!plain_rows(rows) || rows_in_place(&r, r.width) < r.count)
        transpose_by_reader(block, r);
    else if (rows->dtype == KF_FLOAT32)
        transpose_in_place(block, &r, KF_FLOAT32);
    else
        transpose_in_place(block, &r, KF_FLOAT64);
    int64_t bytes = lesser(rows->d * rows->column_stride, BLOCK_PREFETCH_BYTES);
    for (int64_t i = COST_BLOCK; row_major(rows) && i < lesser(2 * COST_BLOCK, count); i++)
        prefetch_row(address(&r, i), bytes);
}

INLINE vd add_term(vd sum, vd difference, double p, term_kind kind) {
    return kind == SQUARES ? exact_fma(difference, difference, sum)
                           : sum + term(difference, p, kind);
}

/* Costs are capped, so that their differences are never NaN. */
INLINE vd capped(vd costs) { return dmin(costs, dall(GREATEST_COST)); }

static double sparse_cost_by_norm(row x, const kf_centres *centres, int64_t j) {
    const double *c = centre_values(centres, j);
    double cost = centres->norms[j].high;
    for (int64_t at = 0; at < x.count; at++)
        cost += x.values[at] * (x.values[at] - 2 * c[x.columns[at]]);
    /* Where the norms have cancelled, the slower exact cost takes over. */
    if (!(cost > 0x1p-10 * centres->norms[j].high))
        cost = exact_sparse_cost(x, centres, j);
    return capped(dall(cost))[0];
}

INLINE void tile_costs(const cost_block *block, const int32_t *which, vd *out, int centres,
                       term_kind kind) {
    int64_t d = block->rows->d;
    double p = block->rows->p;
    const double *c[2] = {centre_values(block->centres, which[0]),
                          centre_values(block->centres, which[centres - 1])};
    for (int first = 0; first < BLOCK_VECTORS; first += RUN) {
        vd sums[2][RUN] = {{{0}}};
        const vd *column = block->columns + first;
        for (int64_t j = 0; j < d; j++, column += BLOCK_VECTORS)
            UNROLLED(t, centres)
                UNROLLED(v, RUN)
                    sums[t][v] = add_term(sums[t][v], column[v] - c[t][j], p, kind);
        UNROLLED(t, centres)
            UNROLLED(v, RUN)
                out[t * BLOCK_VECTORS + first + v] = capped(sums[t][v]);
    }
}

INLINE void dense_block_costs(const cost_block *block, const int32_t *which, int64_t count, vd *out,
                              term_kind kind) {
    int64_t at = 0;
    for (; kind != POWERS && at + 2 <= count; at += 2)
        tile_costs(block, which + at, out + at * BLOCK_VECTORS, 2, kind);
    for (; at < count; at++)
        tile_costs(block, which + at, out + at * BLOCK_VECTORS, 1, kind);
}

/* `block_costs` writes COST_BLOCK costs for each of `count` centres. */
static void block_costs(const cost_block *block, const int32_t *which, int64_t count, vd *out) {
    if (!block->rows->row_starts) {
        WITH_TERM(block->rows->p, dense_block_costs, block, which, count, out);
        return;
    }
    for (int i = 0; i < COST_BLOCK; i++) {
        row x = read_one(block->rows, block->buffer, block->list[lesser(i, block->count - 1)]);
        for (int64_t at = 0; at < count; at++)
            out[at * BLOCK_VECTORS + i / DOUBLES][i % DOUBLES] =
                sparse_cost_by_norm(x, block->centres, which[at]);
    }
}

/* A line has a value for each centre, and is padded to whole runs of vectors. */
INLINE int64_t line_length(int64_t k) { return round_up(k, RUN * DOUBLES); }

/* `centre_lines` lays the centres out as a line for each column, if the rows are dense. */
static double *centre_lines(kf_job *job, const kf_rows *rows, const kf_centres *centres) {
    int64_t line = line_length(centres->k), d = rows->row_starts ? 0 : rows->d;
    double *lines = TAKE_ZEROED(job, &job->scratch, double, line *d);
    for (int64_t centre = 0; centre < centres->k && !failed(job); centre++)
        for (int64_t j = 0; j < d; j++)
            lines[j * line + centre] = centre_values(centres, centre)[j];
    return lines;
}

INLINE void dense_line_costs(const kf_rows *rows, const double *lines, int64_t line, row x,
                             double *out, term_kind kind) {
    for (int64_t first = 0; first < line; first += RUN * DOUBLES) {
        vd sums[RUN] = {{0}};
        for (int64_t j = 0; j < rows->d; j++)
            UNROLLED(v, RUN) {
                vd difference = x.values[j] - dload(lines + j * line + first + v * DOUBLES);
                sums[v] = add_term(sums[v], difference, rows->p, kind);
            }
        UNROLLED(v, RUN)
            dstore(out + first + v * DOUBLES, capped(sums[v]));
    }
}

/* `line_costs` writes a line of one row's costs. */
static void line_costs(const kf_rows *rows, const kf_centres *centres, const double *lines, row x,
                       double *out) {
    if (!rows->row_starts)
        WITH_TERM(rows->p, dense_line_costs, rows, lines, line_length(centres->k), x, out);
    for (int64_t j = 0; rows->row_starts && j < centres->k; j++)
        out[j] = sparse_cost_by_norm(x, centres, j);
}
