/* This micro-kernel finds approximate costs between a few packed rows and one panel of centres.
 *
 * Each step broadcasts one word of each row against a vector of centres. Integer screens take dot
 * products and finish with |x|^2 + |c|^2 - 2 x.c; float screens sum direct differences. */
#pragma once

#include "panels.h"

typedef enum {
    BYTE_DOTS,
    SHORT_DOTS,
    FLOAT_SQUARES,
    FLOAT_MAGNITUDES,
    FLOAT_POWERS,
    SPARSE_DOTS
} score_kind;

/* `operands` is what a kernel reads. It is passed by value, so that no store can seem to change
 * it. */
typedef struct {
    packed rows;
    int64_t words, stride; /* the words to score in each row, and those from a row to the next */
    float p;
    const int32_t *panels, *bias;
    const float *scale, *start;
    const int32_t *columns; /* only for sparse rows */
    const float *values;
} operands;

INLINE operands operands_of(const kf_screen *s, packed rows, const panels *p) {
    return (operands){rows,    s->words, s->words, (float)s->rows->p, p->words,
                      p->bias, p->scale, p->start, s->rows->columns,  s->values};
}

/* Narrow panels take more rows at once, to keep as many sums in flight. */
enum { MAX_ROWS = LANES < 8 ? LANES : 8 };
INLINE int rows_at_once(int vectors) { return vectors == 1 ? MAX_ROWS : TILE_ROWS; }

/* All lists of rows have this many entries to spare, for padding and for looking ahead. */
enum { LIST_ROOM = LOOK_AHEAD + 2 * LANES };

/* `pad_list` repeats a list's last entry, so that it can be taken in whole groups. */
INLINE void pad_list(int32_t *list, int64_t count) { istore(list + count, iall(list[count - 1])); }

INLINE vi accumulate(vi sum, vi word, vi centres, float p, score_kind kind) {
    if (kind == BYTE_DOTS)
        return dot_bytes(sum, word, centres);
    if (kind == SHORT_DOTS)
        return dot_shorts(sum, word, centres);
    return (vi)add_rough_term((vf)sum, (vf)word - (vf)centres, p,
                              (term_kind)(kind - FLOAT_SQUARES));
}

/* A sparse row picks out its own columns of the panel. */
INLINE void score_sparse(operands o, int32_t i, int64_t slot, vf out[TILE_VECTORS], int vectors) {
    const int32_t *panel = o.panels + slot * o.words;
    vf dots[TILE_VECTORS] = {{0}};
    for (int64_t at = o.rows.row_starts[i], end = o.rows.row_starts[i + 1]; at < end;) {
        vf run[TILE_VECTORS] = {{0}};
        for (int64_t run_end = lesser(end, at + SPARSE_RUN); at < run_end; at++)
            UNROLLED(v, vectors) {
                vf centres = (vf)iload(panel + ((int64_t)o.columns[at] * vectors + v) * LANES);
                run[v] = vfma(vall(o.values[at]), centres, run[v]);
            }
        UNROLLED(v, vectors)
            dots[v] += run[v];
    }
    UNROLLED(v, vectors)
        out[v] = vfma(dots[v], vall(-2), vload(o.start + slot + v * LANES) + o.rows.norm[i]);
}

/* `score` scores `count` listed rows against the panel that starts at `slot`. If they may be
 * `cold`, it prefetches the rows that are about one trip to memory further down the list. */
INLINE void score(operands o, const int32_t *list, int count, bool cold, int64_t slot,
                  vf out[MAX_ROWS][TILE_VECTORS], score_kind kind, int vectors) {
    if (kind == SPARSE_DOTS) {
        UNROLLED(r, count)
            score_sparse(o, list[r], slot, out[r], vectors);
        return;
    }
    const int32_t *panel = o.panels + slot * o.words, *x[MAX_ROWS];
    const int32_t *later = list + (o.words > 64 ? MAX_ROWS : LOOK_AHEAD);
    vi sums[MAX_ROWS][TILE_VECTORS];
    UNROLLED(r, count) {
        x[r] = o.rows.words + list[r] * o.stride;
        UNROLLED(v, vectors) {
            int64_t at = slot + v * LANES;
            sums[r][v] = kind >= FLOAT_SQUARES                 ? (vi)vload(o.start + at)
                         : kind == BYTE_DOTS && BYTE_BIAS != 0 ? iload(o.bias + at)
                                                               : iall(0);
        }
    }
    int64_t w = 0;
    do {
        if (cold)
            UNROLLED(r, count)
                __builtin_prefetch(o.rows.words + later[r] * o.stride + w);
        int64_t line_end = lesser(o.words, w + 16);
#pragma GCC unroll 2
        do {
            vi centres[TILE_VECTORS];
            UNROLLED(v, vectors)
                centres[v] = iload(panel + v * LANES);
            UNROLLED(r, count) {
                vi word = load_word(x[r] + w);
                UNROLLED(v, vectors)
                    sums[r][v] = accumulate(sums[r][v], word, centres[v], o.p, kind);
            }
            panel += vectors * LANES;
            w++;
        } while (w < line_end);
    } while (w < o.words);
    UNROLLED(r, count)
        UNROLLED(v, vectors) {
            int64_t at = slot + v * LANES;
            if (kind == BYTE_DOTS || kind == SHORT_DOTS)
                out[r][v] =
                    vfma(to_floats(sums[r][v]) * vload(o.scale + at), vall(o.rows.step[list[r]]),
                         vload(o.start + at) + o.rows.norm[list[r]]);
            else
                out[r][v] =
                    kind == FLOAT_POWERS ? vmin((vf)sums[r][v], vall(TOP_SCORE)) : (vf)sums[r][v];
        }
}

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

