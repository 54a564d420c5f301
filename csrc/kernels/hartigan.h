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
    /* What the last sweep saw. By row: what leaving would save, and the best other cluster. */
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

/* Fills in what it would cost the row to join each cluster, and returns what leaving would save.
 * `cost` gets its share of the objective. */
INLINE double weigh_row(const clusters *c, int64_t i, double *cost) {
    row x = c->x[i];
    double w = weight_of(c->rows, i), own = 0;
    int32_t home = c->labels[i];
    bool unit = c->rows->unit;
    for (int64_t j = 0; j < c->width; j += DOUBLES) {
        vd inverse = dload(c->inverses + j), norm = dload(c->norms + j), found = {0};
        if (unit) /* The objective is the weight less the lengths of the sums. */
            for (int64_t at = 0; at < x.count; at++)
                found += x.values[at] * dload(c->sums + column_of(x, at) * c->width + j);
        else if (x.columns) {
            for (int64_t at = 0; at < x.count; at++)
                found +=
                    x.values[at] *
                    (x.values[at] - 2 * inverse * dload(c->sums + x.columns[at] * c->width + j));
            found += norm * inverse * inverse;
        } else
            for (int64_t at = 0; at < x.count; at++) {
                vd gap = x.values[at] - inverse * dload(c->sums + at * c->width + j);
                found += gap * gap;
            }
        dstore(c->joining + j, found);
        own = home >= j && home < j + DOUBLES ? c->joining[home] : own;
        vd weight = dload(c->weights + j);
        norm = dmax(norm, dall(0));
        dstore(c->joining + j,
               unit ? w + dsqrt(norm) - dsqrt(dmax(norm + w * (2 * found + w), dall(0)))
                    : found * w * weight / (weight + w));
    }
    double weight = c->weights[home], length = unit ? sqrt(c->norms[home]) : 0;
    *cost = w * (unit ? 1 - own / length : own);
    if (c->sizes[home] < 2)
        return 0;
    return unit ? w - length + sqrt(fabs(c->norms[home] - w * (2 * own - w)))
                : *cost * weight / (weight - w);
}

/* Sweeps until no row moves, and returns the objective. */
static double settle_singly(clusters *c) {
    int64_t n = c->rows->n, quiet = 0;
    double *costs = c->savings + n, *extras = costs + n, objective = 0;
    for (int64_t step = 0, i = 0; quiet < n && step < MOST_SWEEPS * n;
         step++, quiet++, i = i + 1 < n ? i + 1 : 0) {
        if (weight_of(c->rows, i) == 0)
            continue;
        double saved = c->savings[i] = weigh_row(c, i, costs + i), least = INFINITY;
        int32_t other = c->labels[i];
        c->joining[other] = INFINITY;
        for (int32_t j = 0; j < c->k; j++)
            other = c->joining[j] < least ? j : other,
            least = c->joining[j] < least ? c->joining[j] : least;
        c->others[i] = other, extras[i] = least - saved;
        if (least < saved * (1 - 1e-9) && saved > 0)
            move_to(c, i, other), quiet = -1;
    }
    memset(c->removal, 0, (size_t)c->k * sizeof(double));
    for (int64_t i = 0; i < n; i++)
        objective += costs[i], c->removal[c->labels[i]] += extras[i];
    return objective;
}

/* Dissolves a cluster that is cheap to lose, and begins it again at a row drawn by its cost. Takes
 * k + 1 uniform numbers. `seen` holds what the sweeps saw of the clusters as they now are. */
static void swap_cluster(clusters *c, const clusters *seen, const double *uniform) {
    int32_t gone = 0;
    double least = INFINITY, total = 0;
    for (int32_t j = 0; j < c->k; j++)
        if (seen->removal[j] * uniform[j] * uniform[j] < least)
            gone = j, least = seen->removal[j] * uniform[j] * uniform[j];
    for (int64_t i = 0; i < c->rows->n; i++) {
        c->labels[i] = seen->labels[i] == gone ? seen->others[i] : seen->labels[i];
        total += seen->savings[i];
    }
    int64_t seed = 0;
    for (double left = uniform[c->k] * total;
         seed < c->rows->n - 1 && (left -= seen->savings[seed]) >= 0;)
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

static void take_findings(kf_job *job, clusters *c) {
    c->labels = TAKE_ZEROED(job, &job->scratch, int32_t, c->rows->n);
    c->others = TAKE_ZEROED(job, &job->scratch, int32_t, c->rows->n);
    c->savings = TAKE_ZEROED(job, &job->scratch, double, 3 * c->rows->n);
    c->removal = SCRATCH(job, double, c->k);
}

static bool move_rows_singly(kf_job *job, const kf_rows *rows, int64_t k, int32_t *labels,
                             const double *uniform, int64_t swaps, int64_t patience) {
    int64_t n = rows->n, width = round_up(k, DOUBLES);
    clusters best = {rows, SCRATCH(job, row, n), k, width, .sizes = SCRATCH(job, int32_t, k)};
    best.sums = SCRATCH(job, double, (rows->d + 4) * width);
    double *values = SCRATCH(job, double, rows->row_starts ? rows->row_starts[n] : n * rows->d);
    reader r = read_span(rows, SCRATCH(job, double, buffer_length(rows)), (span){0, n});
    if (failed(job))
        return false;
    best.weights = best.sums + rows->d * width, best.inverses = best.weights + width;
    best.norms = best.inverses + width, best.joining = best.norms + width;
    for (int64_t i = 0; i < n; values += best.x[i++].count) {
        row x = next_row(&r);
        x.count = x.columns ? x.count : rows->d;
        x.values = memcpy(values, x.values, (size_t)x.count * sizeof *values);
        best.x[i] = x;
    }
    clusters trial = best;
    take_findings(job, &best), take_findings(job, &trial);
    if (failed(job))
        return false;
    memcpy(best.labels, labels, (size_t)n * sizeof *labels);
    sum_afresh(&best);
    double objective = settle_singly(&best);
    if (!trustworthy(&best, objective))
        return false;
    for (int64_t swap = 0, misses = 0; swap < swaps && misses++ < patience && !kf_stopped(job, 0);
         swap++) {
        swap_cluster(&trial, &best, uniform + swap * (k + 1));
        sum_afresh(&trial);
        double found = settle_singly(&trial);
        if (found < objective * (1 - 1e-9)) {
            clusters worse = best;
            best = trial, trial = worse, objective = found, misses = 0;
        }
    }
    memcpy(labels, best.labels, (size_t)n * sizeof *labels);
    return trustworthy(&best, objective);
}
