/* This finds the proven best clusters of one column, by squared or by absolute distances.
 *
 * Neighbouring values are first gathered into cells, whose best clusters are quick to find. Their
 * penalty then usually suits the values themselves at the first try. */
#pragma once

#include "../../update/median.h"
#include "cuts.h"

enum {
    /* Values are scaled to about 2 to this power, which leaves the most room for their squares. */
    LINE_EXPONENT = 450,
    /* Rough cells number about LEAST_CELLS_A_RUN + k / 4 a cluster. They are used only if they can
     * be CELL_SAVING times fewer than the values, and still number FEWEST_CELLS_A_RUN. */
    LEAST_CELLS_A_RUN = 16,
    FEWEST_CELLS_A_RUN = 3,
    CELL_SAVING = 8,
};

/* A cell's size is its weight times its width to the power p. With k cells of size s cut by the
 * best borders, keeping them whole adds at most sqrt(k s F) + k s to the least squared cost F, and
 * a few times k s to the least absolute cost. So if k s is under these shares of F, it adds under
 * 0.01%, even where the estimate of F is four times too high. */
static const double FINE_SQUARES = 2e-9, FINE_ABSOLUTE = 5e-6;

static void make_line(kf_line *line, bool weighted) {
    double *values = line->values, *weights = line->weights, heaviest = weighted ? 0 : 1;
    int64_t first = 0, last = line->n - 1, count = 0;
    for (int64_t i = 0; i < line->n && weighted; i++)
        heaviest = weights[i] > heaviest ? weights[i] : heaviest;
    for (; weighted && weights[first] == 0; first++) {
    }
    for (; weighted && weights[last] == 0; last--) {
    }
    int top, weight_top;
    frexp(heaviest, &weight_top);
    double weight_scale = ldexp(1, (int)lesser(-weight_top, 1000));
    frexp(fmax(fabs(values[first]), fabs(values[last])), &top);
    double scale = line->scale = ldexp(1, (int)lesser(LINE_EXPONENT - top, 1000));
    for (int64_t i = first; i <= last; i++) {
        if (weighted && weights[i] == 0)
            continue;
        double value = values[i] * scale;
        /* The product of two lighter weights would underflow. */
        double weight = weighted ? fmax(weights[i] * weight_scale, 0x1p-500) : 1;
        if (count > 0 && value == values[count - 1])
            weights[count - 1] += weight;
        else {
            values[count] = value;
            weights[count++] = weight;
        }
    }
    line->n = count;
}

/* Gathers the values into `cells` of up to a `size`, and writes where each begins. Returns false if
 * there would be more than `room`. */
static bool gather_cells(const kf_line *line, bool squares, double size, int64_t room,
                         kf_line *cells, int32_t *firsts) {
    int64_t i = 0;
    for (cells->n = 0; i < line->n && cells->n < room; cells->n++) {
        double low = line->values[i], weight = line->weights[i], moment = 0;
        firsts[cells->n] = (int32_t)i;
        for (i++; i < line->n; i++) {
            double width = line->values[i] - low, grown = weight + line->weights[i];
            if (grown * width * (squares ? width : 1) > size)
                break;
            weight = grown;
            moment += line->weights[i] * width;
        }
        cells->values[cells->n] = low + moment / weight;
        cells->weights[cells->n] = weight;
    }
    return i == line->n;
}

/* These are estimates of the least cost, and of the penalty that gives k clusters. */
typedef struct {
    double cost, penalty;
} estimate;

/* Cuts the line between cells, where k times a cell's size is about a `share` of the least cost.
 * It writes each cluster's first index, and improves the estimate. Returns false if that would take
 * more than `room` cells. */
