/* This file picks the micro-kernel for a screen and a layout of centres. */
#pragma once

#include "score_lines.h"

typedef struct {
    void (*best)(const operands *, const rows_to_score *, int32_t index_mask, float *best,
                 float *second);
    void (*all)(const operands *, const rows_to_score *, float *out);
} scorer;

/* Each kind and layout gets functions of its own, so that each has all the registers to itself. */
#define SCORER(name, as, ...)                                                                      \
    static void best_##name(const operands *o, const rows_to_score *b, int32_t mask, float *best,  \
                            float *second) {                                                       \
        best_##as(*o, *b, mask, best, second, __VA_ARGS__);                                        \
    }                                                                                              \
    static void all_##name(const operands *o, const rows_to_score *b, float *out) {                \
        all_##as(*o, *b, out, __VA_ARGS__);                                                        \
    }
#define SCORERS(kind)                                                                              \
    SCORER(lines_##kind, by_lines, kind)                                                           \
    SCORER(narrow_##kind, scores_as, kind, 1)                                                      \
    SCORER(wide_##kind, scores_as, kind, TILE_VECTORS)                                             \
    static const scorer kind##_SCORERS[] = {{best_lines_##kind, all_lines_##kind},                 \
                                            {best_narrow_##kind, all_narrow_##kind},               \
                                            {best_wide_##kind, all_wide_##kind}};

SCORERS(BYTE_DOTS)
SCORERS(SHORT_DOTS)
SCORERS(FLOAT_SQUARES)
SCORERS(FLOAT_MAGNITUDES)
SCORERS(FLOAT_POWERS)
SCORER(narrow_sparse, scores_as, SPARSE_DOTS, 1)
SCORER(wide_sparse, scores_as, SPARSE_DOTS, TILE_VECTORS)

static scorer scorer_for(const kf_screen *s, const panels *p) {
    if (s->values)
        return p->vectors == 1 ? (scorer){best_narrow_sparse, all_narrow_sparse}
                               : (scorer){best_wide_sparse, all_wide_sparse};
    const scorer *layouts = s->precision == KF_BYTES    ? BYTE_DOTS_SCORERS
                            : s->precision == KF_SHORTS ? SHORT_DOTS_SCORERS
                            : s->rows->p == 2           ? FLOAT_SQUARES_SCORERS
                            : s->rows->p == 1           ? FLOAT_MAGNITUDES_SCORERS
                                                        : FLOAT_POWERS_SCORERS;
    return layouts[lesser(p->vectors, 2)];
}
