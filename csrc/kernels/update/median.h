/* This file finds the weighted medians of a slice of columns.
 *
 * A sample brackets each median (after Floyd and Rivest), one pass collects the few values strictly
 * inside, and selection among those is exact. Values equal to an end are only weighed, so ties cost
 * nothing. */
#pragma once

#include "members.h"

/* Halves within this share count as an even split, whatever the rounding of their weights. */
static const double EVEN_SPLIT = 0x1p-44;

typedef struct {
    double value, weight;
} weighted_value;

/* `move_forward` moves the items under the pivot to the front, without branches, and adds up their
 * weight. */
INLINE int64_t move_forward(weighted_value *items, int64_t count, double pivot, bool or_equal,
                            double *weight) {
    int64_t front = 0;
    for (int64_t i = 0; i < count; i++) {
        weighted_value item = items[i];
        items[i] = items[front];
        items[front] = item;
        front += or_equal ? item.value <= pivot : item.value < pivot;
    }
    double even = 0, odd = front % 2 ? items[front - 1].weight : 0;
    for (int64_t i = 0; i + 1 < front; i += 2) {
        even += items[i].weight;
        odd += items[i + 1].weight;
    }
    *weight += even + odd;
    return front;
}

/* `select_by_weight` returns the least value with more than `target` weight at or below it, and
 * stores that weight in `reached`. */
static double select_by_weight(weighted_value *items, int64_t count, double target,
                               double *reached) {
    double before = 0;
    for (uint64_t random = 1;; random = random * 6364136223846793005u + 1442695040888963407u) {
        double a = items[(random >> 20) % (uint64_t)count].value, b = items[count / 2].value;
        double c = items[count - 1].value, low = a < b ? a : b, high = a < b ? b : a;
        double pivot = c < low ? low : c > high ? high : c, through = before;
        int64_t under = move_forward(items, count, pivot, false, &through);
        if (under > 0 && through > target) {
            count = under;
            continue;
        }
        /* Splitting off the pivot's equals is only needed to finish, or to get past the least. */
        if (under == 0) {
            under = move_forward(items, count, pivot, true, &through);
            if (through > target || under == count) {
                *reached = through;
                return pivot;
            }
        }
        items += under;
        count -= under;
        before = through;
    }
}

typedef struct {
    double low[SLICE_COLUMNS], high[SLICE_COLUMNS];
    /* These are the weights of the values < low, <= low, == high and > low, and <= high. */
    double under_low[SLICE_COLUMNS], to_low[SLICE_COLUMNS], at_high[SLICE_COLUMNS],
        to_high[SLICE_COLUMNS];
    weighted_value *inside; /* `room` for each column */
    int64_t room, counts[SLICE_COLUMNS];
} brackets;

/* `place_brackets` samples by weight, and takes the ranks 3.5 standard deviations either side of
 * the middle. */
static void place_brackets(const members *m, double total, int64_t size, int64_t *sample,
                           brackets *b) {
    int64_t taken = 0;
    double passed = 0, step = total / (double)size;
    for (int64_t at = 0; at < m->count; at++)
        for (passed += weight_of(m->rows, m->indices[at]);
             taken < size && ((double)taken + 0.5) * step <= passed;)
            sample[taken++] = m->indices[at];
    members drawn = *m;
    drawn.indices = sample;
    drawn.count = taken;
    weighted_value *next = b->inside;
    FOR_MEMBERS(&drawn, (void)i; for (int64_t j = 0; j < m->rows->d; j++) next[j * b->room] =
                                     (weighted_value){x.values[j], 1};
                next++;)
    double middle = (double)taken / 2, margin = 1.75 * sqrt((double)taken), reached;
    for (int64_t j = 0; j < m->rows->d && taken > 0 && next == b->inside + taken; j++) {
        b->low[j] = select_by_weight(b->inside + j * b->room, taken, middle - margin, &reached);
        b->high[j] = select_by_weight(b->inside + j * b->room, taken, middle + margin, &reached);
    }
}

