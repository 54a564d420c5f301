/* This file reads rows of any dtype and layout as doubles, a batch at a time. */
#pragma once

#include "common.h"

/* A row has `length` values, padded with zeros to whole vectors. They are valid until the reader's
 * next row. */
typedef struct {
    const double *values;
    int64_t length;
    const int32_t *columns; /* NULL if dense; else where the first `count` values belong */
    int64_t count;
} row;

typedef struct {
    const kf_rows *rows;
    double *buffer;
    int64_t first;
    const int32_t *list; /* offsets from `first`, or NULL for consecutive rows */
    int64_t count, loaded;
    const double *next; /* the `waiting` rows that are loaded and not yet handed out */
    int64_t waiting, width;
    const char *ahead; /* NULL, or the row to prefetch next */
} reader;

INLINE int64_t padded_width(const kf_rows *rows) { return round_up(rows->d, DOUBLES); }

INLINE int64_t row_work(const kf_rows *rows) {
    return rows->row_starts ? 8 * (rows->row_starts[rows->n] / rows->n + 1) : rows->d;
}

INLINE int64_t item_size(kf_dtype dtype) {
    static const int8_t sizes[] = {8, 4, 2, sizeof(long double), 1, 2, 4, 8, 1, 2, 4, 8, 2};
    return sizes[dtype];
}

INLINE bool row_major(const kf_rows *rows) {
    return rows->column_stride == item_size(rows->dtype) && !rows->swapped;
}

INLINE int64_t batch_rows(const kf_rows *rows) {
    if (rows->row_starts)
        return 1;
    int64_t least = row_major(rows) ? 1 : COLUMN_BATCH_ROWS;
    return lesser(rows->n, greater(least, BATCH_VALUES / padded_width(rows)));
}

INLINE int64_t buffer_length(const kf_rows *rows) { return batch_rows(rows) * padded_width(rows); }

static per_thread take_buffers(kf_job *job, const kf_rows *rows) {
    return take_per_thread(job, buffer_length(rows), sizeof(double));
}

INLINE reader read_list(const kf_rows *rows, double *buffer, int64_t first, const int32_t *list,
                        int64_t count) {
    return (reader){rows, buffer, first, list, count, 0, NULL, 0, padded_width(rows), NULL};
}

INLINE reader read_span(const kf_rows *rows, double *buffer, span part) {
    return read_list(rows, buffer, part.first, NULL, part.count);
}

INLINE double weight_of(const kf_rows *rows, int64_t i) {
    return rows->weights ? rows->weights[i] : 1;
}

INLINE double from_half(uint16_t half) { return widen_halves((uint16_t[DOUBLES]){half})[0]; }

/* A bfloat16 is the upper half of a float. */
INLINE vd widen_bfloats(const void *from) {
    typedef uint16_t halves __attribute__((vector_size(2 * DOUBLES)));
    typedef uint32_t wholes __attribute__((vector_size(4 * DOUBLES)));
    halves values;
    memcpy(&values, from, sizeof values);
    wholes floats = __builtin_convertvector(values, wholes) << 16;
    return widen_floats(&floats);
}

INLINE double from_bfloat(uint16_t half) { return widen_bfloats((uint16_t[DOUBLES]){half})[0]; }

INLINE double element(const char *from, kf_dtype dtype) {
#define READ(type, convert)                                                                        \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, from, sizeof value);                                                        \
        return convert(value);                                                                     \
    }
    switch (dtype) {
    case KF_FLOAT64: READ(double, (double))
    case KF_FLOAT32: READ(float, (double))
    case KF_FLOAT16: READ(uint16_t, from_half)
    case KF_BFLOAT16: READ(uint16_t, from_bfloat)
    case KF_LONG_DOUBLE: READ(long double, (double))
    case KF_INT8: READ(int8_t, (double))
    case KF_INT16: READ(int16_t, (double))
    case KF_INT32: READ(int32_t, (double))
    case KF_INT64: READ(int64_t, (double))
    case KF_UINT8: READ(uint8_t, (double))
    case KF_UINT16: READ(uint16_t, (double))
    case KF_UINT32: READ(uint32_t, (double))
    default: READ(uint64_t, (double))
    }
#undef READ
}

static double swapped_element(const char *from, kf_dtype dtype) {
    char bytes[sizeof(long double)] = {0};
    for (int64_t i = 0, size = item_size(dtype); i < size; i++)
        bytes[i] = from[size - 1 - i];
    return element(bytes, dtype);
}

