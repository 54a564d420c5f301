/* This file assigns rows by boxes, for few columns (the filtering of Kanungo et al. 2002).
 *
 * Each box passes down only the centres that could be nearest to some point in it. A leaf left with
 * one centre moves as a whole, by its cached sum; the others score their rows across the lanes. */
#pragma once

#include "../../exact/arbiter.h"
#include "box_tree.h"

/* A shortlist holds centres in the frame, column by column. */
typedef struct {
    int32_t *ids;
    float *columns; /* d columns, `room` apart */
    int count;
} shortlist;

typedef struct {
    _Alignas(64) const kf_boxes *boxes;
    const kf_ledger *ledger;
    int thread;
    int64_t room;
    shortlist lists[TASK_LEVEL + 1];
    double *buffer;
    arbiter arbiter;
    moves moves;
} box_worker;

/* `candidate_limit` returns the highest score of a centre that may be as near as one that scores
 * `score`. */
INLINE vf candidate_limit(const margins *m, vf score, float slack) {
    return score_limit(m, upper_bound(m, score, vall(slack), vall(0)), vall(slack));
}

INLINE int nearest_to_middle(const box_worker *w, const box *bounds, shortlist from, int d,
                             term_kind kind) {
    vf least = vall(INFINITY);
    vi where = {0};
    for (int c = 0; c < from.count; c += LANES) {
        vf score = {0};
        for (int j = 0; j < d; j++) {
            vf difference =
                vload(from.columns + j * w->room + c) - (bounds->low[j] + bounds->high[j]) / 2;
            score = add_rough_term(score, difference, 2, kind == POWERS ? SQUARES : kind);
        }
        vi better = (score < least) & (lane_numbers() + c < from.count);
        least = vselect(better, score, least);
        where = iselect(better, lane_numbers() + c, where);
    }
    return where[__builtin_ctz(bits_of(least == least_lane(least)))];
}

/* `filter` drops the centres that one reference centre beats all over the box. In each column, a
 * centre's term less the reference's is monotone, so the corner on the centre's side is its best
 * chance. */
INLINE shortlist filter(const box_worker *w, const box *bounds, shortlist from, shortlist to, int d,
                        term_kind kind) {
    const margins *m = &w->boxes->margins;
    const float *reference = from.columns + nearest_to_middle(w, bounds, from, d, kind);
    vf farthest = farthest_corner(bounds, reference, w->room, d, m->p, kind);
    /* The errors at the row, and again at the corner, are at most those at the farthest point. */
    vf margin = 2 * (candidate_limit(m, farthest, bounds->slack) - farthest);
    to.count = 0;
    for (int c = 0; c < from.count; c += LANES) {
        vf candidate_score = {0}, reference_score = {0};
        for (int j = 0; j < d; j++) {
            vf at = vload(from.columns + j * w->room + c), best = vall(reference[j * w->room]);
            vf corner = vselect(at > best, vall(bounds->high[j]), vall(bounds->low[j]));
            candidate_score = add_rough_term(candidate_score, at - corner, m->p, kind);
            reference_score = add_rough_term(reference_score, best - corner, m->p, kind);
        }
        vi keep = ~(candidate_score * m->score_shrink > reference_score + margin) &
                  (lane_numbers() + c < from.count);
        for (int j = 0; j < d; j++)
            compress((int32_t *)to.columns + j * w->room + to.count,
                     (vi)vload(from.columns + j * w->room + c), keep);
        to.count = append(to.ids, to.count, iload(from.ids + c), keep);
    }
    return to;
}

/* `relabel_leaf` gives a leaf's rows new labels, noting each that changes. */
static void relabel_leaf(box_worker *w, int64_t leaf, const int32_t *labels) {
    const kf_boxes *b = w->boxes;
    span places = leaf_rows(b, leaf);
    int32_t *kept = b->labels + places.first, owner = b->levels[0][leaf].owner;
    uint64_t changed = 0;
    for (int i = 0; i < LEAF_ROWS; i += LANES) {
        vi before = owner == MIXED ? iload(kept + i) : iall(owner);
        changed |= (uint64_t)bits_of(before != iload(labels + i)) << i;
    }
    changed &= w->ledger->totals ? ~0ULL >> (64 - places.count) : 0;
    for (; changed; changed &= changed - 1) {
        int i = __builtin_ctzll(changed);
        note_move(&w->moves, b->order[places.first + i], owner == MIXED ? kept[i] : owner,
                  labels[i]);
    }
    memcpy(kept, labels, LEAF_ROWS * sizeof *kept);
}
_Static_assert(LEAF_ROWS == 64, "a leaf's rows are the bits of one word");

