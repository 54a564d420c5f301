/* Splits the clusters that gain most by it, and dissolves those that are cheapest to lose. */
#pragma once

#include "codes.h"

#include <stdlib.h>

typedef struct {
    double value;
    int32_t cluster;
} ranked_cluster;

static int greater_value_first(const void *first, const void *second) {
    const ranked_cluster *a = first, *b = second;
    return a->value == b->value ? a->cluster - b->cluster : a->value > b->value ? -1 : 1;
}

/* A cluster's members lie together in `members`. Once its best split has been planned, those of
 * the first half come first. */
typedef struct {
    span part;
    int64_t first_half;
    double gain; /* Negative until the split has been planned. */
} planned_split;

typedef struct {
    grower *grower;
    int32_t *members;
    float *positions; /* Each member's place along its cluster's direction. */
    planned_split *plans;
    ranked_cluster *ranking;
    int32_t *children; /* Where the second half of each ranked cluster goes. */
    uint64_t seed;
} splitter;

static splitter new_splitter(grower *g, int64_t room) {
    kf_job *job = g->job;
    splitter s = {g,
                  SCRATCH(job, int32_t, g->active),
                  SCRATCH(job, float, g->active),
                  SCRATCH(job, planned_split, room),
                  SCRATCH(job, ranked_cluster, room),
                  SCRATCH(job, int32_t, room),
                  0};
    if (failed(job))
        return s;
    for (int64_t j = 0, first = 0; j < g->k; first += g->sizes[j++])
        s.plans[j] = (planned_split){{first, 0}, 0, -1};
    for (int32_t i = 0; i < g->active; i++)
        if (g->choices[0][i] >= 0) {
            span *part = &s.plans[g->choices[0][i]].part;
            s.members[part->first + part->count++] = i;
        }
    return s;
}

/* Writes the members' places along a direction, about their weighted mean and within -1 and 1.
 * Returns the distance that a place of 1 stands for. Room for a line must follow the direction. */
static float place_along(const codes *x, const int32_t *members, int64_t count, float *direction,
                         float *positions) {
    int32_t *coded = (void *)(direction + 4 * x->words);
    line_scale scale = encode_line(direction, x->words, coded);
    double total = 0, weight = 0;
    for (int64_t first = 0; first < count; first += LANES) {
        const int32_t *code[LANES], *line[LANES];
        UNROLLED(r, LANES) {
            code[r] = code_of(x, members[lesser(first + r, count - 1)]);
            line[r] = coded;
        }
        vf dots = to_floats(paired_dots(code, line, x->words) + scale.bias);
        for (int64_t r = 0; r < lesser(LANES, count - first); r++) {
            int32_t i = members[first + r];
            positions[first + r] = dots[r] * x->rows.step[i];
            total += (double)x->weights[i] * positions[first + r];
            weight += x->weights[i];
        }
    }
    float mean = (float)(total / weight), reach = LEAST_STEP;
    for (int64_t m = 0; m < count; m++) {
        positions[m] -= mean;
        reach = fabsf(positions[m]) > reach ? fabsf(positions[m]) : reach;
    }
    for (int64_t m = 0; m < count; m++)
        positions[m] *= 1 / reach;
    return scale.norm > 0 ? reach * scale.step / sqrtf(scale.norm) : 0;
}

/* Returns what some weight of cluster j gains if its centre moves to its own mean, at a squared
 * distance from the cluster's. Under the cosine, that is by how much its sum is longer. */
static double gain_of_shift(const grower *g, int64_t j, double weight, double squares) {
    if (!g->x.pole)
        return weight * squares;
    double length = g->x.radius * g->scales[j].mass / g->weights[j];
    return weight * squares * 2 * g->x.radius / (sqrt(length * length + squares) + length);
}

/* Improves a cut of cluster j by 2-means along a line, and returns what it gains. A place of 1
 * stands for the distance `unit`. */
static double cut_in_two(const grower *g, int64_t j, const int32_t *members, const float *positions,
                         double unit, float *cut) {
    const codes *x = &g->x;
    int64_t count = g->sizes[j];
    double gain = 0;
    float trial = *cut;
    for (int step = 0; step < CUT_STEPS; step++) {
        double weights[2] = {0}, totals[2] = {0};
        for (int64_t m = 0; m < count; m++) {
            float weight = x->weights[members[m]], above = positions[m] > trial ? weight : 0;
            weights[0] += weight - above;
            weights[1] += above;
            totals[0] += (weight - above) * positions[m];
            totals[1] += above * positions[m];
        }
        if (weights[0] == 0 || weights[1] == 0)
            break;
        double low = totals[0] / weights[0], high = totals[1] / weights[1];
        double found = gain_of_shift(g, j, weights[0], low * low * unit * unit) +
                       gain_of_shift(g, j, weights[1], high * high * unit * unit);
        if (found <= gain)
            break;
        gain = found;
        *cut = trial;
        trial = (float)((low + high) / 2);
    }
    return gain;
}