INLINE vd elements(const char *from, kf_dtype dtype) {
    switch (dtype) {
    case KF_FLOAT64: return dload((const void *)from);
    case KF_FLOAT32: return widen_floats(from);
    case KF_FLOAT16: return widen_halves(from);
    case KF_BFLOAT16: return widen_bfloats(from);
    case KF_INT8: {
        uint64_t bytes = 0;
        memcpy(&bytes, from, DOUBLES);
        bytes ^= UINT64_C(0x8080808080808080); /* This adds 128 to each. */
        return widen_bytes(&bytes) - 128;
    }
    case KF_UINT8: return widen_bytes(from);
    default: {
        vd v = {0};
        UNROLLED(lane, DOUBLES)
            v[lane] = element(from + lane * item_size(dtype), dtype);
        return v;
    }
    }
}

INLINE const char *address(const reader *r, int64_t position) {
    int64_t offset = r->list ? r->list[position] : position;
    return r->rows->data + (r->first + offset) * r->rows->row_stride;
}

INLINE const char *row_ahead(const reader *r, int64_t position, int64_t ahead) {
    return address(r, r->list ? lesser(position + ahead, r->count - 1) : position + ahead);
}

INLINE void prefetch_row(const char *from, int64_t bytes) {
    for (int64_t byte = 0; byte < lesser(bytes, PREFETCH_BYTES); byte += 64)
        __builtin_prefetch(from + byte);
    __builtin_prefetch(from + bytes - 1);
}

INLINE void load_by_rows(const reader *r, int64_t count, kf_dtype dtype) {
    const kf_rows *rows = r->rows;
    int64_t size = item_size(dtype), d = rows->d, vector_end = d / DOUBLES * DOUBLES,
            width = r->width;
    vl in_row = double_lane_numbers() < (double)(d - vector_end);
    /* A row's last vector may reach into the rows after it, but not past the matrix. */
    const char *end = rows->data + greater(0, (rows->n - 1) * rows->row_stride) + d * size;
    int64_t ahead = d * size <= 128 ? PREFETCH_ROWS : d * size <= 512 ? PREFETCH_ROWS / 4 : 1;
    for (int64_t i = 0; r->list && r->loaded == 0 && i < lesser(ahead, r->count); i++)
        prefetch_row(address(r, i), d * size);
    for (int64_t i = 0; i < count; i++) {
        const char *from = address(r, r->loaded + i);
        double *to = r->buffer + i * width;
        if (r->list && r->loaded + i + ahead < r->count)
            prefetch_row(address(r, r->loaded + i + ahead), d * size);
        for (int64_t j = 0; j < vector_end; j += DOUBLES)
            dstore(to + j, elements(from + j * size, dtype));
        if (vector_end == d)
            continue;
        if (end - from >= width * size)
            dstore(to + vector_end, (vd)((vl)elements(from + vector_end * size, dtype) & in_row));
        else
            for (int64_t j = vector_end; j < width; j++)
                to[j] = j < d ? element(from + j * size, dtype) : 0;
    }
}

INLINE void load_by_columns(const reader *r, int64_t count, kf_dtype dtype, bool swapped) {
    int64_t d = r->rows->d, stride = r->rows->column_stride, width = r->width;
    int64_t size = item_size(dtype);
    bool adjacent = !r->list && !swapped && r->rows->row_stride == size;
    for (int64_t j = 0; j < width; j += DOUBLES) {
        /* Lanes past the last column read it again, and are then cleared. */
        int64_t offset[DOUBLES];
        UNROLLED(lane, DOUBLES)
            offset[lane] = lesser(j + lane, d - 1) * stride;
        vl in_row = double_lane_numbers() < (double)(d - j);
        int64_t i = 0;
        if (adjacent) {
            const char *from = address(r, r->loaded);
            UNROLLED(lane, DOUBLES)
                prefetch_row(from + offset[lane] + greater(count * size, 64), count * size);
            for (; i + DOUBLES <= count; i += DOUBLES) {
                vd square[DOUBLES];
                UNROLLED(lane, DOUBLES)
                    square[lane] = elements(from + offset[lane] + i * size, dtype);
                transpose(square);
                UNROLLED(lane, DOUBLES)
                    dstore(r->buffer + (i + lane) * width + j, (vd)((vl)square[lane] & in_row));
            }
        }
        for (; i < count; i++) {
            const char *from = address(r, r->loaded + i);
            /* Wide rows look ahead along the row, and narrow ones down the list. */
            const char *ahead = j + PREFETCH_COLUMNS < d ? from + PREFETCH_COLUMNS * stride
                                : r->list && d <= PREFETCH_COLUMNS * 4 &&
                                        r->loaded + i + COLUMN_BATCH_ROWS < r->count
                                    ? address(r, r->loaded + i + COLUMN_BATCH_ROWS)
                                    : from;
            UNROLLED(lane, DOUBLES)
                __builtin_prefetch(ahead + offset[lane]);
            vd v = {0};
            UNROLLED(lane, DOUBLES)
                v[lane] = swapped ? swapped_element(from + offset[lane], dtype)
                                  : element(from + offset[lane], dtype);
            dstore(r->buffer + i * width + j, (vd)((vl)v & in_row));
        }
    }
}

