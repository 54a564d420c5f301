/* Gives each row a short list of its nearest centres, without measuring them all.
 *
 * Many centres are first sorted into groups. A row is scored against the groups' means, and then
 * against the centres of its best few groups, as in an inverted-file index. */
#pragma once

#include "codes.h"

/* The panels of a group have this many vectors, and those of all the centres TILE_VECTORS. Each
 * score carries its place in its low bits. */
enum {
    PANEL_VECTORS = 16 / LANES < TILE_VECTORS ? 16 / LANES : TILE_VECTORS,
    PROBE_BITS = 3,
};
_Static_assert(PROBES == 1 << PROBE_BITS, "a score has bits for the number of its probe");

/* Each group has the slots from starts[group] up to starts[group + 1], which fill whole panels. */
typedef struct {
    int64_t groups, length, stride; /* `length` and `stride` are as in `operands`. */
    int vectors;
    int32_t *starts, *members;
    int32_t *words, *bias;
    float *scale, *start;
    float *inverse_mass; /* A row pays less to join a light cluster, whose centre it pulls. */
    int index_bits;      /* Enough for a place within any group. */
} inverted_file;

typedef struct {
    const grower *grower;
    inverted_file file;
} indexing;

static void indexing_task(void *context, int64_t panel, int thread) {
    (void)thread;
    const indexing *pass = context;
    const inverted_file *s = &pass->file;
    const grower *g = pass->grower;
    int64_t words = s->length, size = s->vectors * LANES, first = panel * size;
    for (int64_t part = first; part < first + size; part += LANES)
        for (int64_t w = 0; w < words; w += LANES) {
            vf square[LANES];
            UNROLLED(r, LANES)
                square[r] = (vf)iload(line_of(g, s->members[part + r]) + w);
            transpose_floats(square);
            for (int r = 0; r < lesser(LANES, words - w); r++)
                istore(s->words + first * words + (w + r) * size + part - first, (vi)square[r]);
        }
    for (int64_t slot = first; slot < first + size; slot++) {
        centre_scale c = g->scales[s->members[slot]];
        s->bias[slot] = c.line.bias;
        s->scale[slot] = -2 * c.line.step;
        s->start[slot] += c.line.norm;
        s->inverse_mass[slot] = s->start[slot] < NO_SCORE ? 1 / c.mass : 0;
    }
}

/* Packs the centres by their groups, or as one group if `group_of` is NULL. */
static inverted_file index_centres(const grower *g, const int32_t *group_of, int64_t groups) {
    kf_job *job = g->job;
    inverted_file s = {groups, g->x.used_words, g->x.words, group_of ? PANEL_VECTORS : TILE_VECTORS,
                       .starts = TAKE_ZEROED(job, &job->scratch, int32_t, groups + 1)};
    int32_t *ends = SCRATCH(job, int32_t, groups);
    if (failed(job))
        return s;
    for (int64_t j = 0; j < g->k; j++)
        s.starts[1 + (group_of ? group_of[j] : 0)]++;
    for (int64_t group = 0; group < groups; group++) {
        int32_t size = (int32_t)round_up(s.starts[group + 1], s.vectors * LANES);
        while (size > 1 << s.index_bits)
            s.index_bits++;
        ends[group] = s.starts[group];
        s.starts[group + 1] = s.starts[group] + size;
    }
    int64_t slots = s.starts[groups];
    s.members = TAKE_ZEROED(job, &job->scratch, int32_t, slots);
    s.words = SCRATCH(job, int32_t, slots *s.length);
    s.bias = SCRATCH(job, int32_t, slots);
    s.scale = SCRATCH(job, float, slots);
    s.start = SCRATCH(job, float, slots);
    s.inverse_mass = SCRATCH(job, float, slots);
    if (failed(job))
        return s;
    for (int64_t slot = 0; slot < slots; slot++)
        s.start[slot] = NO_SCORE;
    for (int32_t j = 0; j < g->k; j++) {
        int32_t slot = ends[group_of ? group_of[j] : 0]++;
        s.members[slot] = j;
        s.start[slot] = 0;
    }
    kf_parallel(job, slots / (s.vectors * LANES), indexing_task, &(indexing){g, s});
    return s;
}

/* A row keeps its two least scores in each place in a panel. Its few least overall are nearly
 * always among those. */
