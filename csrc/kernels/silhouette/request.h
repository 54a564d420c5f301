/* What the kernels that sum distances are asked for. */
#pragma once

#include "../base/common.h"

/* Some queries, and some members to sum their distances to. */
typedef struct {
    const int32_t *queries;
    int64_t query_count;
    const int64_t *members;
    int64_t member_count;
    double *sums;
    const double *origin; /* or NULL */
} request;