/* `load_spaced` loads rows whose values are not adjacent, but lie nearer to each other than to the
 * next row's. */
INLINE void load_spaced(const reader *r, int64_t count, kf_dtype dtype) {
    int64_t d = r->rows->d, stride = r->rows->column_stride, width = r->width;
    for (int64_t i = 0; i < count; i++) {
        const char *from = address(r, r->loaded + i);
        prefetch_row(row_ahead(r, r->loaded + i, PREFETCH_ROWS), d * stride);
        double *to = r->buffer + i * width;
        int64_t j = 0;
        for (; j + DOUBLES <= d; j += DOUBLES) {
            vd v = {0};
            UNROLLED(lane, DOUBLES)
                v[lane] = element(from + (j + lane) * stride, dtype);
            dstore(to + j, v);
        }
        for (; j < width; j++)
            to[j] = j < d ? element(from + j * stride, dtype) : 0;
    }
}

INLINE void load_typed(const reader *r, int64_t count, kf_dtype dtype) {
    if (row_major(r->rows))
        load_by_rows(r, count, dtype);
    else if (0 < r->rows->column_stride &&
             r->rows->column_stride <= lesser(64, r->rows->row_stride / r->rows->d + 8))
        load_spaced(r, count, dtype);
    else
        load_by_columns(r, count, dtype, false);
}

INLINE double largest_magnitude(const double *values, int64_t length) {
    vd sizes = {0};
    for (int64_t j = 0; j < length; j += DOUBLES)
        sizes = dmax(dabs(dload(values + j)), sizes);
    return greatest_double(sizes);
}

static bool is_finite(row x) {
    vl bad = {0};
    for (int64_t j = 0; j < x.length; j += DOUBLES)
        bad |= ~(dabs(dload(x.values + j)) < INFINITY);
    return !dany(bad);
}

INLINE row centre_row(const kf_centres *centres, int64_t j) {
    return (row){.values = centre_values(centres, j), .length = centres->width};
}

/* `normalise` scales a row to length 1, or returns false if it is zero. Dividing by the largest
 * value first avoids overflow, and gives parallel rows the same bits. */
static bool normalise(double *values, int64_t length) {
    double largest = largest_magnitude(values, length);
    if (largest == 0)
        return false;
    for (int64_t j = 0; j < length; j += DOUBLES)
        dstore(values + j, dload(values + j) / largest);
    double squares;
#define SQUARE(j) (dload(values + (j)) * dload(values + (j)))
    SUM_IN_ORDER(squares, length, SQUARE)
#undef SQUARE
    double scale = 1 / sqrt(squares);
    for (int64_t j = 0; j < length; j += DOUBLES)
        dstore(values + j, dload(values + j) * scale);
    return true;
}

INLINE void adjust(const kf_rows *rows, double *values, int64_t length) {
    for (int64_t j = 0; j < length; j += DOUBLES) {
        vd value = dload(values + j);
        value = dselect(value == value, value, dload(rows->fill + j));
        dstore(values + j, (value - dload(rows->shift + j)) * dload(rows->stretch + j));
    }
}

/* The reader comes by value, so that its caller's copy can stay in registers. */
static __attribute__((noinline)) void load_batch(reader r, int64_t count) {
#define TYPED(dtype)                                                                               \
    case dtype: load_typed(&r, count, dtype); break;
    if (r.rows->swapped)
        load_by_columns(&r, count, r.rows->dtype, true);
    else
        switch (r.rows->dtype) {
            TYPED(KF_FLOAT64)
            TYPED(KF_FLOAT32)
            TYPED(KF_FLOAT16)
            TYPED(KF_BFLOAT16)
            TYPED(KF_LONG_DOUBLE)
            TYPED(KF_INT8)
            TYPED(KF_INT16)
            TYPED(KF_INT32)
            TYPED(KF_INT64)
            TYPED(KF_UINT8)
            TYPED(KF_UINT16)
            TYPED(KF_UINT32)
            TYPED(KF_UINT64)
        }
#undef TYPED
    for (int64_t i = 0; r.rows->stretch && i < count; i++)
        adjust(r.rows, r.buffer + i * r.width, r.width);
    for (int64_t i = 0; r.rows->unit && i < count; i++)
        normalise(r.buffer + i * r.width, r.width);
}