static bool cut_cells(kf_job *job, const kf_line *line, bool squares, int64_t k, double share,
                      int64_t room, estimate *guess, int32_t *starts) {
    for (bool fine = false; !fine;) {
        kf_arena outer = open_scope(job);
        kf_line cells = {0, SCRATCH(job, double, room), SCRATCH(job, double, room), 1};
        int32_t *firsts = SCRATCH(job, int32_t, room);
        double size = share * guess->cost / (double)k;
        bool gathered = !kf_stopped(job, 0) && size > 0 &&
                        gather_cells(line, squares, size, room, &cells, firsts);
        if (gathered) {
            /* The cells' own costs add at most a part of their sizes. */
            double before = guess->cost, inside = (double)cells.n * size / (squares ? 4 : 2);
            if (cells.n > k) {
                cutting c = best_cutting(job, &cells, squares, k, guess->penalty);
                for (int64_t j = 0; j < k && !failed(job); j++)
                    starts[j] = firsts[c.borders[j]];
                *guess = (estimate){c.cost + inside, c.penalty};
            } else
                *guess = (estimate){inside, inside / (double)k};
            fine = cells.n > k && guess->cost > before / 3;
        }
        close_scope(job, outer);
        if (!gathered || failed(job))
            return false;
    }
    return true;
}

/* On evenly spread values, the cost would fall from this as k to the power p. */
static estimate first_estimate(const kf_line *line, bool squares, int64_t k) {
    double cost = 0, middle = line->values[line->n / 2];
    for (int64_t i = 0; i < line->n; i++) {
        double gap = fabs(line->values[i] - middle);
        cost += line->weights[i] * gap * (squares ? gap : 1);
    }
    cost *= squares ? 2 / ((double)k * (double)k) : 1.5 / (double)k;
    return (estimate){cost, (squares ? 2 : 1) * cost / (double)k};
}

/* Writes the index at which each of the best k clusters begins. The line has more than k values. */
static void find_starts(kf_job *job, const kf_line *line, bool squares, int64_t k, bool exact,
                        int32_t *starts) {
    estimate guess = first_estimate(line, squares, k);
    double cells = (double)lesser(LEAST_CELLS_A_RUN + k / 4, line->n / (CELL_SAVING * k));
    /* An even cluster's size is 12 times its squared cost, and 4 times its absolute cost. */
    double share = squares ? 12 / (cells * cells * cells) : 4 / (cells * cells);
    if (cells >= FEWEST_CELLS_A_RUN)
        cut_cells(job, line, squares, k, share, line->n / 2, &guess, starts);
    share = squares ? FINE_SQUARES : FINE_ABSOLUTE;
    if (!exact && cut_cells(job, line, squares, k, share, line->n / 2, &guess, starts))
        return;
    kf_arena outer = open_scope(job);
    cutting c = best_cutting(job, line, squares, k, guess.penalty);
    if (!failed(job))
        memcpy(starts, c.borders, (size_t)k * sizeof *starts);
    close_scope(job, outer);
}

/* The sums have twice the digits of a double, so that Lloyd finds nothing to correct. */
static double mean_of_run(const kf_line *line, int64_t start, int64_t end) {
    double_double sum = {dall(0), dall(0)}, total = sum;
    for (int64_t i = start; i < end; i++) {
        vd value = dall(line->values[i]), weight = dall(line->weights[i]), product = value * weight;
        sum = add_exactly(sum, product);
        sum.low += exact_fma(value, weight, -product);
        total = add_exactly(total, weight);
    }
    return quotient_of(sum, total)[0];
}

static double median_of_run(const kf_line *line, int64_t start, int64_t end) {
    double total = 0, passed = line->weights[start];
    for (int64_t i = start; i < end; i++)
        total += line->weights[i];
    double half = total / 2, tolerance = total * EVEN_SPLIT;
    for (; passed <= half - tolerance; passed += line->weights[start])
        start++;
    return midpoint(line->values[start], line->values[start + (passed <= half + tolerance)]);
}

static void cut_line(kf_job *job, const kf_line *line, bool squares, int64_t k, bool exact,
                     void *centres, bool floats) {
    int64_t count = lesser(k, line->n);
    int32_t *starts = SCRATCH(job, int32_t, count + 1);
    for (int32_t j = 0; j <= count && !failed(job); j++)
        starts[j] = j < count ? j : (int32_t)line->n;
    if (1 < k && k < line->n && !failed(job))
        find_starts(job, line, squares, k, exact, starts);
    double centre = 0;
    for (int64_t j = 0; j < k && !failed(job); j++) {
        if (j < count)
            centre = (squares ? mean_of_run : median_of_run)(line, starts[j], starts[j + 1]);
        store_result(centres, j, dall(centre / line->scale), 1, floats);
    }
}
