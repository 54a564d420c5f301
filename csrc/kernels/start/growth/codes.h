/* Rows coded as bytes, and clusters of them. Everything here is approximate, because it only finds
 * a start. Each cluster's sums are added in the order of the rows, whichever thread adds them, so
 * the result does not depend on the threads. */
#pragma once

#include "../../screen/score.h"
#include "schedule.h"

/* The rows are in a random order, so that any run of them is a fair sample. Each is padded with
 * zeros to whole vectors, and the arrays have room for a multiple of 16 rows. */
typedef struct {
    int64_t n, words;
    int64_t used_words; /* Those that are not all padding. */
    packed rows;
    float *weights;
    /* Under the cosine, centres lie on a sphere of this radius around the point `pole`. Otherwise
     * `pole` is NULL. */
    const float *pole;
    float radius;
} codes;

/* Floats that stand for a coded row go byte by byte within each vector of words, because that
 * takes no shuffles. This returns the place of a column among them. */
INLINE int64_t place_of_column(int64_t column) {
    int64_t word = column / 4;
    return (word / LANES * 4 + column % 4) * LANES + word % LANES;
}

INLINE const int32_t *code_of(const codes *x, int64_t i) { return x->rows.words + i * x->words; }

INLINE vf byte_as_floats(vi words, int byte) {
    if (BYTE_BIAS != 0)
        words ^= (int32_t)0x80808080;
    return to_floats((vi)((vu)words << (24 - 8 * byte)) >> 24);
}

/* Adds a multiple of row i to a sum. */
INLINE void add_code(const codes *x, int64_t i, float multiple, float *sum) {
    const int32_t *code = code_of(x, i);
    vf factor = vall(multiple * x->rows.step[i]);
    for (int64_t w = 0, words = x->words; w < words; w += LANES) {
        vi bytes = iload(code + w);
        UNROLLED(byte, 4) {
            float *to = sum + 4 * w + byte * LANES;
            vstore(to, vfma(byte_as_floats(bytes, byte), factor, vload(to)));
        }
    }
}

INLINE float total_of_lanes(vf v) {
    UNROLLED(level, __builtin_ctz(LANES)) {
        bool last = LANES >> level == 2;
        v = evens(v, v, last) + odds(v, v, last);
    }
    return v[0];
}

/* A line is a point coded as signed bytes. It stands for `step` times those. */
typedef struct {
    int32_t bias; /* The correction for the rows' BYTE_BIAS. */
    float step, norm;
} line_scale;

static line_scale encode_line(const float *values, int64_t words, int32_t *line) {
    vf peak = {0}, squares = {0}, total = {0};
    for (int64_t at = 0; at < 4 * words; at += LANES)
        peak = vmax(peak, vabs(vload(values + at)));
    float step = greatest_lane(peak) * (1.0f / 127);
    step = step > LEAST_STEP ? step : LEAST_STEP;
    vf inverse = vall(1 / step);
    for (int64_t w = 0; w < words; w += LANES) {
        vu bytes = {0};
        UNROLLED(byte, 4) {
            vf shifted = vfma(vload(values + 4 * w + byte * LANES), inverse, vall(FLOAT_ROUNDER));
            vf rounded = shifted - FLOAT_ROUNDER;
            squares = vfma(rounded, rounded, squares);
            total += rounded;
            bytes |= ((vu)shifted & 255) << 8 * byte;
        }
        istore(line + w, (vi)bytes);
    }
    return (line_scale){-BYTE_BIAS * (int32_t)total_of_lanes(total), step,
                        total_of_lanes(squares) * step * step};
}

/* Lane r of the result is the dot product of the r-th code with the r-th line, less its bias. */
INLINE vi paired_dots(const int32_t *const code[LANES], const int32_t *const line[LANES],
                      int64_t words) {
    vf sums[LANES];
    UNROLLED(quarter, LANES / 4) {
        vi four[4] = {{0}};
        for (int64_t w = 0; w < words; w += LANES)
            UNROLLED(r, 4)
                four[r] = dot_bytes(four[r], iload(code[4 * quarter + r] + w),
                                    iload(line[4 * quarter + r] + w));
        UNROLLED(r, 4)
            sums[4 * quarter + r] = (vf)four[r];
    }
    FOLD(sums, add_integers)
    return (vi)sums[0];
}

/* What a sweep needs to know of a centre, besides its line. The mass is the cluster's weight, or
 * under the cosine the length of its sum. */
typedef struct {
    line_scale line;
    float mass;
} centre_scale;

