/* This file packs rows for a screen: 32-bit words of one float, two shorts or four bytes. */
#pragma once

#include "../base/power.h"
#include "frame.h"

/* A packed row stands for step * its integers, or for its floats. */
typedef struct {
    int32_t *words;
    float *step;
    float *norm;               /* its squared length; for integers a little under */
    float *error;              /* at least its distance from the true row */
    const int64_t *row_starts; /* only for sparse rows */
} packed;

struct kf_screen {
    const kf_rows *rows;
    kf_precision precision;
    frame frame;
    int64_t words;  /* words in a packed row */
    int64_t block;  /* rows in a block; never depends on the threads */
    int64_t cached; /* how many of the first blocks are kept, each packed on first use */
    char *cache;
    bool *ready;
    float *values; /* the values of sparse rows, which have no words */
};

/* The shorts of a row have about this length, so that every dot product fits 32 bits. */
static const float SHORT_LENGTH = 32000;
/* Steps never go below this, so that their products do not underflow. */
static const float LEAST_STEP = 0x1p-50f;

/* A sparse dot product is summed in runs of this many terms, to keep its error small. */
enum { SPARSE_RUN = 64 };

/* `norm_rounding` returns the relative rounding error of a norm or dot product, plus that of
 * assembling a score from norms. */
INLINE float norm_rounding(const kf_screen *s) {
    int64_t additions = s->values ? SPARSE_RUN + s->rows->longest / SPARSE_RUN : s->rows->d / LANES;
    return (float)(additions + 16) * 0x1p-24f;
}

/* A row's last vector spills into the next row, so the words end with two spare lines. */
INLINE int64_t packed_bytes(const kf_screen *s, int64_t count) {
    return 4 * (round_up(count, 16) * (s->words + 3) + 32);
}

INLINE int64_t block_bytes(const kf_screen *s) {
    return s->values ? 3 * 4 * s->block : packed_bytes(s, s->block);
}

INLINE packed packed_at(void *memory, int64_t count) {
    float *floats = memory;
    int64_t room = round_up(count, 16);
    return (packed){(int32_t *)memory + 3 * room, floats, floats + room, floats + 2 * room, NULL};
}

/* `pack_room` returns how many floats are needed to pack one group of LANES rows. */
INLINE int64_t pack_room(const kf_screen *s) { return LANES * round_up(s->rows->d, LANES); }

typedef struct {
    double *buffer;
    float *floats;
} pack_space;

static pack_space new_pack_space(kf_job *job, const kf_screen *s) {
    return (pack_space){SCRATCH(job, double, buffer_length(s->rows)),
                        SCRATCH(job, float, s->precision == KF_FLOATS ? 0 : pack_room(s))};
}

/* `quantise` rounds one row of floats to integers, and returns the sums of their squares by
 * lane. */
INLINE vf quantise(const float *floats, int64_t d, float inverse_step, int32_t *words,
                   vf *residuals, kf_precision precision) {
    vf squares = {0}, residual_squares = {0};
    for (int64_t j = 0; j < d; j += LANES) {
        vf scaled = vload(floats + j) * inverse_step, shifted = scaled + FLOAT_ROUNDER;
        vf rounded = shifted - FLOAT_ROUNDER;
        vi integers = (vi)shifted - (vi)vall(FLOAT_ROUNDER);
        squares = vfma(rounded, rounded, squares);
        if (precision == KF_SHORTS)
            store_shorts((char *)words + 2 * j, integers);
        else
            store_bytes((char *)words + j, integers + BYTE_BIAS);
        residual_squares = vfma(scaled - rounded, scaled - rounded, residual_squares);
    }
    *residuals = residual_squares;
    return squares;
}

INLINE void scatter(float *to, int64_t first, const int32_t *list, int count, vf values) {
    if (!list)
        vstore(to + first, values);
    else
        for (int lane = 0; lane < count; lane++)
            to[list[first + lane]] = values[lane];
}

