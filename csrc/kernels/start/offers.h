/* Finds, in float32, the rows that Hartigan's rule may move, and where to. Each row keeps its price
 * of joining each cluster, and only the clusters that have changed are priced again. */
#pragma once

#include "../screen/bundle_pack.h"
#include "hartigan.h"

/* A price carries its cluster in its low bits, so that a plain minimum finds both. */
enum { PRICE_INDEX = 255 };
static const float GREATEST_PRICE = 0x1p124f;

/* A cluster's mass, and its pulls for a row of weight 1. */
typedef struct {
    float mass, joining, leaving;
} pull;

/* What turns a row's squared gap into a price, when the mass grows by its weight or falls by it. */
INLINE vf pull_of(float mass, vf growth) {
    return mass / vmax(mass + growth, vall(mass * 0x1p-10f + 0x1p-120f));
}

/* Prices are in the frame, for each unit of a row's weight. */
typedef struct {
    frame frame;
    int64_t places, width;  /* the rows in whole bundles, and the columns in whole vectors */
    float *bundles, *means; /* NULL if the rows are sparse */
    float *weights;         /* or NULL */
    float *prices;          /* by bundle and cluster */
    float *savings, *least; /* by row: from leaving, and the best price elsewhere */
    pull *pulls;
    bool *changed; /* by cluster, since it was priced */
    int32_t *stale, *tempted;
    double *mean;
} offers;

/* Packs the held rows, so that the input's dtype and layout change no price. */
static offers new_offers(kf_job *job, const kf_rows *given, const row *held, int64_t k) {
    kf_rows dense = {(const char *)held->values, given->n, given->d,
                     8 * held->length,           8,        .dtype = KF_FLOAT64,
                     .weights = given->weights};
    const kf_rows *rows = given->row_starts ? given : &dense;
    offers o = {find_frame(job, &job->scratch, rows), round_up(rows->n, BUNDLE_ROWS),
                .width = round_up(rows->d, LANES)};
    o.prices = TAKE_ZEROED(job, &job->scratch, float, o.places *k);
    o.savings = TAKE_ZEROED(job, &job->scratch, float, o.places);
    o.least = SCRATCH(job, float, o.places), o.tempted = SCRATCH(job, int32_t, o.places + LANES);
    o.pulls = SCRATCH(job, pull, k);
    o.changed = SCRATCH(job, bool, k), o.stale = SCRATCH(job, int32_t, k + 1);
    if (rows->weights) {
        o.weights = TAKE_ZEROED(job, &job->scratch, float, o.places);
        for (int64_t i = 0; i < rows->n && !failed(job); i++)
            o.weights[i] = (float)rows->weights[i];
    }
    if (rows->row_starts)
        return o;
    o.bundles = SCRATCH(job, float, o.places / BUNDLE_ROWS * bundle_length(rows));
    o.means = SCRATCH(job, float, k *o.width), o.mean = SCRATCH(job, double, o.width);
    bundler b =
        new_bundler(rows, o.frame, (span){0, rows->n}, SCRATCH(job, double, buffer_length(rows)),
                    SCRATCH(job, float, LANES *o.width));
    for (int64_t bundle = 0; bundle < o.places / BUNDLE_ROWS && !failed(job); bundle++)
        pack_bundle(&b, o.bundles + bundle * bundle_length(rows));
    return o;
}

/* Lists the clusters to price, with the last one twice, and brings their means into the frame. */
static int list_stale(const offers *o, const clustering *c) {
    int count = 0;
    for (int32_t j = 0; j < c->k; j++) {
        if (o->changed[j] || !o->means)
            o->stale[count] = o->stale[count + 1] = j, count++;
        if (o->changed[j] && o->means) {
            for (int64_t at = 0; at < c->stride; at += DOUBLES)
                dstore(o->mean + at, dload(c->sums + j * c->stride + at) * c->clusters[j].inverse);
            for (int64_t at = 0; at < o->width; at += LANES)
                vstore(o->means + j * o->width + at,
                       in_frame(o->frame, (row){.values = o->mean, .length = c->stride}, at));
        }
        float mass = (float)c->clusters[j].mass;
        if (o->changed[j])
            o->pulls[j] = (pull){mass, pull_of(mass, vall(1))[0], pull_of(mass, vall(-1))[0]};
        o->changed[j] = false;
    }
    return count;
}

/* From the squared gaps between a bundle's rows and a centre. Under the cosine, the prices of
 * joining are a little low and the savings a little high. A row's own cluster gets NaN. */