typedef struct {
    best_two lanes[PANEL_VECTORS];
} lane_bests;

static void clear_bests(lane_bests *found, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        UNROLLED(v, PANEL_VECTORS)
            found[i].lanes[v] = (best_two){vall(NO_SCORE), vall(NO_SCORE)};
}

/* Scores listed rows against one group. Each row's tag goes above the place in its scores' bits.
 * The list's last entry must be repeated to fill a register tile. */
INLINE void score_group(const inverted_file *s, int64_t group, const codes *x, const int32_t *list,
                        const int32_t *tags, int64_t count, int32_t index_mask, lane_bests *found,
                        int vectors) {
    const float *weights = x->weights, *inverse_mass = s->inverse_mass;
    operands o = {x->rows, s->length, s->stride, 2,    s->words,
                  s->bias, s->scale,  s->start,  NULL, NULL};
    int64_t start = s->starts[group], end = s->starts[group + 1];
    for (int64_t slot = start; slot < end; slot += vectors * LANES) {
        vi places = lane_numbers() + (int32_t)(slot - start);
        for (int64_t first = 0; first < count; first += rows_at_once(vectors)) {
            vf scores[MAX_ROWS][TILE_VECTORS];
            score(o, list + first, rows_at_once(vectors), false, slot, scores, BYTE_DOTS, vectors);
            UNROLLED(r, rows_at_once(vectors)) {
                if (first + r >= count)
                    break;
                int32_t i = list[first + r];
                UNROLLED(v, vectors) {
                    vf pull =
                        vfma(vload(inverse_mass + slot + v * LANES), vall(weights[i]), vall(1));
                    vi price = (vi)(scores[r][v] / pull) & ~index_mask;
                    vf marked = (vf)(price | (places + v * LANES) | tags[first + r]);
                    best_two *two = &found[i].lanes[v % PANEL_VECTORS];
                    two->second = vmin(two->second, vmax(two->best, marked));
                    two->best = vmin(two->best, marked);
                }
            }
        }
    }
}

/* Lane r of ranked[c] becomes the c-th least score of the r-th row. */
INLINE void rank_bests(const lane_bests *found, vf *ranked, int count) {
    UNROLLED(c, count)
        ranked[c] = vall(NO_SCORE);
    for (int part = 0; part < 2 * PANEL_VECTORS; part++) {
        vf square[LANES];
        UNROLLED(r, LANES)
            square[r] = part % 2 ? found[r].lanes[part / 2].second : found[r].lanes[part / 2].best;
        transpose_floats(square);
        for (int r = 0; r < LANES; r++) {
            vf score = square[r];
            UNROLLED(c, count) {
                vf worse = vmax(ranked[c], score);
                ranked[c] = vmin(ranked[c], score);
                score = worse;
            }
        }
    }
}

typedef struct {
    const grower *grower;
    inverted_file centres, means; /* `means` are those of the groups, if there are several. */
    int64_t block;
    per_thread bests, probed, lists, tags, ends;
} listing;

/* Scores a run of rows against every slot, a few at a time so that they stay in the L1 cache. */
static void score_all(const inverted_file *s, const codes *x, int64_t count, lane_bests *found) {
    int32_t list[FOLD_ROWS + LANES], tags[FOLD_ROWS] = {0};
    for (int32_t first = 0; first < count; first += FOLD_ROWS) {
        int64_t size = lesser(FOLD_ROWS, count - first);
        for (int32_t i = 0; i < size; i++)
            list[i] = first + i;
        pad_list(list, size);
        clear_bests(found + first, size);
        score_group(s, 0, x, list, tags, size, (1 << s->index_bits) - 1, found, TILE_VECTORS);
    }
}

/* Finds each row's best groups, and scores it against their centres. probed[p * block + i] becomes
 * the p-th group of row i. */
