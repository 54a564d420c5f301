/* The micro-kernel: approximate costs between a few packed rows and one panel of centres.
 *
 * Each step broadcasts one word of each row against a vector of centres. Integer screens take dot
 * products and finish with |x|^2 + |c|^2 - 2 x.c; float screens sum direct differences. */
#pragma once

#include "panels.h"

typedef enum { BYTE_DOTS, SHORT_DOTS, FLOAT_SQUARES, FLOAT_MAGNITUDES, FLOAT_POWERS } score_kind;

INLINE score_kind score_kind_of(const kf_screen *s) {
    return s->precision == KF_BYTES    ? BYTE_DOTS
           : s->precision == KF_SHORTS ? SHORT_DOTS
                                       : (score_kind)(FLOAT_SQUARES + term_of(s->rows->p));
}

/* Calls an inline function with the kind of score and the panel's vectors as constants. */
#define WITH_VECTORS(p, kind, function, ...)                                                       \
    case kind:                                                                                     \
        if ((p)->vectors == 1)                                                                     \
            function(__VA_ARGS__, kind, 1);                                                        \
        else                                                                                       \
            function(__VA_ARGS__, kind, TILE_VECTORS);                                             \
        break;
#define WITH_SCORES(screen, p, ...)                                                                \
    switch (score_kind_of(screen)) {                                                               \
        WITH_VECTORS(p, BYTE_DOTS, __VA_ARGS__)                                                    \
        WITH_VECTORS(p, SHORT_DOTS, __VA_ARGS__)                                                   \
        WITH_VECTORS(p, FLOAT_SQUARES, __VA_ARGS__)                                                \
        WITH_VECTORS(p, FLOAT_MAGNITUDES, __VA_ARGS__)                                             \
        WITH_VECTORS(p, FLOAT_POWERS, __VA_ARGS__)                                                 \
    }

/* Narrow panels take more rows at once, to keep as many sums in flight. */
enum { MAX_ROWS = LANES < 8 ? LANES : 8 };
INLINE int rows_at_once(int vectors) { return vectors == 1 ? MAX_ROWS : TILE_ROWS; }

/* Scores `count` listed rows against the panel that starts at `slot`. */
INLINE void score(const kf_screen *s, const packed *rows, const int32_t *list, const panels *p,
                  int64_t slot, vf out[MAX_ROWS][TILE_VECTORS], int count, score_kind kind,
                  int vectors) {
    int64_t words = s->words;
    float exponent = (float)s->rows->p;
    const int32_t *panel = p->words + slot * words, *x[MAX_ROWS];
    vi sums[MAX_ROWS][TILE_VECTORS];
    vf float_sums[MAX_ROWS][TILE_VECTORS];
    UNROLLED(r, count) {
        x[r] = rows->words + list[r] * words;
        UNROLLED(v, vectors) {
            sums[r][v] =
                BYTE_BIAS && kind == BYTE_DOTS ? iload(p->bias + slot + v * LANES) : iall(0);
            float_sums[r][v] = vload(p->start + slot + v * LANES);
        }
    }
    int64_t w = 0;
    do {
        vi centres[TILE_VECTORS];
        UNROLLED(v, vectors)
            centres[v] = iload(panel + v * LANES);
        UNROLLED(r, count) {
            vi word = iall(x[r][w]);
            UNROLLED(v, vectors) {
                if (kind == BYTE_DOTS)
                    sums[r][v] = dot_bytes(sums[r][v], word, centres[v]);
                else if (kind == SHORT_DOTS)
                    sums[r][v] = dot_shorts(sums[r][v], word, centres[v]);
                else
                    float_sums[r][v] = add_rough_term(float_sums[r][v], (vf)word - (vf)centres[v],
                                                      exponent, (term_kind)(kind - FLOAT_SQUARES));
            }
        }
        panel += vectors * LANES;
    } while (++w < words);
    UNROLLED(r, count)
        UNROLLED(v, vectors) {
            if (kind == BYTE_DOTS || kind == SHORT_DOTS)
                out[r][v] = vfma(to_floats(sums[r][v]) * vload(p->scale + slot + v * LANES),
                                 vall(rows->step[list[r]]),
                                 vload(p->start + slot + v * LANES) + rows->norm[list[r]]);
            else
                out[r][v] = kind == FLOAT_POWERS ? vmin(float_sums[r][v], vall(TOP_SCORE))
                                                 : float_sums[r][v];
        }
}

/* Repeats a list's last entry, so that it can be taken in whole groups. */
INLINE void pad_list(int32_t *list, int count) { istore(list + count, iall(list[count - 1])); }

typedef struct {
    vf best, second;
} best_two;

INLINE best_two merge_two(best_two a, best_two b) {
    return (best_two){vmin(a.best, b.best), vmin(vmax(a.best, b.best), vmin(a.second, b.second))};
}

/* Lane r of the result holds the two least scores among all the lanes of found[r]. */
INLINE best_two fold_two(const best_two found[LANES]) {
    best_two v[LANES];
    UNROLLED(r, LANES)
        v[r] = found[r];
    UNROLLED(level, __builtin_ctz(LANES))
        UNROLLED(pair, LANES / 2 >> level) {
            bool last = LANES >> level == 2;
            best_two a = v[2 * pair], b = v[2 * pair + 1];
            v[pair] =
                merge_two((best_two){evens(a.best, b.best, last), evens(a.second, b.second, last)},
                          (best_two){odds(a.best, b.best, last), odds(a.second, b.second, last)});
        }
    return v[0];
}

/* The two least scores of up to LANES listed rows over a tile's slots. A score carries its slot
 * within the tile in the bits of `index_mask`, so that a plain minimum finds both. */
INLINE best_two score_tile(const kf_screen *s, const packed *rows, const int32_t *list, int count,
                           const panels *p, span tile, int32_t index_mask, best_two found[LANES],
                           score_kind kind, int vectors) {
    int at_once = rows_at_once(vectors);
    for (int32_t offset = 0; offset < tile.count; offset += vectors * LANES)
        for (int first = 0; first < count; first += at_once) {
            vf scores[MAX_ROWS][TILE_VECTORS];
            score(s, rows, list + first, p, tile.first + offset, scores, at_once, kind, vectors);
            vi index = lane_numbers() + offset;
            UNROLLED(r, at_once) {
                best_two two = {vall(NO_SCORE), vall(NO_SCORE)};
                UNROLLED(v, vectors) {
                    vf marked = (vf)(((vi)scores[r][v] & ~index_mask) | (index + v * LANES));
                    vf worse = vmax(two.best, marked);
                    two.second = v == 0 ? two.second : v == 1 ? worse : vmin(two.second, worse);
                    two.best = v == 0 ? marked : vmin(two.best, marked);
                }
                found[first + r] = offset == 0 ? two : merge_two(found[first + r], two);
            }
        }
    return fold_two(found);
}