INLINE void pack_rows(const kf_screen *s, reader r, const int32_t *places, float *floats,
                      packed out, kf_precision precision, bool direct) {
    int64_t d = s->rows->d, width = round_up(d, LANES), words = s->words;
    frame f = s->frame;
    float root_d = sqrtf((float)d), deflate = 1 - norm_rounding(s);
    /* Rounding to float moves a row by under 2^-22 of its length, in any norm from p = 1. */
    float rounding = s->rows->p < 2 ? 0x1p-22f * root_d : 0x1p-22f;
    int64_t ahead = direct ? start_prefetching(&r, 4 * d) : 0;
    for (int64_t first = 0; first < r.count; first += LANES) {
        int count = (int)lesser(LANES, r.count - first);
        vf squares[LANES], other[LANES];
        for (int lane = count; lane < LANES; lane++) {
            other[lane] = vall(0);
            squares[lane] = vall(0);
        }
        for (int lane = 0; lane < count; lane++) {
            row x = direct ? (row){0} : next_row(&r);
            const float *given =
                direct ? (const void *)row_in_place(&r, first + lane, 4 * d, ahead) : NULL;
            int64_t place = places ? places[first + lane] : first + lane;
            vf sum = {0}, peak = {0};
            for (int64_t j = 0; j < d; j += LANES) {
                vf v = direct ? floats_in_frame(f, given, d, j) : in_frame(f, x, j);
                if (precision == KF_FLOATS)
                    istore(out.words + place * words + j, (vi)v);
                else
                    vstore(floats + lane * width + j, v);
                sum = vfma(v, v, sum);
                peak = vmax(peak, vabs(v));
            }
            squares[lane] = sum;
            if (precision == KF_BYTES)
                other[lane] = peak;
        }
        FOLD(squares, vadd)
        vf length = vsqrt(squares[0]), error = length * rounding, step = {0}, norm = squares[0];
        if (precision != KF_FLOATS) {
            if (precision == KF_BYTES)
                FOLD(other, vmax)
            step = precision == KF_BYTES ? other[0] * (1.0f / 127) : length * (1 / SHORT_LENGTH);
            step = vmax(step, vall(LEAST_STEP));
            vf inverse = 1 / step;
            for (int lane = 0; lane < count; lane++) {
                int64_t place = places ? places[first + lane] : first + lane;
                squares[lane] = quantise(floats + lane * width, d, inverse[lane],
                                         out.words + place * words, &other[lane], precision);
            }
            FOLD(squares, vadd)
            norm = squares[0] * (step * step) * deflate;
            FOLD(other, vadd)
            error += step * vsqrt(other[0]);
        }
        scatter(out.step, first, places, count, step);
        scatter(out.norm, first, places, count, norm);
        scatter(out.error, first, places, count, error);
    }
}

/* `precise_norm` returns a squared length. It reads up to 2 * LANES - 1 floats past the end, which
 * the caller must have room for. */