/* `rows_to_score` holds some listed rows, and the slots to score them against. LANES valid entries
 * follow the list. */
typedef struct {
    const int32_t *list;
    int64_t count;
    bool cold;
    span slots;
} rows_to_score;

/* The lane-wise results of this many rows wait in the L1 cache to be folded. Folding them at once
 * would leave the processor waiting on a long chain after every few rows. */
enum { FOLD_ROWS = 32 };

INLINE void keep_best_two(operands o, const int32_t *list, int64_t count, bool cold, int64_t slot,
                          vi index, int32_t index_mask, best_two *found, bool merge,
                          score_kind kind, int vectors) {
    for (int64_t first = 0; first < count; first += rows_at_once(vectors)) {
        vf scores[MAX_ROWS][TILE_VECTORS];
        score(o, list + first, rows_at_once(vectors), cold, slot, scores, kind, vectors);
        UNROLLED(r, rows_at_once(vectors)) {
            best_two two = {vall(NO_SCORE), vall(NO_SCORE)};
            UNROLLED(v, vectors) {
                vf marked = (vf)(((vi)scores[r][v] & ~index_mask) | (index + v * LANES));
                vf worse = vmax(two.best, marked);
                two.second = v == 0 ? two.second : v == 1 ? worse : vmin(two.second, worse);
                two.best = v == 0 ? marked : vmin(two.best, marked);
            }
            found[first + r] = merge ? merge_two(found[first + r], two) : two;
        }
    }
}

/* `best_scores_as` finds each row's two least scores. A score carries its place among the slots in
 * the bits of `index_mask`, so that a plain minimum finds both. It fills whole vectors of `best`
 * and `second`. */
INLINE void best_scores_as(operands o, rows_to_score b, int32_t index_mask, float *best,
                           float *second, score_kind kind, int vectors) {
    best_two found[FOLD_ROWS];
    for (int64_t first = 0; first < b.count; first += FOLD_ROWS) {
        int64_t count = lesser(FOLD_ROWS, b.count - first);
        keep_best_two(o, b.list + first, count, b.cold, b.slots.first, lane_numbers(), index_mask,
                      found, false, kind, vectors);
        for (int32_t at = vectors * LANES; at < b.slots.count; at += vectors * LANES)
            keep_best_two(o, b.list + first, count, false, b.slots.first + at, lane_numbers() + at,
                          index_mask, found, true, kind, vectors);
        for (int64_t i = round_up(count, rows_at_once(vectors)); i % LANES; i++)
            found[i] = found[0];
        for (int64_t i = 0; i < count; i += LANES) {
            best_two two = fold_two(found + i);
            vstore(best + first + i, two.best);
            vstore(second + first + i, two.second);
        }
    }
}

/* `all_scores_as` writes every score, row after row. It fills whole groups of MAX_ROWS rows unless
 * there is only one row. */
INLINE void all_scores_as(operands o, rows_to_score b, float *out, score_kind kind, int vectors) {
    vf scores[MAX_ROWS][TILE_VECTORS];
    for (int64_t at = 0; at < b.slots.count; at += vectors * LANES) {
        if (b.count == 1) {
            score(o, b.list, 1, false, b.slots.first + at, scores, kind, vectors);
            UNROLLED(v, vectors)
                vstore(out + at + v * LANES, scores[0][v]);
            continue;
        }
        for (int64_t first = 0; first < b.count; first += rows_at_once(vectors)) {
            score(o, b.list + first, rows_at_once(vectors), b.cold, b.slots.first + at, scores,
                  kind, vectors);
            UNROLLED(r, rows_at_once(vectors))
                UNROLLED(v, vectors)
                    vstore(out + (first + r) * b.slots.count + at + v * LANES, scores[r][v]);
        }
    }
}
