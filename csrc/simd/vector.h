/* Every kernel is written in this vocabulary of vector operations.
 *
 * Arithmetic and comparisons are GNU vector operators. A comparison gives a mask: all bits set in
 * the lanes where it holds. Each instruction set's header supplies the rest:
 *
 *   vmin vmax vsqrt, dmin dmax dsqrt  Lane-wise, on floats and doubles. Min and max turn a NaN
 *                                     in the first argument into the second.
 *   vfma dfma (a, b, c)               a * b + c, fused or not. Never for results that must be
 *                                     equal on all instruction sets.
 *   exact_fma(a, b, c)                a * b + c on doubles, rounded once.
 *   load_word(from)                   One 32-bit word in every lane.
 *   lookup(table, index)              Indices under 8. May read LANES entries.
 *   transpose(v)                      DOUBLES vectors of doubles, in place.
 *   bits_of(mask)                     One bit a lane.
 *   compress(to, values, mask)        Stores the masked lanes first. May write LANES entries.
 *   widen_floats widen_bytes (from)   Loads DOUBLES values as doubles.
 *   widen_halves(from)                The same for float16 values.
 *   narrow(a, b)                      Two vectors of doubles as one of floats.
 *   store_shorts store_bytes (to, v)  Stores LANES integers in 16 or 8 bits each.
 *   dot_shorts dot_bytes (sum, a, b)  Adds to each lane the dot product of its two or four parts.
 *                                     Bytes lie within +-127, and those of a carry BYTE_BIAS.
 *   evens odds (a, b, last)           One level of the reduction in FOLD.
 *   TILE_ROWS, TILE_VECTORS           The register tile.
 *   FAST_BYTES                        Whether dot_bytes outruns dot_shorts.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, count)                                                                         \
    _Pragma("GCC unroll 16") for (int i = 0, i##_end = (count); i < i##_end; i++)

enum { LANES = KF_VECTOR_BYTES / 4, DOUBLES = KF_VECTOR_BYTES / 8 };

typedef float vf __attribute__((vector_size(KF_VECTOR_BYTES)));
typedef int32_t vi __attribute__((vector_size(KF_VECTOR_BYTES)));
typedef uint32_t vu __attribute__((vector_size(KF_VECTOR_BYTES)));
typedef double vd __attribute__((vector_size(KF_VECTOR_BYTES)));
typedef int64_t vl __attribute__((vector_size(KF_VECTOR_BYTES)));
typedef uint64_t vul __attribute__((vector_size(KF_VECTOR_BYTES)));

#include KF_VECTOR_HEADER

/* These types allow unaligned access. Unlike memcpy, typed stores leave the compiler sure that
 * pointers and counts have not changed. */
typedef vf loose_vf __attribute__((aligned(1)));
typedef vi loose_vi __attribute__((aligned(1)));
typedef vd loose_vd __attribute__((aligned(1)));

INLINE vf vload(const float *from) { return *(const loose_vf *)from; }
INLINE vi iload(const int32_t *from) { return *(const loose_vi *)from; }
INLINE vd dload(const double *from) { return *(const loose_vd *)from; }
INLINE void vstore(float *to, vf v) { *(loose_vf *)to = v; }
INLINE void istore(int32_t *to, vi v) { *(loose_vi *)to = v; }
INLINE void dstore(double *to, vd v) { *(loose_vd *)to = v; }

INLINE vf vall(float x) { return x - (vf){0}; }
INLINE vi iall(int32_t x) { return x - (vi){0}; }
INLINE vd dall(double x) { return x - (vd){0}; }

/* `in_register` keeps the compiler from loading a value again for each of its uses, which it does
 * only on x86. */
INLINE vi in_register(vi v) {
#if defined(__x86_64__) && !defined(KF_EMULATE_AVX512)
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE vf vabs(vf v) { return (vf)((vi)v & INT32_MAX); }
INLINE vd dabs(vd v) { return (vd)((vl)v & INT64_MAX); }
INLINE vi iselect(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }
INLINE vf vselect(vi mask, vf yes, vf no) { return (vf)iselect(mask, (vi)yes, (vi)no); }
INLINE vd dselect(vl mask, vd yes, vd no) { return (vd)((mask & (vl)yes) | (~mask & (vl)no)); }
INLINE vf to_floats(vi v) { return __builtin_convertvector(v, vf); }
INLINE bool dany(vl mask) { return bits_of((vi)mask) != 0; }

INLINE vi lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return iload(numbers);
}

INLINE vd double_lane_numbers(void) {
    static const double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return dload(numbers);
}