/* `assign_subtree` gives everything under a node to one centre. */
static void assign_subtree(box_worker *w, int level, int64_t node, int32_t label) {
    const kf_boxes *b = w->boxes;
    box *bounds = &b->levels[level][node];
    if (bounds->owner == label)
        return;
    if (level > 0) {
        span below = children(b, level, node);
        for (int64_t child = below.first; child < below.first + below.count; child++)
            assign_subtree(w, level - 1, child, label);
    } else if (bounds->owner == MIXED) {
        int32_t labels[LEAF_ROWS];
        for (int i = 0; i < LEAF_ROWS; i++)
            labels[i] = label;
        relabel_leaf(w, node, labels);
    } else if (w->ledger->totals) {
        double *records = records_of(w->ledger, w->thread);
        move_group(b->binning, b->sums + node * b->binning->record,
                   records + label * b->binning->record,
                   record_at(b->binning, records, bounds->owner));
    }
    bounds->owner = label;
}

static void recheck_leaf(box_worker *w, span places, shortlist list, uint64_t unsure,
                         int32_t *labels) {
    int32_t rows[LEAF_ROWS], count = 0;
    for (uint64_t rest = unsure; rest; rest &= rest - 1)
        rows[count++] = w->boxes->order[places.first + __builtin_ctzll(rest)];
    reader r = read_list(w->boxes->rows, w->buffer, 0, rows, count);
    for (; unsure; unsure &= unsure - 1) {
        memcpy(w->arbiter.candidates, list.ids, (size_t)list.count * sizeof *list.ids);
        labels[__builtin_ctzll(unsure)] = judge(&w->arbiter, next_row(&r), list.count);
    }
}

INLINE void score_leaf(box_worker *w, int64_t leaf, shortlist list, int d, term_kind kind) {
    const kf_boxes *b = w->boxes;
    box *bounds = &b->levels[0][leaf];
    span places = leaf_rows(b, leaf);
    const float *points = b->points + places.first * d;
    int32_t labels[LEAF_ROWS];
    uint64_t unsure = 0;
    for (int i = 0; i < LEAF_ROWS; i += 2 * LANES) {
        vf best[2], second[2];
        vi label[2];
        UNROLLED(v, 2) {
            second[v] = vall(INFINITY);
            best[v] = vall(INFINITY);
            label[v] = iall(0);
        }
        for (int c = 0; c < list.count; c++)
            UNROLLED(v, 2) {
                vf score = {0};
                for (int j = 0; j < d; j++) {
                    vf difference = vload(points + j * LEAF_ROWS + i + v * LANES) -
                                    list.columns[j * w->room + c];
                    score = add_rough_term(score, difference, b->margins.p, kind);
                }
                label[v] = iselect(score < best[v], iall(list.ids[c]), label[v]);
                second[v] = vmin(second[v], vmax(best[v], score));
                best[v] = vmin(best[v], score);
            }
        UNROLLED(v, 2) {
            istore(labels + i + v * LANES, label[v]);
            vi close = second[v] <= candidate_limit(&b->margins, best[v], bounds->slack);
            unsure |= (uint64_t)bits_of(close) << (i + v * LANES);
        }
    }
    unsure &= ~0ULL >> (64 - places.count);
    if (unsure)
        recheck_leaf(w, places, list, unsure, labels);
    relabel_leaf(w, leaf, labels);
    bounds->owner = MIXED;
}

INLINE shortlist visit_as(box_worker *w, int level, int64_t node, shortlist from, int d,
                          term_kind kind) {
    shortlist list = filter(w, &w->boxes->levels[level][node], from, w->lists[level], d, kind);
    if (level == 0 && list.count > 1)
        score_leaf(w, node, list, d, kind);
    return list;
}

static shortlist visit(box_worker *w, int level, int64_t node, shortlist from) {
    int d = (int)w->boxes->rows->d;
    switch (w->boxes->rows->p == 2 ? d : 0) {
    case 1: return visit_as(w, level, node, from, 1, SQUARES);
    case 2: return visit_as(w, level, node, from, 2, SQUARES);
    case 3: return visit_as(w, level, node, from, 3, SQUARES);
    case 4: return visit_as(w, level, node, from, 4, SQUARES);
    default: return WITH_TERM(w->boxes->rows->p, visit_as, w, level, node, from, d);
    }
}

