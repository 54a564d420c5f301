/* With few points and clusters, gathering a cluster's members costs far more than measuring them.
 * So the points are laid out once as a sheet of floats, and a scan runs straight through it. */
#pragma once

#include "scan.h"

/* Each array has an entry for each point, and is padded with points that have no weight. */
typedef struct {
    float *columns; /* LANES points at a time, column by column. NULL if there is no sheet. */
    float *weights;
    float *own_gaps, *prices; /* From the last scan: to the point's centre, and of its best move. */
    int32_t *best;            /* From the last scan: the point's best other cluster. */
    double *origin;
    double extent; /* The unit of length. No value lies farther from the origin. */
    float *centres;
} sheet;

INLINE bool fits_sheet(const points *p, int64_t k) {
    bool few = k <= SHEET_CLUSTERS && p->d <= SHEET_COLUMNS && p->n * p->d <= SHEET_VALUES;
    return few && p->values && !p->columns;
}

static sheet new_sheet(kf_job *job, const clustering *c) {
    const points *p = &c->points;
    int64_t n = round_up(p->n, LANES);
    if (!fits_sheet(p, c->k))
        return (sheet){0};
    float *floats = TAKE_ZEROED(job, &job->scratch, float, n *(p->d + 3) + c->k * p->d);
    int32_t *best = SCRATCH(job, int32_t, n);
    double *origin = SCRATCH(job, double, p->width), extent = 0;
    if (failed(job))
        return (sheet){0};
    for (int64_t at = 0; at < p->width; at += DOUBLES) {
        vd middle = dload(c->sums + at) * c->clusters[0].inverse, farthest = {0};
        for (int64_t i = 0; i < p->n; i++)
            farthest = dmax(dabs(dload(p->values + i * p->width + at) - middle), farthest);
        dstore(origin + at, middle);
        extent = fmax(extent, greatest_double(farthest));
    }
    if (!(extent > 0x1p-400))
        return (sheet){0};
    sheet s = {floats + 3 * n, floats, floats + n, floats + 2 * n,
               best,           origin, extent,     floats + n * (p->d + 3)};
    double scale = 1 / extent;
    for (int64_t i = 0; i < p->n; i++) {
        float *to = s.columns + (i - i % LANES) * p->d + i % LANES;
        for (int64_t at = 0; at < p->d; at++)
            to[at * LANES] = (float)((p->values[i * p->width + at] - origin[at]) * scale);
        s.weights[i] = (float)p->weights[i];
    }
    return s;
}

/* This estimates the cycles that a scan of the sheet takes. */
INLINE int64_t sheet_work(const clustering *c) {
    return c->k * ((c->points.n + 16) * (c->points.d + 6) / 16 + 40);
}

/* Lists the points whose best move seems to cost under `tolerance` times what they would save.
 * `movers` has room for LANES more than the points. Returns how many there are. */
static int scan_sheet(const clustering *given, sheet s, float tolerance, int32_t *movers) {
    const clustering c = *given;
    int64_t n = c.points.n, d = c.points.d;
    double scale = 1 / s.extent, spacing = s.extent * s.extent;
    float inverses[SHEET_CLUSTERS];
    for (int64_t j = 0; j < c.k; j++) {
        inverses[j] = (float)c.clusters[j].inverse;
        for (int64_t at = 0; at < d; at++) {
            double centre = c.sums[j * c.stride + at] * c.clusters[j].inverse - s.origin[at];
            s.centres[j * d + at] = c.clusters[j].size ? (float)(centre * scale) : INFINITY;
        }
    }
    int count = 0;
    for (int64_t i = 0; i < n; i += LANES) {
        int32_t tail[LANES] = {0};
        for (int64_t lane = 0; i + LANES > n && lane < n - i; lane++)
            tail[lane] = c.labels[i + lane];
        vi home = iload(i + LANES > n ? tail : c.labels + i), best = home;
        vf weights = vload(s.weights + i), least = vall(INFINITY), own_gaps = {0}, shrinking = {0};
        for (int32_t j = 0; j < c.k; j++) {
            vf gaps = {0}, growth = weights * inverses[j];
            for (int64_t at = 0; at < d; at++) {
                vf gap = vload(s.columns + i * d + at * LANES) - s.centres[j * d + at];
                gaps += gap * gap;
            }
            vf prices = rough_prices(gaps, growth, c.points.unit, spacing);
            vi own = home == j, better = (prices < least) & ~own;
            own_gaps = vselect(own, gaps, own_gaps);
            shrinking = vselect(own, -growth, shrinking);
            best = iselect(better, iall(j), best);
            least = vselect(better, prices, least);
        }
        vf savings = rough_prices(own_gaps, shrinking, c.points.unit, spacing);
        vi gains = (least < savings * tolerance) & (weights > 0);
        count = append(movers, count, lane_numbers() + (int32_t)i, gains);
        vstore(s.own_gaps + i, own_gaps);
        vstore(s.prices + i, least);
        istore(s.best + i, best);
    }
    return count;
}

/* Sums the last scan by cluster. Returns whether floats are fine enough for these clusters. */
static bool sum_sheet(const clustering *c, sheet s, scan_result *results) {
    double costs[SHEET_CLUSTERS] = {0}, paid[SHEET_CLUSTERS] = {0}, total = 0, mass = 0;
    for (int64_t i = 0; i < c->points.n; i++)
        if (c->labels[i] >= 0) {
            costs[c->labels[i]] += c->points.weights[i] * s.own_gaps[i];
            paid[c->labels[i]] += c->points.weights[i] * s.prices[i];
        }
    for (int32_t j = 0; j < c->k; j++) {
        double removal = paid[j] - costs[j], spacing = s.extent * s.extent;
        for (int32_t other = 0; other < c->k; other++) {
            double norm = 0;
            for (int64_t at = 0, d = c->points.d; at < d; at++) {
                double gap = s.centres[j * d + at] - s.centres[other * d + at];
                norm += gap * gap;
            }
            removal = other == j ? removal : removal_by_merging(c, j, other, norm, removal);
        }
        results[j] = (scan_result){costs[j] * spacing, removal * spacing, -1};
        total += costs[j];
        mass += c->clusters[j].mass;
    }
    return total >= SHEET_SPREAD * SHEET_SPREAD * mass;
}
