/* This file checks a sparse matrix's indices, which every other kernel trusts. */
#pragma once

#include "../base/common.h"

typedef struct {
    const kf_csr *csr;
    int64_t size;
    bool flawed;
} canonical_pass;

/* Columns may fail to ascend only where a row starts. So it is enough to count both kinds of place,
 * and no loop depends on a row's length. */
static bool canonical_part(const kf_csr csr, span part) {
    const int32_t *starts = csr.starts + part.first, *columns = csr.columns;
    int64_t first = starts[0], end = starts[part.count], descents = 0, at = first + 1;
    bool ordered = 0 <= first && end <= csr.stored;
    for (int64_t i = 0; i < part.count; i++)
        ordered &= starts[i] <= starts[i + 1];
    if (!ordered || first == end)
        return ordered;
    vi counts = {0}, outside = {0};
    for (; at + LANES <= end; at += LANES) {
        counts -= iload(columns + at) <= iload(columns + at - 1);
        outside |= (vu)iload(columns + at) >= (uint32_t)csr.d;
    }
    bool inside = !bits_of(outside) && (uint32_t)columns[first] < csr.d;
    for (; at < end; at++) {
        descents += columns[at] <= columns[at - 1];
        inside &= (uint32_t)columns[at] < csr.d;
    }
    UNROLLED(lane, LANES)
        descents += counts[lane];
    for (int64_t i = 1; i < part.count; i++)
        if (first < starts[i] && starts[i] < starts[i + 1])
            descents -= columns[starts[i]] <= columns[starts[i] - 1];
    return inside && descents == 0;
}

static void canonical_task(void *context, int64_t task, int thread) {
    (void)thread;
    canonical_pass *pass = context;
    if (!canonical_part(*pass->csr, span_of(task, pass->size, pass->csr->n)))
        __atomic_store_n(&pass->flawed, true, __ATOMIC_RELAXED);
}

static bool is_canonical(kf_job *job, const kf_csr *csr) {
    if (csr->starts[0] != 0 || csr->starts[csr->n] != csr->stored)
        return false;
    canonical_pass pass = {csr, task_size(csr->stored / csr->n), false};
    kf_parallel(job, parts_of(csr->n, pass.size), canonical_task, &pass);
    return !pass.flawed;
}