INLINE void add_where(double *sums, vl mask, vd weight) {
    dstore(sums, dload(sums) + (vd)(mask & (vl)weight));
}

INLINE void bracket_row(brackets *b, row x, double weight) {
    unsigned inside = 0;
    for (int64_t j = 0; j < x.length; j += DOUBLES) {
        vd value = dload(x.values + j), low = dload(b->low + j), high = dload(b->high + j);
        add_where(b->under_low + j, value < low, dall(weight));
        add_where(b->to_low + j, value <= low, dall(weight));
        add_where(b->at_high + j, (value == high) & (value > low), dall(weight));
        add_where(b->to_high + j, value <= high, dall(weight));
        inside |= bits_of((vi)((value > low) & (value < high))) << 2 * j;
    }
    /* A double has two bits in the mask. */
    for (inside &= 0x55555555; inside; inside &= inside - 1) {
        int j = __builtin_ctz(inside) / 2;
        int64_t count = b->counts[j];
        b->counts[j]++;
        b->inside[j * b->room + lesser(count, b->room - 1)] = (weighted_value){x.values[j], weight};
    }
}

/* `midpoint` never returns minus zero, whichever zero was picked. */
INLINE double midpoint(double a, double b) {
    return (isinf(a + b) ? a / 2 + b / 2 : (a + b) / 2) + 0.0;
}

/* `median_inside` returns false if the bracket missed the median or overflowed. */
static bool median_inside(brackets *b, int64_t j, double total, double *median) {
    double half = total / 2, tolerance = total * EVEN_SPLIT;
    int64_t count = b->counts[j];
    if (count > b->room - 2 || b->under_low[j] >= half - tolerance ||
        b->to_high[j] <= half + tolerance)
        return false;
    weighted_value *items = b->inside + j * b->room;
    if (b->to_low[j] > b->under_low[j])
        items[count++] = (weighted_value){b->low[j], b->to_low[j] - b->under_low[j]};
    if (b->at_high[j] > 0)
        items[count++] = (weighted_value){b->high[j], b->at_high[j]};
    double target = half - b->under_low[j], reached, next = INFINITY;
    *median = select_by_weight(items, count, target - tolerance, &reached);
    for (int64_t i = 0; i < count && reached <= target + tolerance; i++)
        next = items[i].value > *median && items[i].value < next ? items[i].value : next;
    *median = midpoint(*median, next < INFINITY ? next : *median);
    return true;
}

/* Without `sampled`, the brackets hold everything. */
static void find_medians(const members *m, bool sampled, double *medians) {
    int64_t d = m->rows->d, size = (int64_t)pow((double)m->count, 2.0 / 3);
    double total = 0;
    for (int64_t at = 0; at < m->count; at++)
        total += weight_of(m->rows, m->indices[at]);
    sampled &= m->count >= MEDIAN_SAMPLED_FROM;
    brackets b = {.room = sampled ? 8 * size : m->count + 2};
    for (int64_t j = 0; j < d; j++) {
        b.low[j] = -INFINITY;
        b.high[j] = INFINITY;
    }
    kf_arena arena = {0};
    int64_t *sample = TAKE(m->job, &arena, int64_t, size);
    b.inside = TAKE(m->job, &arena, weighted_value, d * b.room);
    unsigned missed = 0;
    if (sample && b.inside) {
        if (sampled)
            place_brackets(m, total, size, sample, &b);
        FOR_MEMBERS(m, bracket_row(&b, x, weight_of(m->rows, i));)
        for (int64_t j = 0; j < d && !failed(m->job); j++)
            missed |= (unsigned)!median_inside(&b, j, total, medians + j) << j;
    }
    kf_release(&arena);
    for (; sampled && missed; missed &= missed - 1) {
        int j = __builtin_ctz(missed);
        kf_rows column = *m->rows;
        column.data += j * column.column_stride;
        column.d = 1;
        members narrowed = *m;
        narrowed.rows = &column;
        find_medians(&narrowed, false, medians + j);
    }
}
