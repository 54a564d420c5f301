/* This file describes one task of the kernels that sum distances. */
#pragma once

#include "../base/common.h"

/* A request holds some queries, and some members to sum their distances to. */
typedef struct {
    const int32_t *queries;
    int64_t query_count;
    const int64_t *members;
    int64_t member_count;
    double *sums;
    const double *origin; /* NULL, or what to subtract from rows before rounding */
} request;