static void probe_groups(const listing *pass, const codes *x, int64_t count, int thread) {
    const inverted_file *s = &pass->centres;
    lane_bests *found = own(pass->bests, thread);
    int32_t *probed = own(pass->probed, thread), *ends = own(pass->ends, thread);
    int32_t *list = own(pass->lists, thread), *tags = own(pass->tags, thread);
    int64_t block = pass->block;
    score_all(&pass->means, x, count, found);
    for (int64_t i = 0; i < count; i += LANES) {
        vf ranked[PROBES];
        rank_bests(found + i, ranked, PROBES);
        for (int p = 0; p < PROBES; p++)
            istore(probed + p * block + i,
                   (vi)ranked[p] & ((1 << pass->means.index_bits) - 1) & (ranked[p] < NO_SCORE));
    }
    memset(ends, 0, (size_t)(s->groups + 1) * sizeof *ends);
    for (int p = 0; p < PROBES; p++)
        for (int64_t i = 0; i < count; i++)
            ends[probed[p * block + i] + 1]++;
    for (int64_t group = 0; group < s->groups; group++)
        ends[group + 1] += ends[group];
    for (int32_t p = 0; p < PROBES; p++)
        for (int32_t i = 0; i < count; i++) {
            int32_t at = ends[probed[p * block + i]]++;
            list[at] = i;
            tags[at] = p << s->index_bits;
        }
    pad_list(list, PROBES * count);
    clear_bests(found, count);
    int32_t index_mask = (1 << (s->index_bits + PROBE_BITS)) - 1;
    for (int32_t group = 0, start = 0; group < s->groups; start = ends[group++])
        score_group(s, group, x, list + start, tags + start, ends[group] - start, index_mask, found,
                    PANEL_VECTORS);
}

static void short_list_task(void *context, int64_t task, int thread) {
    const listing *pass = context;
    const grower *g = pass->grower;
    const inverted_file *s = &pass->centres;
    span part = span_of(task, pass->block, round_up(g->active, LANES));
    codes x = g->x; /* These are the task's rows, counted from 0. */
    x.rows.words += part.first * x.words;
    x.rows.step += part.first;
    x.rows.norm += part.first;
    x.weights += part.first;
    lane_bests *found = own(pass->bests, thread);
    const int32_t *probed = own(pass->probed, thread);
    if (s->groups > 1)
        probe_groups(pass, &x, part.count, thread);
    else
        score_all(s, &x, part.count, found);
    for (int64_t i = 0; i < part.count; i += LANES) {
        vf ranked[SHORT_LIST + 1];
        vi nearest[SHORT_LIST + 1];
        rank_bests(found + i, ranked, SHORT_LIST + 1);
        for (int c = 0; c <= SHORT_LIST; c++)
            for (int r = 0; r < LANES; r++) {
                /* With too few centres to fill the list, the best one is repeated. */
                int32_t bits = ((vi)ranked[ranked[c][r] < NO_SCORE ? c : 0])[r];
                int32_t slot = bits & ((1 << s->index_bits) - 1);
                int32_t probe = bits >> s->index_bits & (PROBES - 1);
                if (s->groups > 1)
                    slot += s->starts[probed[probe * pass->block + i + r]];
                nearest[c][r] = s->members[slot];
            }
        /* A row's own centre is left out of its list. */
        vi label = iload(g->choices[0] + part.first + i), passed = {0};
        for (int c = 0; c < SHORT_LIST; c++) {
            passed |= nearest[c] == label;
            istore(g->choices[c + 1] + part.first + i, iselect(passed, nearest[c + 1], nearest[c]));
        }
    }
}

/* `groups` and `group_of` are NULL, or a clustering of the centres and each centre's group in it.
 */
static void list_nearest(const grower *g, const grower *groups, const int32_t *group_of) {
    kf_job *job = g->job;
    int64_t count = groups ? groups->k : 1;
    listing pass = {g, .centres = index_centres(g, group_of, count)};
    pass.block = LISTED_ROWS;
    if (groups) {
        pass.means = index_centres(groups, NULL, 1);
        if (!failed(job)) /* A row does not pull the mean of a group. */
            memset(pass.means.inverse_mass, 0, (size_t)pass.means.starts[1] * sizeof(float));
        pass.block = round_up(greater(LISTED_ROWS, ROWS_A_PROBED_GROUP * count / PROBES), 16);
    }
    pass.bests = take_per_thread(job, pass.block, sizeof(lane_bests));
    pass.probed = take_per_thread(job, PROBES * pass.block, sizeof(int32_t));
    pass.lists = take_per_thread(job, PROBES * pass.block + LANES, sizeof(int32_t));
    pass.tags = take_per_thread(job, PROBES * pass.block, sizeof(int32_t));
    pass.ends = take_per_thread(job, count + 1, sizeof(int32_t));
    kf_parallel(job, parts_of(g->active, pass.block), short_list_task, &pass);
}