INLINE void price_cluster(const offers *o, const clustering *c, int64_t first, int32_t j,
                          const vf gaps[BUNDLE_VECTORS], bool weighted) {
    float *prices = o->prices + first * c->k + j * BUNDLE_ROWS;
    pull p = o->pulls[j];
    UNROLLED(v, BUNDLE_VECTORS) {
        int64_t i = first + v * LANES;
        vi home = iload(c->labels + i) == j;
        vf joining = vall(p.joining), leaving = vall(p.leaving);
        if (weighted)
            joining = leaving =
                pull_of(p.mass, (vf)((vi)vload(o->weights + i) ^ (home & INT32_MIN)));
        vstore(o->savings + i, vselect(home, gaps[v] * leaving, vload(o->savings + i)));
        vi price = (vi)vmin(gaps[v] * joining, vall(GREATEST_PRICE)) & ~PRICE_INDEX;
        vstore(prices + v * LANES, (vf)(price | (home | j)));
    }
}

INLINE void price_dense(const offers *o, const clustering *c, int64_t first, int stale,
                        bool weighted) {
    const float *bundle = o->bundles + first / BUNDLE_ROWS * bundle_length(c->rows);
    for (const int32_t *pair = o->stale; pair < o->stale + stale; pair += 2) {
        vf gaps[2][BUNDLE_VECTORS] = {{{0}}};
        for (int64_t at = 0, d = c->rows->d; at < d; at++)
            UNROLLED(p, 2)
                UNROLLED(v, BUNDLE_VECTORS) {
                    vf gap = vload(bundle + (1 + at) * BUNDLE_ROWS + v * LANES) -
                             o->means[pair[p] * o->width + at];
                    gaps[p][v] += gap * gap;
                }
        UNROLLED(p, 2)
            price_cluster(o, c, first, pair[p], gaps[p], weighted);
    }
}

/* Sparse rows meet every cluster at once, and the prices' room holds the gaps meanwhile. */
INLINE void price_sparse(const offers *o, const clustering *c, int64_t first, bool weighted) {
    float *room = o->prices + first * c->k;
    for (int64_t j = 0; j < c->k; j += LANES) {
        int64_t next = j + DOUBLES < c->k ? DOUBLES : 0;
        double inverses[LANES], norms[LANES];
        UNROLLED(lane, LANES) {
            cluster to = c->clusters[lesser(j + lane, c->k - 1)];
            inverses[lane] = 2 * to.inverse, norms[lane] = to.norm * to.inverse * to.inverse;
        }
        for (int64_t i = 0; i < BUNDLE_ROWS; i += LANES) {
            vf square[LANES];
            for (int r = 0; r < LANES; r++) {
                row x = first + i + r < c->rows->n ? c->x[first + i + r] : (row){0};
                vd low = {0}, high = {0};
                double norm = 0, scale = o->frame.scale;
                for (int64_t at = 0; at < x.count; at++) {
                    const double *sums = c->sums + x.columns[at] * c->stride + j;
                    low += x.values[at] * dload(sums), high += x.values[at] * dload(sums + next);
                    norm += x.values[at] * x.values[at];
                }
                low = dload(norms) + norm - low * dload(inverses);
                high = dload(norms + DOUBLES) + norm - high * dload(inverses + DOUBLES);
                square[r] = narrow(low * scale * scale, high * scale * scale);
            }
            transpose_floats(square);
            UNROLLED(lane, LANES)
                if (j + lane < c->k)
                    vstore(room + (j + lane) * BUNDLE_ROWS + i, square[lane]);
        }
    }
    for (int32_t j = 0; j < c->k; j++) {
        vf gaps[BUNDLE_VECTORS];
        UNROLLED(v, BUNDLE_VECTORS)
            gaps[v] = vmax(vload(room + j * BUNDLE_ROWS + v * LANES), vall(0));
        price_cluster(o, c, first, j, gaps, weighted);
    }
}

/* Brings every price up to date, lists the rows that may gain by moving, and returns how many. */
static int find_tempted(const offers *given, const clustering *clusters) {
    const offers o = *given;
    const clustering c = *clusters;
    int stale = list_stale(&o, &c), count = 0;
    for (int32_t first = 0; first < o.places; first += BUNDLE_ROWS) {
        if (!o.bundles)
            price_sparse(&o, &c, first, o.weights);
        else if (o.weights)
            price_dense(&o, &c, first, stale, true);
        else
            price_dense(&o, &c, first, stale, false);
        const float *prices = o.prices + first * c.k;
        vf least[BUNDLE_VECTORS];
        UNROLLED(v, BUNDLE_VECTORS)
            least[v] = vall(GREATEST_PRICE);
        for (int64_t j = 0; j < c.k; j++)
            UNROLLED(v, BUNDLE_VECTORS)
                least[v] = vmin(vload(prices + j * BUNDLE_ROWS + v * LANES), least[v]);
        UNROLLED(v, BUNDLE_VECTORS) {
            int32_t i = first + v * LANES;
            vstore(o.least + i, least[v]);
            count = append(o.tempted, count, lane_numbers() + i,
                           least[v] < vload(o.savings + i) * (1 + 0x1p-12f));
        }
    }
    return count;
}

INLINE int32_t best_offer(const offers *o, int64_t i) {
    int32_t bits;
    memcpy(&bits, o->least + i, sizeof bits);
    return bits & PRICE_INDEX;
}