/* Places the members along their principal direction, which power iteration finds from the first
 * of them. Returns what `place_along` does. */
static float place_principally(const codes *x, const int32_t *members, int64_t count, uint64_t seed,
                               float *direction, float *positions) {
    int64_t width = 4 * x->words, some = lesser(count, DIRECTION_ROWS);
    double total = 0, weight = 0;
    for (int64_t m = 0; m < some; m++) {
        prefetch_row((const char *)code_of(x, members[m]), width);
        positions[m] = (float)(int32_t)hash_with(seed, members[m]) * 0x1p-31f;
        total += (double)x->weights[members[m]] * positions[m];
        weight += x->weights[members[m]];
    }
    for (int64_t m = 0; m < some; m++)
        positions[m] -= (float)(total / weight);
    float unit = 0;
    for (int step = 1; step <= DIRECTION_STEPS; step++) {
        memset(direction, 0, (size_t)width * sizeof(float));
        for (int64_t m = 0; m < some; m++)
            add_code(x, members[m], positions[m] * (float)(x->weights[members[m]] / weight),
                     direction);
        unit =
            place_along(x, members, step == DIRECTION_STEPS ? count : some, direction, positions);
    }
    return unit;
}

/* Writes the direction from cluster j's mean to the member that last cost most, and returns what
 * that member would gain alone. */
static double point_at_costliest(const grower *g, int64_t j, const int32_t *members, int64_t count,
                                 float *direction) {
    int32_t costliest = members[0];
    float most = 0;
    for (int64_t m = 0; m < count; m++) {
        float cost = g->x.weights[members[m]] * g->gaps[members[m]];
        costliest = cost > most ? members[m] : costliest;
        most = cost > most ? cost : most;
    }
    for (int64_t at = 0; at < 4 * g->x.words; at += LANES)
        vstore(direction + at, vload(sum_of(g, j) + at) * (float)(1 / g->weights[j]));
    add_code(&g->x, costliest, -1, direction);
    vf squares = {0};
    for (int64_t at = 0; at < 4 * g->x.words; at += LANES) {
        vf difference = -vload(direction + at);
        vstore(direction + at, difference);
        squares = vfma(difference, difference, squares);
    }
    return gain_of_shift(g, j, g->x.weights[costliest], total_of_lanes(squares));
}

/* A cluster is cut across its principal direction, unless it gains more by cutting off an outlier.
 */
static void plan_task(void *context, int64_t j, int thread) {
    const splitter *s = context;
    const grower *g = s->grower;
    const codes *x = &g->x;
    planned_split *plan = &s->plans[j];
    if (plan->gain >= 0)
        return;
    int64_t count = plan->part.count;
    int32_t *members = s->members + plan->part.first;
    float *positions = s->positions + plan->part.first, *direction = own(g->points, thread);
    float unit = place_principally(x, members, count, s->seed, direction, positions), cut = 0;
    double gain = cut_in_two(g, j, members, positions, unit, &cut);
    if (point_at_costliest(g, j, members, count, direction) > gain) {
        unit = place_along(x, members, count, direction, positions);
        cut = 0;
        for (int64_t m = 0; m < count; m++)
            cut = positions[m] / 2 > cut ? positions[m] / 2 : cut;
        gain = cut_in_two(g, j, members, positions, unit, &cut);
    }
    plan->gain = gain;
    /* Both halves keep the order of the rows, so that their first members are a fair sample. */
    int64_t below = 0, above = 0;
    for (int64_t m = 0; m < count; m++) {
        bool second = positions[m] > cut;
        memcpy(positions + above, members + m, sizeof(int32_t));
        members[below] = members[m];
        above += second;
        below += !second;
    }
    memcpy(members + below, positions, (size_t)above * sizeof(int32_t));
    plan->first_half = below;
}

/* Ranks the clusters by what their splits gain, and returns how many gain anything. */
static int64_t rank_splits(splitter *s) {
    grower *g = s->grower;
    s->seed = next_seed(g);
    kf_parallel(g->job, g->k, plan_task, s);
    int64_t count = 0;
    for (int32_t j = 0; j < g->k && !failed(g->job); j++)
        if (s->plans[j].gain > 0)
            s->ranking[count++] = (ranked_cluster){s->plans[j].gain, j};
    qsort(s->ranking, (size_t)count, sizeof *s->ranking, greater_value_first);
    return count;
}

