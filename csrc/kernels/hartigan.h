/* Improves the clusters of few rows, on one thread, under the Euclidean metric or the cosine.
 *
 * Hartigan's rule moves one row at a time, and counts how it pulls the mean it joins and frees the
 * one it leaves. Between its minima, one cluster is dissolved and begun again elsewhere. The sums
 * here are plain ones: the result is only a start for Lloyd. */
#pragma once

#include "reader.h"

typedef struct {
    const kf_rows *rows;
    row *x;
    int64_t k, width; /* k, in whole vectors */
    int32_t *labels;
    double *sums;                       /* d x width */
    double *weights, *inverses, *norms; /* by cluster: W, 1 / W, and |sum|^2 */
    int32_t *sizes;                     /* in rows with weight */
    double *joining;                    /* by cluster, for the row in hand */
    double *costs;                      /* by row, as last seen */
    /* At the best minimum. By row: what leaving would save, and the best other cluster. */
    double *savings, *removal; /* The second is by cluster: the cost of all its rows leaving. */
    int32_t *others;
} clusters;

INLINE int64_t column_of(row x, int64_t at) { return x.columns ? x.columns[at] : at; }

/* Adds row i to a cluster, or with a sign of -1 takes it out. */
INLINE void enrol(clusters *c, int64_t i, int32_t cluster, int sign) {
    row x = c->x[i];
    double weight = sign * weight_of(c->rows, i), growth = 0;
    for (int64_t at = 0; at < x.count; at++) {
        double *sum = c->sums + column_of(x, at) * c->width + cluster, part = weight * x.values[at];
        growth += part * (2 * *sum + part), *sum += part;
    }
    c->norms[cluster] += growth, c->weights[cluster] += weight;
    c->sizes[cluster] += weight == 0 ? 0 : sign;
    c->inverses[cluster] = c->sizes[cluster] ? 1 / c->weights[cluster] : 0;
}

static void move_to(clusters *c, int64_t i, int32_t cluster) {
    enrol(c, i, c->labels[i], -1), enrol(c, i, cluster, 1);
    c->labels[i] = cluster;
}

static void sum_afresh(clusters *c) {
    memset(c->sums, 0, (size_t)((c->rows->d + 3) * c->width) * sizeof(double));
    memset(c->sizes, 0, (size_t)c->k * sizeof(int32_t));
    for (int64_t i = 0; i < c->rows->n; i++)
        enrol(c, i, c->labels[i], 1);
}

/* Fills `joining` with the row's squared distance to each mean, or under the cosine its product
 * with each sum. Returns its share of the objective. */
INLINE double measure_row(const clusters *c, int64_t i) {
    row x = c->x[i];
    bool unit = c->rows->unit;
    for (int64_t j = 0; j < c->width; j += DOUBLES) {
        vd inverse = dload(c->inverses + j), found = {0};
        if (unit) /* The objective is the weight less the lengths of the sums. */
            for (int64_t at = 0; at < x.count; at++)
                found += x.values[at] * dload(c->sums + column_of(x, at) * c->width + j);
        else if (x.columns) {
            for (int64_t at = 0; at < x.count; at++)
                found +=
                    x.values[at] *
                    (x.values[at] - 2 * inverse * dload(c->sums + x.columns[at] * c->width + j));
            found += dload(c->norms + j) * inverse * inverse;
        } else
            for (int64_t at = 0; at < x.count; at++) {
                vd gap = x.values[at] - inverse * dload(c->sums + at * c->width + j);
                found += gap * gap;
            }
        dstore(c->joining + j, found);
    }
    double own = c->joining[c->labels[i]];
    return weight_of(c->rows, i) * (unit ? 1 - own / sqrt(c->norms[c->labels[i]]) : own);
}

/* Whether a measured row is no worse off where it is. Nearly all are, and this needs no division.
 */
INLINE bool plainly_stays(const clusters *c, int64_t i) {
    int32_t home = c->labels[i];
    double w = weight_of(c->rows, i), others = c->weights[home] - w;
    double held = c->joining[home] * c->weights[home];
    vl tempted = {0};
    for (int64_t j = 0; j < c->width; j += DOUBLES) {
        vd weight = dload(c->weights + j), cluster = double_lane_numbers() + (double)j;
        tempted |= (dload(c->joining + j) * weight * others < held * (weight + w)) &
                   (cluster != (double)home) & (cluster < (double)c->k);
    }
    return !c->rows->unit && !dany(tempted);
}

typedef struct {
    double saved, least; /* by leaving, and the cost of joining the best other cluster */
    int32_t other;
} offer;

/* For a measured row. */
static offer best_offer(const clusters *c, int64_t i) {
    int32_t home = c->labels[i];
    double w = weight_of(c->rows, i), own = c->joining[home], norm = c->norms[home];
    bool unit = c->rows->unit;
    for (int64_t j = 0; j < c->width; j += DOUBLES) {
        vd found = dload(c->joining + j), weight = dload(c->weights + j);
        vd norms = dmax(dload(c->norms + j), dall(0));
        dstore(c->joining + j,
               unit ? w + dsqrt(norms) - dsqrt(dmax(norms + w * (2 * found + w), dall(0)))
                    : found * w * weight / (weight + w));
    }
    offer best = {0, INFINITY, home};
    c->joining[home] = INFINITY;
    for (int32_t j = 0; j < c->k; j++)
        best.other = c->joining[j] < best.least ? j : best.other,
        best.least = c->joining[j] < best.least ? c->joining[j] : best.least;
    if (c->sizes[home] > 1)
        best.saved = unit ? w - sqrt(norm) + sqrt(fabs(norm - w * (2 * own - w)))
                          : w * own * c->weights[home] / (c->weights[home] - w);
    return best;
}

