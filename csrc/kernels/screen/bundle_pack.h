/* This file packs rows as bundles: a few vectors of rows, column by column, as floats in a
 * frame. */
#pragma once

#include "frame.h"

/* The tile's 12 sums, 3 vectors of rows and a broadcast fill 16 registers. */
enum { BUNDLE_VECTORS = 3, BUNDLE_CENTRES = 4, BUNDLE_ROWS = BUNDLE_VECTORS * LANES };

/* The rows' squared lengths come first, and then each column. */
INLINE int64_t bundle_length(const kf_rows *rows) { return BUNDLE_ROWS * (1 + rows->d); }

typedef enum { FLOATS_IN_PLACE, DOUBLES_IN_PLACE, STAGED } bundle_source;

/* Lanes past the row's end may hold anything. */
INLINE vf bundle_values(frame f, const char *x, int64_t d, int64_t j, bundle_source source) {
    if (source == DOUBLES_IN_PLACE)
        return narrow(centred(f, (const void *)x, j),
                      j + DOUBLES < d ? centred(f, (const void *)x, j + DOUBLES) : dall(0));
    vf values = vload((const float *)(const void *)x + j);
    return source == STAGED ? values : (values - vload(f.float_origin + j)) * (float)f.scale;
}

/* `transpose_rows` turns LANES rows into one vector of each line of a bundle. */
INLINE void transpose_rows(frame f, const char *from, int64_t stride, int64_t d, float *to,
                           bundle_source source) {
    vf squares[2] = {{0}};
    for (int64_t j = 0; j < d; j += LANES) {
        vf square[LANES];
        UNROLLED(i, LANES)
            square[i] = bundle_values(f, from + i * stride, d, j, source);
        transpose_floats(square);
        UNROLLED(lane, LANES) {
            if (j + lane == d)
                break;
            vstore(to + (1 + j + lane) * BUNDLE_ROWS, square[lane]);
            squares[lane % 2] = vfma(square[lane], square[lane], squares[lane % 2]);
        }
    }
    vstore(to, squares[0] + squares[1]);
}

/* `copy_columns` does the same for column-major rows, which need no transposing. */
INLINE void copy_columns(frame f, const char *from, int64_t stride, int64_t d, float *to,
                         kf_dtype dtype) {
    vf squares = {0};
    for (int64_t j = 0; j < d; j++, from += stride) {
        __builtin_prefetch(from + 2 * BUNDLE_ROWS * item_size(dtype));
        vd low = elements(from, dtype), high = elements(from + DOUBLES * item_size(dtype), dtype);
        vf values = narrow((low - f.origin[j]) * f.scale, (high - f.origin[j]) * f.scale);
        vstore(to + (1 + j) * BUNDLE_ROWS, values);
        squares = vfma(values, values, squares);
    }
    vstore(to, squares);
}

/* `rows_lie_apart` returns whether row-major rows lie so far apart that each must be prefetched by
 * itself. */
INLINE bool rows_lie_apart(const kf_rows *rows) {
    return rows->row_stride >= rows->d * rows->column_stride + 64;
}

/* `bundler` reads a block's rows, a bundle at a time. */
typedef struct {
    frame frame;
    reader reader;
    int64_t done, in_place; /* rows packed so far, and rows readable in place */
    float *stage;           /* room for LANES rows, in whole vectors */
} bundler;

static bundler new_bundler(const kf_rows *rows, frame f, span part, double *buffer, float *stage) {
    reader r = read_span(rows, buffer, part);
    int64_t in_place = plain_columns(rows) ? part.count : 0;
    if (plain_rows(rows) && (rows->dtype == KF_FLOAT64 || f.float_origin))
        in_place = rows_in_place(&r, round_up(rows->d, LANES));
    return (bundler){f, r, 0, in_place / LANES * LANES, stage};
}

/* Places past the block's last row hold zeros. */
static void pack_bundle(bundler *b, float *bundle) {
    const frame f = b->frame;
    const kf_rows *rows = b->reader.rows;
    int64_t d = rows->d, width = round_up(d, LANES), stride = rows->row_stride;
    for (float *to = bundle; to < bundle + BUNDLE_ROWS; to += LANES, b->done += LANES) {
        if (b->done < b->in_place) {
            const char *from = address(&b->reader, b->done);
            for (int i = 0; i < LANES && row_major(rows) && rows_lie_apart(rows); i++)
                prefetch_row(from + (PREFETCH_ROWS + i) * stride, d * rows->column_stride);
            if (!row_major(rows) && rows->dtype == KF_FLOAT64)
                copy_columns(f, from, rows->column_stride, d, to, KF_FLOAT64);
            else if (!row_major(rows))
                copy_columns(f, from, rows->column_stride, d, to, KF_FLOAT32);
            else if (rows->dtype == KF_FLOAT64)
                transpose_rows(f, from, stride, d, to, DOUBLES_IN_PLACE);
            else
                transpose_rows(f, from, stride, d, to, FLOATS_IN_PLACE);
            continue;
        }
        reader r = b->done == b->in_place ? rest_of(b->reader, b->done) : b->reader;
        int64_t count = greater(0, lesser(LANES, b->in_place + r.count - b->done));
        float *stage = b->stage;
        for (int64_t i = 0; i < count; i++) {
            row x = next_row(&r);
            for (int64_t j = 0; j < d; j += LANES)
                vstore(stage + i * width + j, in_frame(f, x, j));
        }
        if (count < LANES)
            memset(stage + count * width, 0, (size_t)((LANES - count) * width) * sizeof(float));
        transpose_rows(f, (const char *)stage, 4 * width, d, to, STAGED);
        b->reader = r;
    }
}