static void descend(box_worker *w, int level, int64_t node, shortlist from) {
    shortlist list = visit(w, level, node, from);
    if (list.count == 1)
        assign_subtree(w, level, node, list.ids[0]);
    else if (level > 0) {
        w->boxes->levels[level][node].owner = MIXED;
        span below = children(w->boxes, level, node);
        for (int64_t child = below.first; child < below.first + below.count; child++)
            descend(w, level - 1, child, list);
    }
}

typedef struct {
    box_worker *workers;
    shortlist all;
    bool fresh;
} boxes_pass;

static void clear_owners(const kf_boxes *b, int64_t node) {
    for (int64_t level = TASK_LEVEL, size = 1; level >= 0; level--, size *= FAN_OUT) {
        span nodes = span_of(node, size, b->counts[level]);
        for (int64_t i = nodes.first; i < nodes.first + nodes.count; i++)
            b->levels[level][i].owner = -1;
    }
}

static void boxes_task(void *context, int64_t node, int thread) {
    const boxes_pass *pass = context;
    box_worker *w = &pass->workers[thread];
    if (pass->fresh)
        clear_owners(w->boxes, node);
    descend(w, TASK_LEVEL, node, pass->all);
    apply_moves(w->boxes->rows, w->ledger, thread, w->buffer, 0, &w->moves);
}

static shortlist new_shortlist(kf_job *job, int64_t room, int64_t d) {
    return (shortlist){TAKE_ZEROED(job, &job->scratch, int32_t, room),
                       TAKE_ZEROED(job, &job->scratch, float, room *d), 0};
}

/* A duplicate of an earlier centre never wins, but it would send all of that centre's rows to the
 * arbiter. `seen` is a hash table of centres, each plus 1. */
static bool has_earlier_duplicate(const kf_centres *centres, int32_t c, int32_t *seen,
                                  int64_t cells) {
    row centre = centre_row(centres, c);
    uint64_t cell = hash_row(centre) % (uint64_t)cells;
    for (; seen[cell]; cell = (cell + 1) % (uint64_t)cells)
        if (same_values(centre.values, centre_values(centres, seen[cell] - 1), centre.length))
            return true;
    seen[cell] = c + 1;
    return false;
}

static void assign_by_boxes(kf_job *job, kf_boxes *b, const kf_centres *centres, kf_ledger *ledger,
                            bool random_ties, bool fresh) {
    int64_t d = b->rows->d, room = round_up(centres->k, LANES) + LANES;
    boxes_pass pass = {SCRATCH(job, box_worker, job->threads), new_shortlist(job, room, d), fresh};
    int64_t cells = 2 * centres->k + 1;
    int32_t *seen = TAKE_ZEROED(job, &job->scratch, int32_t, cells);
    for (int32_t c = 0; c < centres->k && !failed(job); c++) {
        if (has_earlier_duplicate(centres, c, seen, cells))
            continue;
        put_in_columns(b, centres, c, pass.all.columns + pass.all.count, room);
        pass.all.ids[pass.all.count++] = c;
    }
    for (int thread = 0; thread < job->threads && !failed(job); thread++) {
        box_worker *w = &pass.workers[thread];
        *w = (box_worker){b, ledger, thread, room, .moves = new_moves(job, TASK_ROWS)};
        w->buffer = SCRATCH(job, double, buffer_length(b->rows));
        w->arbiter = new_arbiter(job, b->rows, centres, random_ties);
        for (int level = 0; level <= TASK_LEVEL; level++)
            w->lists[level] = new_shortlist(job, room, d);
    }
    kf_parallel(job, b->counts[TASK_LEVEL], boxes_task, &pass);
    merge_ledger(job, ledger);
}

typedef struct {
    const kf_boxes *boxes;
    int32_t *labels;
} publish_pass;

static void publish_task(void *context, int64_t node, int thread) {
    (void)thread;
    const publish_pass *pass = context;
    const kf_boxes *b = pass->boxes;
    span places = span_of(node, TASK_ROWS, b->rows->n);
    for (int64_t place = places.first; place < places.first + places.count; place++) {
        int32_t owner = b->levels[0][place / LEAF_ROWS].owner;
        pass->labels[b->order[place]] = owner == MIXED ? b->labels[place] : owner;
    }
}

static void publish_labels(kf_job *job, kf_boxes *b, kf_ledger *ledger) {
    publish_pass pass = {b, ledger->labels};
    kf_parallel(job, b->counts[TASK_LEVEL], publish_task, &pass);
}
