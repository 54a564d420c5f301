/* A frame is the coordinates that screens work in. Rows are centred and scaled so that float32
 * suits them. Any frame gives the same nearest centres. A poor one only leaves more to the
 * arbiter. */
#pragma once

#include "../base/in_place.h"

#include <stdlib.h>

typedef struct {
    double *origin;      /* padded with zeros to a multiple of LANES */
    double scale;        /* a power of two */
    float *float_origin; /* NULL unless the rows can enter the frame in float32 */
} frame;

/* Coordinates are clamped to this. Clamping never lengthens a distance, so lower bounds hold. */
static const float CLAMP = 0x1p50f;
/* Upper bounds hold for rows nearer than this to the origin, and for distances under twice it. */
static const float NEAR = 0x1p44f;

INLINE vf clamp(vf v) { return vmax(vmin(v, vall(CLAMP)), vall(-CLAMP)); }

INLINE vd centred(frame f, const double *values, int64_t j) {
    return (dload(values + j) - dload(f.origin + j)) * f.scale;
}

/* `in_frame` returns LANES of a row's coordinates from column j, each with a relative error of
 * about 2^-24. */
INLINE vf in_frame(frame f, row x, int64_t j) {
    vd second = j + DOUBLES < x.length ? centred(f, x.values, j + DOUBLES) : dall(0);
    return clamp(narrow(centred(f, x.values, j), second));
}

/* `floats_in_frame` does the same straight from a row of d >= LANES floats. The error is the same,
 * because again only the difference is rounded. */
INLINE vf floats_in_frame(frame f, const float *x, int64_t d, int64_t j) {
    vf values;
    if (j + LANES <= d)
        values = vload(x + j);
    else { /* This loads the row's last vector and moves it down, so that nothing past the row is
              read. */
        float both[2 * LANES];
        vstore(both, vload(x + d - LANES));
        vstore(both + LANES, vall(0));
        values = vload(both + LANES - (d - j));
    }
    return clamp((values - vload(f.float_origin + j)) * (float)f.scale);
}

static double largest_difference(row x, const double *origin) {
    vd differences = {0};
    for (int64_t j = 0; j < x.length; j += DOUBLES)
        differences = dmax(dabs(dload(x.values + j) - dload(origin + j)), differences);
    return greatest_double(differences);
}

/* The origin is the mean of a sample less its farthest eighth, so that outliers do not move it. The
 * scale brings the sample's median `largest_difference` from the origin to about 1. Sparse rows
 * keep their origin. The sample comes from n listed rows, or from the first n if `list` is NULL. */
static frame frame_of_list(kf_job *job, kf_arena *arena, const kf_rows *rows, const int32_t *list,
                           int64_t n) {
    int64_t count = lesser(FRAME_SAMPLE, lesser(n, 16 + n / 64)), width = round_up(rows->d, LANES);
    int64_t sample[FRAME_SAMPLE];
    for (int64_t i = 0; i < count; i++)
        sample[i] = list ? list[sampled_row(i, count, n)] : sampled_row(i, count, n);
    frame f = {TAKE_ZEROED(job, arena, double, width), 1, NULL};
    double *buffer = SCRATCH(job, double, buffer_length(rows));
    if (failed(job))
        return f;
    double differences[FRAME_SAMPLE] = {0}, sorted[FRAME_SAMPLE], cut = INFINITY;
    for (int round = 0; round < 2; round++) {
        double kept = 0;
        memset(f.origin, 0, (size_t)width * sizeof(double));
        for (int64_t i = 0; i < count; i++) {
            if (differences[i] > cut || rows->row_starts)
                continue;
            row x = read_one(rows, buffer, sample[i]);
            kept++;
            double share = 1 / kept;
            for (int64_t j = 0; j < x.length; j += DOUBLES) {
                vd mean = dload(f.origin + j);
                mean += (dload(x.values + j) - mean) * share;
                dstore(f.origin + j, dselect(dabs(mean) < INFINITY, mean, dall(0)));
            }
        }
        for (int64_t i = 0; i < count; i++) {
            row x = read_one(rows, buffer, sample[i]);
            differences[i] = largest_difference(x, f.origin);
            sorted[i] = differences[i];
        }
        qsort(sorted, (size_t)count, sizeof(double), compare_doubles);
        cut = sorted[count - 1 - count / 8];
    }
    double difference = sorted[count / 2] > 0 ? sorted[count / 2] : sorted[count - 1];
    /* Within this range, a difference that overflows is also past the clamp. */
    if (difference > 0)
        f.scale = ldexp(1, -ilogb(fmin(fmax(difference, 0x1p-900), 0x1p900)));
    if (plain_rows(rows) && rows->dtype == KF_FLOAT32 && f.scale >= 0x1p-60 && f.scale <= 0x1p60) {
        f.float_origin = TAKE(job, arena, float, width);
        for (int64_t j = 0; j < width && f.float_origin; j++) {
            f.float_origin[j] = (float)f.origin[j];
            f.origin[j] = f.float_origin[j];
        }
    }
    return f;
}

static frame find_frame(kf_job *job, kf_arena *arena, const kf_rows *rows) {
    return frame_of_list(job, arena, rows, NULL, rows->n);
}

/* `limit_in` converts a distance to the frame, and errs a little low. */
INLINE float limit_in(frame f, double min_distance) {
    return (float)(min_distance * f.scale * (1 - 0x1p-20));
}
