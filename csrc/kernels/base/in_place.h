/* The busiest kernels skip the reader's buffer for plain floats, and read them where they lie. */
#pragma once

#include "reader.h"

INLINE bool plain_values(const kf_rows *rows) {
    return (rows->dtype == KF_FLOAT32 || rows->dtype == KF_FLOAT64) && !rows->swapped &&
           !rows->unit && !rows->stretch && !rows->row_starts;
}

INLINE bool plain_rows(const kf_rows *rows) {
    return plain_values(rows) && row_major(rows) && rows->row_stride > 0;
}

INLINE bool plain_columns(const kf_rows *rows) {
    return plain_values(rows) && !row_major(rows) && rows->row_stride == item_size(rows->dtype);
}

/* `rows_in_place` returns how many of a new reader's rows come before any that would reach past the
 * matrix, if `width` values are read of each. */
INLINE int64_t rows_in_place(const reader *r, int64_t width) {
    int64_t padding = (width - r->rows->d) * r->rows->column_stride, count = 0;
    int64_t end = r->rows->n - parts_of(padding, r->rows->row_stride) - r->first;
    if (!r->list)
        return greater(0, lesser(r->count, end));
    while (count < r->count && r->list[count] < end)
        count++;
    return count;
}

INLINE reader rest_of(reader r, int64_t done) {
    return read_list(r.rows, r.buffer, r.first + (r.list ? 0 : done), r.list ? r.list + done : NULL,
                     r.count - done);
}

/* `start_prefetching` returns how many rows ahead to prefetch. */
INLINE int64_t start_prefetching(const reader *r, int64_t bytes) {
    int64_t ahead = lesser(1 + 2 * STREAM_BYTES / bytes, r->list ? PREFETCH_ROWS : STREAM_BYTES);
    for (int64_t i = 0; r->list && i < lesser(ahead, r->count); i++)
        prefetch_row(address(r, i), bytes);
    return ahead;
}

/* `row_in_place` returns a row's address and prefetches a later row. The caller must go through the
 * rows in order. */
INLINE const char *row_in_place(const reader *r, int64_t position, int64_t bytes, int64_t ahead) {
    prefetch_row(row_ahead(r, position, ahead), bytes);
    return address(r, position);
}
