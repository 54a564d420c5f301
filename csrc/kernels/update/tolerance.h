/* This file measures how far the centres moved, compared with the spread of their clusters. */
#pragma once

#include "../base/common.h"

static double moved_share(int64_t k, const double *shifts, const double *weights,
                          const double *spreads, const double *measured_weights) {
    double moved = 0, total_weight = 0;
    for (int64_t j = 0; j < k; j++) {
        total_weight += weights[j];
        /* A cluster that has since grown may be far wider than it was. */
        if (shifts[j] > 0 && weights[j] <= 2 * measured_weights[j]) {
            double share = shifts[j] * shifts[j] / spreads[j];
            /* A share of 0 / 0, from underflow, counts as a full step. */
            moved += weights[j] * (share < 1 ? share : 1);
        }
    }
    return moved / total_weight;
}
