/* This file sorts rows of few columns in space, under a tree of bounding boxes. */
#pragma once

#include "../../exact/exact.h"
#include "../../screen/bounds.h"
#include "../../update/ledger.h"
#include "morton.h"

typedef struct {
    float low[MAX_BOX_COLUMNS], high[MAX_BOX_COLUMNS]; /* in the frame */
    float slack;                                       /* the slack of every row inside */
    int32_t owner; /* the label that all its rows have, or MIXED */
} box;

enum { MIXED = -2 };

/* Node i of a level has nodes FAN_OUT * i and on below it. Level 0 is the leaves. */
struct kf_boxes {
    const kf_rows *rows;
    const kf_binning *binning;
    frame frame;
    margins margins;
    int32_t *order;  /* the row at each place */
    int32_t *labels; /* by place; stale under a box with an owner */
    float *points;   /* for each leaf, d columns of LEAF_ROWS; a short leaf repeats its last row */
    double *sums;    /* a ledger record for each leaf */
    box *levels[TASK_LEVEL + 1];
    int64_t counts[TASK_LEVEL + 1];
};

INLINE span leaf_rows(const kf_boxes *b, int64_t leaf) {
    return span_of(leaf, LEAF_ROWS, b->rows->n);
}

INLINE span children(const kf_boxes *b, int level, int64_t node) {
    return span_of(node, FAN_OUT, b->counts[level - 1]);
}

/* `put_in_columns` writes a centre in the frame, with its columns `stride` apart. */
INLINE void put_in_columns(const kf_boxes *b, const kf_centres *centres, int64_t c, float *to,
                           int64_t stride) {
    row centre = centre_row(centres, c);
    for (int64_t j = 0; j < b->rows->d; j++)
        to[j * stride] = in_frame(b->frame, centre, j - j % LANES)[j % LANES];
}

/* This many rows lie under a node of the level whose nodes are tasks. */
enum { TASK_ROWS = LEAF_ROWS << 3 * TASK_LEVEL };
_Static_assert(FAN_OUT == 1 << 3, "TASK_ROWS assumes it");

/* Rounding to float moves the row, and a centre near it, by 2^-24 of their lengths. */
static void set_slack(const kf_boxes *b, box *bounds) {
    float extent = 0;
    for (int64_t j = 0; j < b->rows->d; j++)
        extent += fmaxf(-bounds->low[j], bounds->high[j]);
    bounds->slack = slack_of(&b->margins, vall(extent * 0x1p-22f), vall(extent * extent))[0];
}

static void build_leaf(kf_job *job, const kf_boxes *b, int64_t leaf, reader *r) {
    int64_t d = b->rows->d;
    span places = leaf_rows(b, leaf);
    float *points = b->points + places.first * d, coordinates[LEAF_ROWS][MAX_BOX_COLUMNS + LANES];
    double *sums = b->binning ? b->sums + leaf * b->binning->record : NULL;
    bool finite = true;
    for (int64_t i = 0; b->rows->weights && i < places.count; i++)
        __builtin_prefetch(b->rows->weights + b->order[places.first + i]);
    for (int64_t i = 0; i < places.count; i++) {
        row x = next_row(r);
        for (int64_t j = 0; j < d; j += LANES)
            vstore(coordinates[i] + j, in_frame(b->frame, x, j));
        if (sums)
            move_row(b->rows, b->binning, x, b->order[places.first + i], sums, NULL);
        else
            finite &= is_finite(x);
    }
    if (!finite)
        kf_fail(job, KF_NOT_FINITE);
    box *bounds = &b->levels[0][leaf];
    for (int64_t j = 0; j < d; j++) {
        vf low = vall(CLAMP), high = -low;
        for (int64_t i = 0; i < LEAF_ROWS; i += LANES) {
            vf column = {0};
            UNROLLED(lane, LANES)
                column[lane] = coordinates[lesser(i + lane, places.count - 1)][j];
            vstore(points + j * LEAF_ROWS + i, column);
            low = vmin(low, column);
            high = vmax(high, column);
        }
        bounds->low[j] = least_lane(low);
        bounds->high[j] = greatest_lane(high);
    }
    set_slack(b, bounds);
}

static void build_node(kf_job *job, const kf_boxes *b, int level, int64_t node, reader *r) {
    if (level == 0) {
        build_leaf(job, b, node, r);
        return;
    }
    span below = children(b, level, node);
    box *bounds = &b->levels[level][node];
    for (int64_t child = below.first; child < below.first + below.count; child++) {
        build_node(job, b, level - 1, child, r);
        const box *inner = &b->levels[level - 1][child];
        for (int64_t j = 0; j < b->rows->d; j++) {
            bounds->low[j] = fminf(inner->low[j], child == below.first ? CLAMP : bounds->low[j]);
            bounds->high[j] =
                fmaxf(inner->high[j], child == below.first ? -CLAMP : bounds->high[j]);
        }
    }
    set_slack(b, bounds);
}

typedef struct {
    kf_job *job;
    const kf_boxes *boxes;
    per_thread buffers;
} build_pass;

static void build_task(void *context, int64_t node, int thread) {
    const build_pass *pass = context;
    const kf_boxes *b = pass->boxes;
    span places = span_of(node, TASK_ROWS, b->rows->n);
    reader r =
        read_list(b->rows, own(pass->buffers, thread), 0, b->order + places.first, places.count);
    build_node(pass->job, b, TASK_LEVEL, node, &r);
}

static kf_boxes *new_boxes(kf_job *job, kf_arena *arena, const kf_rows *rows,
                           const kf_binning *binning) {
    kf_boxes *b = TAKE(job, arena, kf_boxes, 1);
    if (failed(job))
        return NULL;
    *b = (kf_boxes){rows, binning, find_frame(job, arena, rows), .margins = float_margins(rows, 0)};
    int64_t places = round_up(rows->n, LEAF_ROWS), count = places / LEAF_ROWS;
    b->order = TAKE(job, arena, int32_t, rows->n);
    sort_in_space(job, rows, b->order);
    b->labels = TAKE(job, arena, int32_t, places);
    b->points = TAKE(job, arena, float, places * rows->d);
    if (binning)
        b->sums = TAKE_ZEROED(job, arena, double, count * binning->record);
    for (int level = 0; level <= TASK_LEVEL; level++, count = parts_of(count, FAN_OUT)) {
        b->counts[level] = count;
        b->levels[level] = TAKE(job, arena, box, count);
    }
    build_pass pass = {job, b, take_buffers(job, rows)};
    kf_parallel(job, b->counts[TASK_LEVEL], build_task, &pass);
    return b;
}

/* `farthest_corner` returns, in every lane, the score of a box's farthest corner from a centre
 * whose columns lie `stride` apart. */
INLINE vf farthest_corner(const box *bounds, const float *centre, int64_t stride, int d, float p,
                          term_kind kind) {
    vf score = {0};
    for (int j = 0; j < d; j++) {
        vf at = vall(centre[j * stride]);
        score = add_rough_term(score, vmax(at - bounds->low[j], bounds->high[j] - at), p, kind);
    }
    return score;
}