/* Sweeps until no row moves, and returns the objective. */
static double settle_singly(clusters *moving) {
    const clusters c = *moving;
    int64_t n = c.rows->n, quiet = 0;
    for (int64_t step = 0, i = 0; quiet < n && step < MOST_SWEEPS * n;
         step++, quiet++, i = i + 1 < n ? i + 1 : 0) {
        if (weight_of(c.rows, i) == 0)
            continue;
        c.costs[i] = measure_row(&c, i);
        if (plainly_stays(&c, i))
            continue;
        offer found = best_offer(moving, i);
        if (found.least < found.saved * (1 - 1e-9) && found.saved > 0)
            move_to(moving, i, found.other), quiet = -1;
    }
    double objective = 0;
    for (int64_t i = 0; i < n; i++)
        objective += c.costs[i];
    return objective;
}

/* Notes what swaps from this minimum need. */
static void take_stock(clusters *c) {
    memset(c->removal, 0, (size_t)c->k * sizeof(double));
    for (int64_t i = 0; i < c->rows->n; i++) {
        if (weight_of(c->rows, i) == 0)
            continue;
        measure_row(c, i);
        offer found = best_offer(c, i);
        c->savings[i] = found.saved, c->others[i] = found.other;
        c->removal[c->labels[i]] += found.least - found.saved;
    }
}

/* From the labels `kept`, dissolves a cluster that is cheap to lose, and begins it again at a row
 * drawn by its cost. Takes k + 1 uniform numbers. */
static void swap_cluster(clusters *c, const int32_t *kept, const double *uniform) {
    int32_t gone = 0;
    double least = INFINITY, total = 0;
    for (int32_t j = 0; j < c->k; j++)
        if (c->removal[j] * uniform[j] * uniform[j] < least)
            gone = j, least = c->removal[j] * uniform[j] * uniform[j];
    for (int64_t i = 0; i < c->rows->n; i++) {
        c->labels[i] = kept[i] == gone ? c->others[i] : kept[i];
        total += c->savings[i];
    }
    int64_t seed = 0;
    for (double left = uniform[c->k] * total;
         seed < c->rows->n - 1 && (left -= c->savings[seed]) >= 0;)
        seed++;
    c->labels[seed] = gone;
}

/* Whether the objective has survived overflow, underflow and cancellation. */
static bool trustworthy(const clusters *c, double objective) {
    double cancelled = 0, lightest = INFINITY, heaviest = 0;
    for (int64_t j = 0; j < c->k && (c->rows->unit || c->rows->row_starts); j++)
        cancelled += c->norms[j] * c->inverses[j];
    for (int64_t i = 0; i < c->rows->n; i++) {
        double weight = weight_of(c->rows, i);
        lightest = weight > 0 ? fmin(weight, lightest) : lightest,
        heaviest = fmax(weight, heaviest);
    }
    return well_scaled(objective) && objective > 0x1p-26 * cancelled && lightest > 0x1p-100 &&
           heaviest < fmin(0x1p30 * lightest, 0x1p100);
}

static bool move_rows_singly(kf_job *job, const kf_rows *rows, int64_t k, int32_t *labels,
                             const double *uniform, int64_t swaps, int64_t patience) {
    int64_t n = rows->n, width = round_up(k, DOUBLES);
    clusters c = {rows, SCRATCH(job, row, n), k, width, .sizes = SCRATCH(job, int32_t, k)};
    c.labels = SCRATCH(job, int32_t, n), c.others = TAKE_ZEROED(job, &job->scratch, int32_t, n);
    c.sums = SCRATCH(job, double, (rows->d + 5) * width);
    c.costs = TAKE_ZEROED(job, &job->scratch, double, 2 * n);
    double *values = SCRATCH(job, double, rows->row_starts ? rows->row_starts[n] : n * rows->d);
    reader r = read_span(rows, SCRATCH(job, double, buffer_length(rows)), (span){0, n});
    if (failed(job))
        return false;
    c.weights = c.sums + rows->d * width, c.inverses = c.weights + width;
    c.norms = c.inverses + width, c.joining = c.norms + width, c.removal = c.joining + width;
    c.savings = c.costs + n;
    for (int64_t i = 0; i < n; values += c.x[i++].count) {
        row x = next_row(&r);
        x.count = x.columns ? x.count : rows->d;
        x.values = memcpy(values, x.values, (size_t)x.count * sizeof *values);
        c.x[i] = x;
    }
    memcpy(c.labels, labels, (size_t)n * sizeof *labels);
    double best = INFINITY;
    for (int64_t swap = 0, misses = 0;; swap++) {
        sum_afresh(&c);
        double objective = settle_singly(&c);
        if (swap == 0 || objective < best * (1 - 1e-9)) {
            if (!trustworthy(&c, objective))
                return false;
            memcpy(labels, c.labels, (size_t)n * sizeof *labels);
            best = objective, misses = 0;
            if (swap < swaps)
                take_stock(&c);
        }
        if (swap == swaps || misses++ == patience || kf_stopped(job, 0))
            return true;
        swap_cluster(&c, labels, uniform + swap * (k + 1));
    }
}
