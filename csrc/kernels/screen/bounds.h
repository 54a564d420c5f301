/* This file says what a screen's score proves about the true distance. docs/how-it-works.md has the
 * proofs.
 *
 * With x' and c' the packed row and centre, |d(x, c) - d(x', c')| <= |x - x'| + |c - c'|. Every
 * centre has |c - c'| <= fixed + ratio * |c| <= fixed + ratio * (|x| + d(x, c)), so the error
 * splits into a slack that depends on the row alone and a factor on the distance. */
#pragma once

#include "pack.h"

/* Padding gets this score, which is above any real one. */
static const float NO_SCORE = 0x1p125f;
/* Sums of powers saturate here. */
static const float TOP_SCORE = 0x1p120f;

typedef struct {
    float fixed, ratio;
    float most, longest; /* any centre's greatest error, and length before or after rounding */
} centre_error;

typedef struct {
    term_kind term;
    float p, inverse_p;
    float shrink, grow; /* A score's root times these bounds the distance, but for the slack. */
    float score_shrink; /* A score times this is at most the packed vectors' cost. */
    float per_error, per_length, least_slack;
    float cancellation; /* A score from norms may fall short by this times the row's norm. */
    float far;          /* No upper bound holds from this distance on. */
    centre_error centres;
    float score_rounding, norm_rounding; /* 0 unless scores are integer dot products */
} margins;

/* `rounding` is a bound on a score's relative error. */
static margins margins_for(const kf_rows *rows, double rounding, centre_error error,
                           double cancellation) {
    double ratio = error.ratio, p = rows->p, stretch = pow(1 - rounding, -1 / p) * (1 + 0x1p-19);
    if (term_of(p) == POWERS)
        stretch *= 1 + 3 * ROUGH_ERROR;
    /* Underflow, and the lower clamp of each rough power, add at most 2^-118 a term. */
    double underflow = pow((double)rows->d * 0x1p-118, 1 / p);
    return (margins){.term = term_of(p),
                     .p = (float)p,
                     .inverse_p = (float)(1 / p),
                     .shrink = (float)(1 / (stretch * (1 + ratio))),
                     .grow = (float)(stretch / (1 - ratio)),
                     .score_shrink = (float)pow(stretch, -p),
                     .per_error = (float)(1.01 * (1 + ratio)),
                     .per_length = (float)(1.01 * ratio),
                     .least_slack = (float)(0x1p-30 + underflow + error.fixed),
                     .cancellation = (float)cancellation,
                     .far = (float)fmin(2 * NEAR, exp2(118 / p))};
}

/* `float_margins` gives the margins for direct differences in float32. Half of a row's error stands
 * for the centre's rounding. */
static margins float_margins(const kf_rows *rows, double index_rounding) {
    return margins_for(rows, (double)(rows->d + 4) * 0x1p-24 + index_rounding, (centre_error){0},
                       0);
}

/* The lowest `index_bits` bits of each score have been overwritten. */
static margins screen_margins(const kf_screen *s, centre_error error, int index_bits) {
    double index_rounding = ldexp(1, index_bits - 23), gamma = norm_rounding(s);
    if (s->precision == KF_FLOATS && !s->values)
        return float_margins(s->rows, index_rounding);
    margins m = margins_for(s->rows, 4 * gamma + index_rounding, error, 6.1 * gamma);
    m.centres = error;
    m.score_rounding = s->values ? 0 : (float)(index_rounding + 0x1p-21);
    m.norm_rounding = (float)gamma;
    return m;
}

INLINE vf slack_of(const margins *m, vf error, vf norm) {
    vf slack = vfma(vsqrt(norm), vall(m->per_length), error * m->per_error + m->least_slack);
    return vselect(norm < NEAR * NEAR, slack, vall(INFINITY));
}

INLINE vf rough_root(const margins *m, vf score) {
    score = vmax(score, vall(0x1p-120f));
    return m->term == SQUARES      ? vsqrt(score)
           : m->term == MAGNITUDES ? score
                                   : rough_power(score, m->inverse_p);
}

/* `lower_bound` returns a finite number or minus infinity, so that subtracting any drift is
 * safe. */
INLINE vf lower_bound(const margins *m, vf score, vf slack) {
    return vmin(rough_root(m, score), vall(0x1p60f)) * m->shrink - slack;
}

/* `upper_bound` is strictly above the distance, by more than the arbiter's own rounding. */
INLINE vf upper_bound(const margins *m, vf score, vf slack, vf norm) {
    vf bound = (rough_root(m, vmax(score, vall(0)) + norm * m->cancellation) + slack) * m->grow;
    return vselect(bound < m->far, bound, vall(INFINITY));
}

/* A centre that scores above `score_limit` is farther than `distance`. */
INLINE vf score_limit(const margins *m, vf distance, vf slack) {
    vf packed_distance = (distance + slack) * (1 / m->shrink);
    vf limit = m->term == SQUARES      ? packed_distance * packed_distance
               : m->term == MAGNITUDES ? packed_distance
                                       : rough_power(packed_distance, m->p);
    return vselect(packed_distance < m->far, limit, vall(INFINITY));
}

/* Two scores of one row that differ by more than `order_margin` are in the true order. The row's
 * own length is in both, so its rounding counts only against the centres' lengths. That is the
 * tighter test where the centres are much shorter than the rows, as in many noisy columns. */
INLINE vf order_margin(const margins *m, vf error, vf norm) {
    float longest = m->centres.longest + 0x1p-30f, most = m->centres.most + 0x1p-30f;
    vf span = vsqrt(norm) * (1 + 2 * m->norm_rounding) + longest;
    vf uncertainty = 2 * ((error + 0x1p-30f) * longest + span * most) +
                     2 * m->norm_rounding * longest * longest + m->score_rounding * span * span;
    return vselect((span < NEAR) & (vall(m->score_rounding) > 0), 2.05f * uncertainty,
                   vall(INFINITY));
}