/* The first `active` rows take part, and the first k of the clusters that there is room for. */
typedef struct {
    kf_job *job;
    codes x;
    int64_t active, k;
    uint64_t seed; /* It changes with every use. */
    float *sums;
    double *weights;
    int32_t *sizes;
    int32_t *lines;
    centre_scale *scales;
    /* choices[0] holds the labels, with -1 for a row in no cluster. The others hold each row's
     * short list of other near centres. */
    int32_t *choices[SHORT_LIST + 1];
    /* The last sweep found these: what each row would pay to move to its best other centre, and
     * its squared distance from its own. */
    float *margins, *gaps;
    per_thread points; /* Room for a point as floats, and then a line. */
} grower;

INLINE uint64_t next_seed(grower *g) {
    g->seed = hash_with(g->seed, 0);
    return g->seed;
}

INLINE float *sum_of(const grower *g, int64_t j) { return g->sums + 4 * j * g->x.words; }
INLINE int32_t *line_of(const grower *g, int64_t j) { return g->lines + j * g->x.words; }

/* Writes cluster j's centre to `centre`, and returns its mass. */
static float centre_of(const grower *g, int64_t j, float *centre) {
    const float *sum = sum_of(g, j), *pole = g->x.pole;
    float weight = (float)g->weights[j], inverse = 1 / weight;
    int64_t width = 4 * g->x.words;
    vf squares = {0};
    for (int64_t at = 0; at < width; at += LANES) {
        vf mean = vload(sum + at) * inverse;
        if (pole) {
            mean -= vload(pole + at);
            squares = vfma(mean, mean, squares);
        }
        vstore(centre + at, mean);
    }
    if (!pole)
        return weight;
    float length = sqrtf(total_of_lanes(squares)) / g->x.radius + 0x1p-30f, stretch = 1 / length;
    for (int64_t at = 0; at < width; at += LANES)
        vstore(centre + at, vfma(vload(centre + at), vall(stretch), vload(pole + at)));
    return weight * length;
}

static void clear_cluster(const grower *g, int64_t j) {
    memset(sum_of(g, j), 0, (size_t)g->x.words * 4 * sizeof(float));
    g->weights[j] = 0;
    g->sizes[j] = 0;
}

/* `sign` is 1 to put row i in cluster j, and -1 to take it out. The caller keeps the sizes. */
INLINE void count_row(const grower *g, int64_t i, int64_t j, float sign) {
    add_code(&g->x, i, sign * g->x.weights[i], sum_of(g, j));
    g->weights[j] += sign * g->x.weights[i];
}

/* Brings a cluster's line up to date with its sum. */
static void recode_cluster(const grower *g, int64_t j, int thread) {
    float *centre = own(g->points, thread), mass = centre_of(g, j, centre);
    g->scales[j] = (centre_scale){encode_line(centre, g->x.words, line_of(g, j)), mass};
}

static grower new_grower(kf_job *job, codes x, int64_t k, uint64_t seed) {
    int64_t rows = round_up(x.n, 16);
    grower g = {job, x, .seed = seed};
    g.sums = SCRATCH(job, float, 4 * k * x.words);
    g.weights = SCRATCH(job, double, k);
    g.sizes = SCRATCH(job, int32_t, k);
    g.lines = SCRATCH(job, int32_t, k *x.words);
    g.scales = SCRATCH(job, centre_scale, k);
    for (int c = 0; c <= SHORT_LIST; c++)
        g.choices[c] = SCRATCH(job, int32_t, rows);
    g.margins = SCRATCH(job, float, rows);
    g.gaps = TAKE_ZEROED(job, &job->scratch, float, rows);
    g.points = take_per_thread(job, 5 * x.words, sizeof(float));
    if (!failed(job))
        memset(g.choices[0], -1, (size_t)rows * sizeof(int32_t));
    return g;
}

static codes new_codes(kf_job *job, int64_t n, int64_t used_words) {
    int64_t room = round_up(n, 16), words = round_up(used_words, LANES);
    codes x = {n, words, used_words, .weights = SCRATCH(job, float, room)};
    void *memory = SCRATCH(job, int32_t, room *(words + 3));
    if (failed(job))
        return x;
    x.rows = packed_at(memory, n);
    for (int64_t i = n; i < room; i++) {
        memset(x.rows.words + i * words, 0, (size_t)words * sizeof(int32_t));
        x.rows.step[i] = 0;
        x.rows.norm[i] = 0;
        x.weights[i] = 0;
    }
    return x;
}

/* Returns the numbers from 0 to n - 1 in a random order. */
static int32_t *shuffled(kf_job *job, int64_t n, uint64_t seed) {
    int32_t *order = SCRATCH(job, int32_t, n);
    for (int32_t i = 0; i < n && order; i++) {
        int64_t other = (int64_t)((hash_with(seed, i) >> 32) * ((uint64_t)i + 1) >> 32);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}
