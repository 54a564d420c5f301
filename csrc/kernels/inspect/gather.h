/* Copies listed rows as they are stored, on all threads. */
#pragma once

#include "../base/reader.h"

typedef struct {
    const kf_rows *rows;
    const int64_t *indices;
    int64_t count, size;
    char *out;
} gather_pass;

static void gather_task(void *context, int64_t task, int thread) {
    (void)thread;
    const gather_pass pass = *(const gather_pass *)context;
    const char *data = pass.rows->data;
    int64_t stride = pass.rows->row_stride, bytes = pass.rows->d * item_size(pass.rows->dtype);
    int64_t ahead = 1 + lesser(PREFETCH_ROWS, PREFETCH_BYTES / bytes);
    span part = span_of(task, pass.size, pass.count);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        prefetch_row(data + pass.indices[lesser(i + ahead, pass.count - 1)] * stride, bytes);
        memcpy(pass.out + i * bytes, data + pass.indices[i] * stride, (size_t)bytes);
    }
}

static void gather_rows(kf_job *job, const kf_rows *rows, int64_t count, const int64_t *indices,
                        void *out) {
    gather_pass pass = {rows, indices, count, task_size(2 * rows->d + 32), out};
    kf_parallel(job, parts_of(count, pass.size), gather_task, &pass);
}
