/* This file ends a pass whose screen leaves too much to the arbiter. */
#pragma once

#include "../exact/arbiter.h"
#include "../update/ledger.h"

typedef struct {
    double max_rechecks; /* the exact distances a row that the screen may waste */
    _Alignas(64) int64_t wasted;
} recheck_budget;

/* `enforce_budget` must be called after a block's moves have been applied. Blocks start in order,
 * so about as many rows have been seen as come before its end. A bad stretch of rows is forgiven in
 * proportion to the number of all rows. */
static void enforce_budget(recheck_budget *budget, arbiter *a, span block) {
    if (a->wasted == 0)
        return;
    int64_t wasted = __atomic_add_fetch(&budget->wasted, a->wasted, __ATOMIC_RELAXED);
    int64_t seen = block.first + block.count;
    a->wasted = 0;
    if ((double)wasted > budget->max_rechecks * (double)(seen + a->rows->n / 8 + MAX_BLOCK))
        kf_fail(a->job, KF_TOO_COARSE);
}

/* Every block that changed a label has applied its moves, so the totals are complete even if the
 * budget ran out. */
static void end_screened_pass(kf_job *job, const kf_ledger *ledger) {
    bool too_coarse = job->status == KF_TOO_COARSE;
    if (too_coarse)
        job->status = KF_OK;
    merge_ledger(job, ledger);
    if (too_coarse)
        kf_fail(job, KF_TOO_COARSE);
}
