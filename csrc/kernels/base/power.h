/* This file raises non-negative vectors to a power: accurately for the arbiter, and quickly for the
 * screens. */
#pragma once

#include "common.h"

/* Kernels are specialised on the kind of term that a distance sums. */
typedef enum { SQUARES, MAGNITUDES, POWERS } term_kind;

INLINE term_kind term_of(double p) { return p == 2 ? SQUARES : p == 1 ? MAGNITUDES : POWERS; }

/* `WITH_TERM` calls an inline function with the kind of term as a constant last argument. */
#define WITH_TERM(p, function, ...)                                                                \
    (term_of(p) == SQUARES      ? function(__VA_ARGS__, SQUARES)                                   \
     : term_of(p) == MAGNITUDES ? function(__VA_ARGS__, MAGNITUDES)                                \
                                : function(__VA_ARGS__, POWERS))

/* Adding this rounds a double to an integer, which then sits in its low bits. */
static const double DOUBLE_ROUNDER = 0x1.8p52;
static const float FLOAT_ROUNDER = 0x1.8p23f;

/* `binary_log` writes x as 2^e * m with m within a factor sqrt(2) of 1, and uses ln m = 2 atanh((m
 * - 1) / (m + 1)). */
INLINE vd binary_log(vd x) {
    vl tiny = x < 0x1p-1000;
    vul bits = (vul)dselect(tiny, x * 0x1p100, x);
    vul biased = (bits + ((vul)dall(1) - (vul)dall(0x1.6a09e667f3bcdp-1))) >> 52;
    vd m = (vd)(bits - ((biased - 1023) << 52));
    vd e = (vd)(biased + (vul)dall(DOUBLE_ROUNDER)) - (DOUBLE_ROUNDER + 1023);
    vd s = (m - 1) / (m + 1), s2 = s * s, s4 = s2 * s2, even = dall(1.0 / 17), odd = dall(1.0 / 19);
    UNROLLED(i, 4) {
        even = even * s4 + 1.0 / (13 - 4 * i);
        odd = odd * s4 + 1.0 / (15 - 4 * i);
    }
    return (e - dselect(tiny, dall(100), dall(0))) + s * 0x1.71547652b82fep1 * (even + odd * s2);
}

/* The series is one long chain of dependent steps, so several vectors go through it in step. */
enum { EXP_VECTORS = 4 };

/* `binary_exps` replaces each y by 2^y. It uses Taylor's series on the fraction. The integer part
 * is applied in two halves, so that results overflow and underflow as they should. */
INLINE void binary_exps(vd *y, int count) {
    static const double inverse_factorial[] = {
        1.0,       1.0,        1.0 / 2,     1.0 / 6,      1.0 / 24,      1.0 / 120,
        1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800};
    vd t[EXP_VECTORS], t2[EXP_VECTORS], even[EXP_VECTORS], odd[EXP_VECTORS];
    UNROLLED(v, count) {
        y[v] = dmin(dmax(y[v], dall(-1100)), dall(1100));
        t[v] = (y[v] - ((y[v] + DOUBLE_ROUNDER) - DOUBLE_ROUNDER)) * 0x1.62e42fefa39efp-1;
        t2[v] = t[v] * t[v];
        even[v] = dall(1.0 / 479001600) * t2[v] + inverse_factorial[10];
        odd[v] = dall(inverse_factorial[11]);
    }
    UNROLLED(i, 5)
        UNROLLED(v, count) {
            even[v] = even[v] * t2[v] + inverse_factorial[8 - 2 * i];
            odd[v] = odd[v] * t2[v] + inverse_factorial[9 - 2 * i];
        }
    UNROLLED(v, count) {
        vul integer = (vul)(y[v] + DOUBLE_ROUNDER), half = (vul)(y[v] * 0.5 + DOUBLE_ROUNDER);
        y[v] = (even[v] + odd[v] * t[v]) * (vd)((half + 1023) << 52) *
               (vd)((integer - half + 1023) << 52);
    }
}

/* `halves_in` returns 2p if that is a small integer, and otherwise 0. */
INLINE int halves_in(double p) { return p <= 64 && (int)(2 * p) == 2 * p ? (int)(2 * p) : 0; }

/* `power` returns x^p for p > 0, with the same bits on every instruction set. Integer and
 * half-integer powers are products, so that integer data ties where it should. Others are good to
 * about 2^-52 * |p log x|. */
INLINE vd power(vd x, double p) {
    int halves = halves_in(p);
    if (!halves) {
        vd y = binary_log(x) * p;
        binary_exps(&y, 1);
        return dselect(x == 0, x, y);
    }
    vd result = halves & 1 ? dsqrt(x) : dall(1);
    for (int rest = halves >> 1; rest; rest >>= 1, x *= x)
        if (rest & 1)
            result *= x;
    return result;
}

/* `powers` does the same for many vectors. Two short loops keep more of them in flight than one
 * long one. */
static void powers(const vd *x, vd *out, int64_t count, double p) {
    if (halves_in(p)) {
        for (int64_t i = 0; i < count; i++)
            out[i] = power(x[i], p);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        out[i] = binary_log(x[i]) * p;
    for (int64_t i = 0; i + EXP_VECTORS <= count; i += EXP_VECTORS)
        binary_exps(out + i, EXP_VECTORS);
    for (int64_t i = count - count % EXP_VECTORS; i < count; i++)
        binary_exps(out + i, 1);
    for (int64_t i = 0; i < count; i++)
        out[i] = dselect(x[i] == 0, x[i], out[i]);
}

INLINE vd term(vd difference, double p, term_kind kind) {
    return kind == SQUARES      ? difference * difference
           : kind == MAGNITUDES ? dabs(difference)
                                : power(dabs(difference), p);
}

/* The relative error of rough_power is under max(p, 1) times this: 7.1e-5 from the logarithm's
 * polynomial, 4e-6 from the exponential's, and 2e-5 from rounding exponents of up to 128. */
static const float ROUGH_ERROR = 2e-4f;

/* `rough_power` returns x^p for p > 0, clamped to between 2^-120 and 2^120. Inputs under 2^-126 may
 * count as anything up to 2^-126. */
INLINE vf rough_power(vf x, float p) {
    vf m = (vf)(((vi)x & 0x7fffff) | (vi)vall(1)) - 1;
    vf log = vfma(m, vall(-0.084764102f), vall(0.32558631f));
    log = vfma(m, vfma(m, log, vall(-0.67993801f)), vall(1.4390135f));
    log = vfma(m, log, to_floats(((vi)x >> 23) - 127));
    vf y = vmin(vmax(log * p, vall(-120)), vall(120)), integer = y + FLOAT_ROUNDER;
    vf t = y - (integer - FLOAT_ROUNDER);
    vf exp = vfma(t, vall(0.0095827006f), vall(0.055906877f));
    exp = vfma(t, vfma(t, vfma(t, exp, vall(0.24024104f)), vall(0.69312411f)), vall(1));
    return (vf)((vu)exp + ((vu)integer << 23));
}

INLINE vf add_rough_term(vf sum, vf difference, float p, term_kind kind) {
    return kind == SQUARES      ? vfma(difference, difference, sum)
           : kind == MAGNITUDES ? sum + vabs(difference)
                                : sum + rough_power(vabs(difference), p);
}