/* A sparse row's values are loaded as a short dense row. */
static __attribute__((noinline)) row load_sparse(const kf_rows *rows, double *buffer, int64_t i) {
    int64_t start = rows->row_starts[i], count = rows->row_starts[i + 1] - start;
    row x = {buffer, round_up(count, DOUBLES), rows->columns + start, count};
    bool plain = (rows->dtype == KF_FLOAT64 || rows->dtype == KF_FLOAT32) && row_major(rows);
    if (plain && count && start + x.length <= rows->row_starts[rows->n]) {
        const char *from = rows->data + start * rows->column_stride;
        for (int64_t j = 0; j < count; j += DOUBLES) {
            vd v = rows->dtype == KF_FLOAT64 ? elements(from + 8 * j, KF_FLOAT64)
                                             : elements(from + 4 * j, KF_FLOAT32);
            dstore(buffer + j, (vd)((vl)v & (double_lane_numbers() < (double)(count - j))));
        }
        if (rows->unit)
            normalise(buffer, x.length);
    } else if (count) {
        kf_rows values = *rows;
        values.data += start * rows->column_stride;
        values.n = 1;
        values.d = count;
        values.row_starts = NULL;
        values.stretch = NULL;
        load_batch(read_span(&values, buffer, (span){0, 1}), 1);
    }
    for (int64_t at = 0; rows->stretch && at < count; at++)
        buffer[at] *= rows->stretch[rows->columns[start + at]];
    return x;
}

/* `prefetch_sparse` prefetches the values of row i, and the offset at which a later row starts. */
INLINE void prefetch_sparse(const kf_rows *rows, int64_t i, int64_t later) {
    int64_t start = rows->row_starts[i], count = rows->row_starts[i + 1] - start;
    __builtin_prefetch(rows->row_starts + later);
    prefetch_row(rows->data + start * rows->column_stride, count * rows->column_stride);
    prefetch_row((const char *)(rows->columns + start), 4 * count);
}

/* `readable_in_place` returns whether the matrix is already laid out as a batch would be. */
INLINE bool readable_in_place(const kf_rows *rows) {
    return rows->dtype == KF_FLOAT64 && row_major(rows) && !rows->unit && !rows->stretch &&
           rows->row_stride == 8 * padded_width(rows) && rows->d % DOUBLES == 0 &&
           (uintptr_t)rows->data % 8 == 0;
}

INLINE row next_row(reader *r) {
    if (__builtin_expect(r->waiting == 0, 0)) {
        if (r->rows->row_starts) {
            int64_t position = r->loaded;
            r->loaded++;
            if (r->list && position + 2 * PREFETCH_SPARSE_ROWS < r->count)
                prefetch_sparse(r->rows, r->first + r->list[position + PREFETCH_SPARSE_ROWS],
                                r->first + r->list[position + 2 * PREFETCH_SPARSE_ROWS]);
            return load_sparse(r->rows, r->buffer,
                               r->first + (r->list ? r->list[position] : position));
        }
        if (!r->list && readable_in_place(r->rows)) {
            r->waiting = r->count;
            r->next = (const void *)address(r, 0);
        } else {
            r->waiting = lesser(batch_rows(r->rows), r->count - r->loaded);
            r->next = r->buffer;
            load_batch(*r, r->waiting);
        }
        r->loaded += r->waiting;
        if (!r->list && row_major(r->rows) && r->rows->row_stride > 0) {
            int64_t rows_ahead = 1 + STREAM_BYTES / (r->rows->d * r->rows->column_stride);
            r->ahead = address(r, (r->next == r->buffer ? r->loaded : 0) + rows_ahead);
        }
    }
    /* Asking for a row at a time lets memory work while the caller does. */
    if (r->ahead) {
        int64_t bytes = lesser(r->rows->row_stride, r->rows->d * r->rows->column_stride + 63);
        for (int64_t byte = 0; byte < bytes; byte += 64)
            __builtin_prefetch(r->ahead + byte);
        r->ahead += r->rows->row_stride;
    }
    r->waiting--;
    r->next += r->width;
    return (row){r->next - r->width, r->width, NULL, 0};
}

static row read_one(const kf_rows *rows, double *buffer, int64_t i) {
    reader r = read_span(rows, buffer, (span){i, 1});
    return next_row(&r);
}