INLINE vf gather(const float *table, const int32_t *index) {
    vf v = {0};
    UNROLLED(lane, LANES)
        v[lane] = table[index[lane]];
    return v;
}

/* `append` appends the masked lanes to a list with room for LANES more, and returns its new
 * length. */
INLINE int append(int32_t *list, int length, vi values, vi mask) {
    compress(list + length, values, mask);
    return length + __builtin_popcount(bits_of(mask));
}

INLINE vf vadd(vf a, vf b) { return a + b; }
INLINE vf add_integers(vf a, vf b) { return (vf)((vu)a + (vu)b); }

/* `FOLD` reduces LANES vectors at once, in place: lane r of v[0] becomes the reduction of v[r].
 * That costs a third of the shuffles of reducing each alone. */
#define FOLD(v, combine)                                                                           \
    UNROLLED(level, __builtin_ctz(LANES))                                                          \
        UNROLLED(pair, LANES / 2 >> level) {                                                       \
            bool last = LANES >> level == 2;                                                       \
            v[pair] = combine(evens(v[2 * pair], v[2 * pair + 1], last),                           \
                              odds(v[2 * pair], v[2 * pair + 1], last));                           \
        }

INLINE void transpose_floats(vf v[LANES]) {
    UNROLLED(level, __builtin_ctz(LANES)) {
        bool last = LANES >> level == 2;
        vf next[LANES];
        UNROLLED(pair, LANES / 2) {
            next[pair] = evens(v[2 * pair], v[2 * pair + 1], last);
            next[pair + LANES / 2] = odds(v[2 * pair], v[2 * pair + 1], last);
        }
        UNROLLED(i, LANES)
            v[i] = next[i];
    }
}

INLINE float least_lane(vf v) {
    UNROLLED(level, __builtin_ctz(LANES)) {
        bool last = LANES >> level == 2;
        v = vmin(evens(v, v, last), odds(v, v, last));
    }
    return v[0];
}

INLINE float greatest_lane(vf v) { return -least_lane(-v); }

/* `greatest_double` returns the greatest lane. No lane may be negative. */
INLINE double greatest_double(vd v) {
    double greatest = 0;
    UNROLLED(lane, DOUBLES)
        greatest = v[lane] > greatest ? v[lane] : greatest;
    return greatest;
}

/* `sum_lanes` adds by halves: lane i first meets lane i + DOUBLES / 2. */
INLINE double sum_lanes(vd v) {
    typedef double pair __attribute__((vector_size(16)));
    pair part[DOUBLES / 2];
    UNROLLED(i, DOUBLES / 2)
        part[i] = (pair){v[2 * i], v[2 * i + 1]};
    UNROLLED(level, __builtin_ctz(DOUBLES / 2))
        UNROLLED(i, DOUBLES / 4 >> level)
            part[i] += part[i + (DOUBLES / 4 >> level)];
    return part[0][0] + part[0][1];
}

/* `add_by_halves` does the same over `count` vectors, and overwrites them. The count must be a
 * power of two. */
INLINE vd add_by_halves(vd *v, int count) {
    UNROLLED(level, __builtin_ctz(count))
        UNROLLED(i, count / 2 >> level)
            v[i] += v[i + (count / 2 >> level)];
    return v[0];
}

/* SUM_IN_ORDER sums TERM(j) over the vectors of a padded row in one order on every instruction set:
 * column j goes to running sum j % 8, and the eight sums are added by halves. */
enum { SUM_VECTORS = 8 / DOUBLES };
#define SUM_IN_ORDER(total, length, TERM)                                                          \
    if ((length) == DOUBLES)                                                                       \
        total = sum_lanes(TERM(0));                                                                \
    else {                                                                                         \
        vd sums[SUM_VECTORS] = {{0}};                                                              \
        int64_t at = 0;                                                                            \
        for (; at + 8 <= (length); at += 8)                                                        \
            UNROLLED(s, SUM_VECTORS)                                                               \
                sums[s] += TERM(at + s * DOUBLES);                                                 \
        UNROLLED(s, SUM_VECTORS - 1)                                                               \
            if (at + s * DOUBLES < (length))                                                       \
                sums[s] += TERM(at + s * DOUBLES);                                                 \
        total = sum_lanes(add_by_halves(sums, SUM_VECTORS));                                       \
    }

INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t parts_of(int64_t count, int64_t part) { return (count + part - 1) / part; }
INLINE int64_t round_up(int64_t count, int64_t part) { return parts_of(count, part) * part; }
