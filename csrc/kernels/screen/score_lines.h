/* This micro-kernel seeds wide rows. It runs along a few rows and four centres, and adds up the
 * lanes at the end. So as few as four trial seeds leave no lane idle. */
#pragma once

#include "score.h"

enum { LINE_ROWS = LANES / LINES_AT_ONCE };

INLINE vf swap_lanes(vf v, int bits) {
    vf swapped = v;
    UNROLLED(lane, LANES)
        swapped[lane] = v[lane ^ bits];
    return swapped;
}

INLINE void add_line_words(vi sums[LANES], const int32_t *x[LINE_ROWS], const int32_t *lines,
                           int64_t length, int64_t w, vi mask, float p, score_kind kind) {
    vi words[LINE_ROWS];
    UNROLLED(r, LINE_ROWS)
        words[r] = iload(x[r] + w) & mask;
    UNROLLED(c, LINES_AT_ONCE) {
        vi centre = in_register(iload(lines + c * length + w));
        UNROLLED(r, LINE_ROWS)
            sums[r * LINES_AT_ONCE + c] =
                accumulate(sums[r * LINES_AT_ONCE + c], words[r], centre, p, kind);
    }
}

/* `score_lines` returns the scores of the rows from `first`, one row after another. Where the list
 * ends, its last row repeats. */
INLINE vf score_lines(operands o, rows_to_score b, int64_t first, int64_t slot, score_kind kind) {
    if (o.start[slot] == NO_SCORE)
        return vall(NO_SCORE);
    int64_t length = round_up(o.words, LANES), last = length - LANES,
            ahead = b.cold ? 2 * LINE_ROWS : LINE_ROWS;
    const int32_t *x[LINE_ROWS], *later[LINE_ROWS], *lines = o.panels + slot * length;
    vf step = {0}, norm = {0}, start = {0}, scale = {0};
    vi sums[LANES], bias = {0};
    UNROLLED(r, LINE_ROWS) {
        int32_t i = b.list[lesser(first + r, b.count - 1)];
        x[r] = o.rows.words + i * o.words;
        later[r] = o.rows.words + b.list[lesser(first + r + ahead, b.count - 1)] * o.words;
        UNROLLED(c, LINES_AT_ONCE) {
            int lane = r * LINES_AT_ONCE + c;
            sums[lane] = iall(0);
            step[lane] = o.rows.step[i];
            norm[lane] = o.rows.norm[i];
            start[lane] = o.start[slot + c];
            scale[lane] = o.scale[slot + c];
            bias[lane] = o.bias[slot + c];
        }
    }
    /* The later rows are prefetched one after another, as memory streams best. */
    int64_t w = 0, which = 0, at = 0;
    for (; (b.cold || slot == b.slots.first) && w + LANES < last; w += 2 * LANES) {
        for (int line = 0; line < 2 * LANES * LINE_ROWS; line += 16)
            __builtin_prefetch(later[which] + at + line);
        at += 2 * LANES * LINE_ROWS;
        if (at >= o.words && which < LINE_ROWS - 1) {
            which++;
            at = 0;
        }
        UNROLLED(half, 2)
            add_line_words(sums, x, lines, length, w + half * LANES, iall(-1), o.p, kind);
    }
    for (; w < last; w += LANES)
        add_line_words(sums, x, lines, length, w, iall(-1), o.p, kind);
    add_line_words(sums, x, lines, length, last, lane_numbers() < (int32_t)(o.words - last), o.p,
                   kind);
    vf totals[LANES];
    UNROLLED(lane, LANES)
        totals[lane] = (vf)sums[lane];
    if (kind >= FLOAT_SQUARES) {
        FOLD(totals, vadd)
        return (kind == FLOAT_POWERS ? vmin(totals[0], vall(TOP_SCORE)) : totals[0]) + start;
    }
    FOLD(totals, add_integers)
    return vfma(to_floats((vi)totals[0] + bias) * scale, step, start + norm);
}

/* `best_by_lines` does for lines what best_scores_as does for panels. */
INLINE void best_by_lines(operands o, rows_to_score b, int32_t index_mask, float *best,
                          float *second, score_kind kind) {
    for (int64_t first = 0; first < b.count; first += LINE_ROWS) {
        best_two two = {vall(NO_SCORE), vall(NO_SCORE)};
        for (int32_t at = 0; at < b.slots.count; at += LINES_AT_ONCE) {
            vi score = (vi)score_lines(o, b, first, b.slots.first + at, kind);
            vf marked = (vf)((score & ~index_mask) | (at + (lane_numbers() & (LINES_AT_ONCE - 1))));
            two = merge_two(two, (best_two){marked, vall(NO_SCORE)});
        }
        two = merge_two(two, (best_two){swap_lanes(two.best, 1), swap_lanes(two.second, 1)});
        two = merge_two(two, (best_two){swap_lanes(two.best, 2), swap_lanes(two.second, 2)});
        UNROLLED(r, LINE_ROWS) {
            best[first + r] = two.best[r * LINES_AT_ONCE];
            second[first + r] = two.second[r * LINES_AT_ONCE];
        }
    }
    for (int64_t i = round_up(b.count, LINE_ROWS); i % LANES; i++) {
        second[i] = NO_SCORE;
        best[i] = NO_SCORE;
    }
}

/* `all_by_lines` does for lines what all_scores_as does for panels. */
INLINE void all_by_lines(operands o, rows_to_score b, float *out, score_kind kind) {
    for (int64_t first = 0; first < b.count; first += LINE_ROWS)
        for (int64_t at = 0; at < b.slots.count; at += LINES_AT_ONCE) {
            vf scores = score_lines(o, b, first, b.slots.first + at, kind);
            for (int64_t r = 0; r < lesser(LINE_ROWS, b.count - first); r++)
                memcpy(out + (first + r) * b.slots.count + at, (float *)&scores + r * LINES_AT_ONCE,
                       LINES_AT_ONCE * sizeof(float));
        }
}