/* Makes cluster j anew from some of the listed members. */
static void found_cluster(const splitter *s, int32_t j, span part, int thread) {
    const grower *g = s->grower;
    const int32_t *members = s->members + part.first;
    clear_cluster(g, j);
    for (int64_t m = 0; m < part.count; m++) {
        prefetch_row((const char *)code_of(&g->x, members[lesser(m + 8, part.count - 1)]),
                     4 * g->x.words);
        count_row(g, members[m], j, 1);
        g->choices[0][members[m]] = j;
    }
    g->sizes[j] = (int32_t)part.count;
    recode_cluster(g, j, thread);
    s->plans[j] = (planned_split){part, 0, -1};
}

static void split_cluster_task(void *context, int64_t rank, int thread) {
    const splitter *s = context;
    planned_split plan = s->plans[s->ranking[rank].cluster];
    span rest = {plan.part.first + plan.first_half, plan.part.count - plan.first_half};
    found_cluster(s, s->ranking[rank].cluster, (span){plan.part.first, plan.first_half}, thread);
    found_cluster(s, s->children[rank], rest, thread);
}

/* Splits clusters until there are k, or none can be split. */
static void multiply_clusters(grower *g, int64_t k) {
    splitter s = new_splitter(g, k);
    if (g->k == 1 && !failed(g->job))
        found_cluster(&s, 0, s.plans[0].part, 0);
    while (g->k < k && !failed(g->job)) {
        int64_t ranked = rank_splits(&s), count = 0;
        double total = 0;
        for (int64_t rank = 0; rank < ranked; rank++)
            total += s.ranking[rank].value;
        /* The poorer splits wait, because splitting the halves of the better ones may gain more. */
        for (; count < lesser(ranked, k - g->k); count++) {
            if (2 * count >= ranked &&
                s.ranking[count].value < WAITING_SHARE * total / (double)ranked)
                break;
            s.children[count] = (int32_t)(g->k + count);
        }
        if (count == 0)
            return;
        kf_parallel(g->job, count, split_cluster_task, &s);
        g->k += count;
    }
}

/* Dissolves cheap clusters and splits others in their place, while losing one seems to cost under
 * `boldness` times what the split gains. The dissolved clusters' rows are left in no cluster.
 * Returns the least that the swaps will gain. */
static double swap_clusters(grower *g, double boldness) {
    enum { FREE, KEPT, DISSOLVED };
    kf_job *job = g->job;
    splitter s = new_splitter(g, g->k);
    ranked_cluster *losses = TAKE_ZEROED(job, &job->scratch, ranked_cluster, g->k);
    uint8_t *fates = TAKE_ZEROED(job, &job->scratch, uint8_t, g->k);
    int64_t ranked = rank_splits(&s), count = 0;
    double gain = 0;
    if (failed(job))
        return 0;
    for (int64_t i = 0; i < g->active; i++)
        if (g->choices[0][i] >= 0)
            losses[g->choices[0][i]].value -= (double)g->x.weights[i] * g->margins[i];
    for (int32_t j = 0; j < g->k; j++)
        losses[j].cluster = j;
    qsort(losses, (size_t)g->k, sizeof *losses, greater_value_first);
    for (int64_t cheapest = 0, best = 0; cheapest < g->k * SWAPPED_SHARE; cheapest++) {
        int32_t j = losses[cheapest].cluster;
        span part = s.plans[j].part;
        /* Two clusters that share one group of rows are each cheap to lose, but not both. */
        int32_t heir = g->choices[1][s.members[part.first]];
        while (best < ranked &&
               (fates[s.ranking[best].cluster] == DISSOLVED || s.ranking[best].cluster == j))
            best++;
        if (best == ranked || !(-losses[cheapest].value < boldness * s.ranking[best].value))
            break;
        if (fates[j] == KEPT || fates[heir] == DISSOLVED)
            continue;
        fates[heir] = KEPT;
        fates[s.ranking[best].cluster] = KEPT;
        fates[j] = DISSOLVED;
        for (int64_t m = part.first; m < part.first + part.count; m++)
            g->choices[0][s.members[m]] = -1;
        gain += fmax(s.ranking[best].value + losses[cheapest].value, 0);
        s.ranking[count] = s.ranking[best++];
        s.children[count++] = j;
    }
    kf_parallel(job, count, split_cluster_task, &s);
    return gain;
}