INLINE double precise_norm(const void *floats, int64_t count) {
    vd sums[4] = {{0}};
    for (int64_t j = 0; j < count; j += 4 * DOUBLES)
        UNROLLED(v, 4) {
            vd values = widen_floats((const float *)floats + j + v * DOUBLES);
            values = (vd)((vl)values & (double_lane_numbers() + v * DOUBLES < (double)(count - j)));
            sums[v] = dfma(values, values, sums[v]);
        }
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* `store_sparse` stores a vector of a block's sparse values. What spills over belongs to a later
 * row of the block, which writes it again. */
INLINE void store_sparse(const kf_screen *s, vd values, int64_t at, int64_t end) {
    vf narrowed = clamp(narrow(values * s->frame.scale, dall(0)));
    if (at + DOUBLES <= end)
        memcpy(s->values + at, &narrowed, DOUBLES * sizeof(float));
    else
        memcpy(s->values + at, &narrowed, (size_t)(end - at) * sizeof(float));
}

/* Unless rows are changed as they are read, a block's values are read as one column. */
static void narrow_sparse(const kf_screen *s, reader r) {
    const kf_rows *rows = s->rows;
    const int64_t *starts = rows->row_starts + r.first;
    int64_t end = starts[r.count], done = starts[0];
    if (!rows->unit && !rows->stretch && row_major(rows) && rows->dtype <= KF_FLOAT32)
        for (; done + DOUBLES <= end; done += DOUBLES)
            store_sparse(s,
                         rows->dtype == KF_FLOAT64 ? elements(rows->data + 8 * done, KF_FLOAT64)
                                                   : elements(rows->data + 4 * done, KF_FLOAT32),
                         done, end);
    for (int64_t i = 0; i < r.count; i++) {
        row x = starts[i + 1] > done ? read_one(rows, r.buffer, r.first + i) : (row){0};
        for (int64_t at = 0; at < x.count; at += DOUBLES)
            store_sparse(s, dload(x.values + at), starts[i] + at, end);
    }
}

static void pack_sparse(const kf_screen *s, reader r, packed out) {
    narrow_sparse(s, r);
    const int64_t *starts = s->rows->row_starts + r.first;
    for (int64_t i = 0; i < r.count; i++)
        out.norm[i] = (float)precise_norm(s->values + starts[i], starts[i + 1] - starts[i]);
    float deflate = 1 - norm_rounding(s);
    for (int64_t i = 0; i < r.count; i += LANES) {
        vstore(out.error + i, vsqrt(vload(out.norm + i)) * 0x1.01p-22f);
        vstore(out.norm + i, vload(out.norm + i) * deflate);
    }
}

/* `pack` packs the reader's rows at ascending places, or one after another if `places` is NULL. */
static void pack(const kf_screen *s, reader r, const int32_t *places, float *floats, packed out) {
    if (r.rows->row_starts) {
        pack_sparse(s, r, out);
        return;
    }
    bool direct = s->frame.float_origin && r.rows == s->rows && r.rows->d >= LANES;
#define PACK(precision)                                                                            \
    case precision:                                                                                \
        direct ? pack_rows(s, r, places, floats, out, precision, true)                             \
               : pack_rows(s, r, places, floats, out, precision, false);                           \
        break;
    switch (s->precision) {
        PACK(KF_BYTES)
        PACK(KF_SHORTS)
        PACK(KF_FLOATS)
    }
#undef PACK
}

static kf_screen *new_screen(kf_job *job, kf_arena *arena, const kf_rows *rows,
                             kf_precision precision, int64_t cached) {
    kf_screen *s = TAKE(job, arena, kf_screen, 1);
    if (failed(job))
        return NULL;
    *s = (kf_screen){rows, precision, .frame = find_frame(job, arena, rows)};
    s->words = parts_of(rows->d, precision == KF_BYTES ? 4 : precision == KF_SHORTS ? 2 : 1);
    s->block = MAX_BLOCK;
    while (s->block > MIN_BLOCK &&
           (s->block * row_work(rows) * 2 > BLOCK_BYTES || s->block * 16 > rows->n))
        s->block /= 2;
    while (s->block > MIN_WIDE_BLOCK && !rows->row_starts && s->block * s->words > MAX_BLOCK_WORDS)
        s->block /= 2;
    if (rows->row_starts)
        s->values = TAKE(job, arena, float, rows->row_starts[rows->n] + 2 * LANES);
    s->cached = cached < rows->n ? cached / s->block : parts_of(rows->n, s->block);
    s->cache = kf_take(job, arena, s->cached, (size_t)block_bytes(s));
    s->ready = TAKE_ZEROED(job, arena, bool, s->cached);
    return s;
}

/* `block_space` is one thread's access to packed blocks. */
typedef struct {
    pack_space space;
    void *memory;
} block_space;

static block_space new_block_space(kf_job *job, const kf_screen *s) {
    int64_t bytes = s->cached * s->block >= s->rows->n ? 0 : block_bytes(s);
    return (block_space){new_pack_space(job, s), TAKE_ZEROED(job, &job->scratch, char, bytes)};
}

/* `packed_block` returns a block in which at least the listed rows are packed. */
static packed packed_block(const kf_screen *s, const block_space *w, int64_t block,
                           const int32_t *list, int count) {
    span part = span_of(block, s->block, s->rows->n);
    bool kept = block < s->cached;
    packed out = packed_at(kept ? s->cache + block * block_bytes(s) : w->memory, s->block);
    if (s->values)
        out.row_starts = s->rows->row_starts + part.first;
    if (kept && s->ready[block])
        return out;
    if (kept || 8 * count > 7 * part.count) {
        list = NULL;
        count = (int)part.count;
    }
    pack(s, read_list(s->rows, w->space.buffer, part.first, list, count), list, w->space.floats,
         out);
    if (kept)
        s->ready[block] = true;
    return out;
}
