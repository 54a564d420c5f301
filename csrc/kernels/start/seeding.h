/* In greedy k-means++, each step scores a few trial seeds against the rows, and keeps the best.
 *
 * The screen brackets each trial's gain, and only trials whose brackets overlap the best are
 * measured exactly. A row is skipped when its seed is over twice its radius from every trial. */
#pragma once

#include "../exact/exact_batch.h"
#include "../inspect/survey.h"
#include "../screen/scorers.h"

/* A hit is a row of a block, and the trials that may be nearer than its seed. */
typedef struct {
    uint16_t row, trials;
} hit;

typedef struct {
    float gains[KF_MAX_TRIALS], uncertainties[KF_MAX_TRIALS];
    double exact_gains[KF_MAX_TRIALS];
    double mass, summed_mass; /* weight times cost: now, and when last summed afresh */
    int hits;
} seed_block;

struct kf_seeder {
    kf_screen *screen;
    int64_t blocks, seeds;
    double weight_scale, cost_scale; /* These put weights at most at 1, and costs in the frame. */
    double *costs;                   /* costs to the nearest seed; 1 before the first */
    float *radii;                    /* upper bounds on the distances to it */
    int32_t *nearest;
    hit *hits;
    seed_block *summary;
    packed packed_seeds;
    float *safe_radii; /* A seed's rows within this radius cannot be nearer to a trial. */
    panels narrow, wide;
};

enum { TRIAL_VECTORS = KF_MAX_TRIALS / LANES, TRIAL_BITS = 4, TRIAL_ROWS = 128 };

/* This cap keeps sums of costs finite. Rows this far out are drawn first in any case. */
static const double TOP_COST = 1e250;

INLINE double mass_of(const kf_seeder *s, int64_t i, double cost) {
    const double *weights = s->screen->rows->weights;
    return weights ? weights[i] * s->weight_scale * cost : cost;
}

static void sum_mass(const kf_seeder *s, int64_t block) {
    span part = span_of(block, s->screen->block, s->screen->rows->n);
    double mass = 0;
    for (int64_t i = part.first; i < part.first + part.count; i++)
        mass += mass_of(s, i, s->costs[i]);
    s->summary[block].summed_mass = mass;
    s->summary[block].mass = mass;
}

static void start_task(void *context, int64_t block, int thread) {
    (void)thread;
    const kf_seeder *s = context;
    span part = span_of(block, s->screen->block, s->screen->rows->n);
    for (int64_t i = part.first; i < part.first + s->screen->block; i++) {
        s->costs[i] = 1;
        s->radii[i] = -INFINITY;
        s->nearest[i] = 0;
        s->hits[i] = (hit){(uint16_t)(i - part.first), UINT16_MAX};
    }
    s->summary[block].hits = (int)part.count;
    sum_mass(s, block);
}

static kf_seeder *new_seeder(kf_job *job, kf_arena *arena, kf_screen *screen, int64_t k) {
    kf_seeder *s = TAKE(job, arena, kf_seeder, 1);
    if (failed(job))
        return NULL;
    const kf_rows *rows = screen->rows;
    int64_t places = round_up(rows->n, screen->block);
    *s = (kf_seeder){screen, places / screen->block,
                     .cost_scale = pow(screen->frame.scale, rows->p)};
    if (rows->weights) {
        kf_rows weights = {(const char *)rows->weights, rows->n, 1, 8, 8, .dtype = KF_FLOAT64};
        double largest = 1, finest;
        range(job, &weights, &largest, &finest);
        s->weight_scale = ldexp(0.5, -ilogb(fmax(largest, 0x1p-1000)));
    }
    s->costs = TAKE(job, arena, double, places);
    s->radii = TAKE(job, arena, float, places);
    s->nearest = TAKE(job, arena, int32_t, places);
    s->hits = TAKE(job, arena, hit, places);
    s->summary = TAKE(job, arena, seed_block, s->blocks);
    s->safe_radii = TAKE_ZEROED(job, arena, float, k + LANES);
    /* Sparse rows go without the triangle inequality, which would need their seeds dense. */
    int64_t kept = screen->values ? 0 : k + LANES;
    void *seeds = TAKE_ZEROED(job, arena, char, packed_bytes(screen, kept));
    s->narrow = new_panels(job, arena, screen, LANES, suits_lines(screen) ? LINES : 1);
    if (TRIAL_VECTORS > 1)
        s->wide = new_panels(job, arena, screen, KF_MAX_TRIALS,
                             suits_lines(screen) ? LINES : TILE_VECTORS);
    kf_parallel(job, s->blocks, start_task, s);
    if (!failed(job))
        s->packed_seeds = packed_at(seeds, kept);
    return s;
}

/* Where rounding leaves the target past the end, the last row with any mass is taken. */
static int64_t draw_one(const kf_seeder *s, double target) {
    int64_t block = 0, drawn = 0;
    double before = 0, passed = 0;
    for (int64_t b = 0; b < s->blocks && passed <= target; passed += s->summary[b++].mass)
        if (s->summary[b].mass > 0) {
            block = b;
            before = passed;
        }
    span part = span_of(block, s->screen->block, s->screen->rows->n);
    for (int64_t i = part.first; i < part.first + part.count && before <= target; i++) {
        double mass = mass_of(s, i, s->costs[i]);
        drawn = mass > 0 ? i : drawn;
        before += mass;
    }
    return drawn;
}

static double draw(kf_seeder *s, const double *uniform, int64_t count, int64_t *drawn) {
    double total = 0;
    for (int64_t block = 0; block < s->blocks; block++)
        total += s->summary[block].mass;
    for (int64_t i = 0; i < count; i++)
        drawn[i] = draw_one(s, uniform[i] * total);
    return total;
}

typedef struct {
    kf_seeder *seeder;
    const kf_centres *trials;
    const panels *panels;
    margins margins;
    scorer scorer;
    block_space *spaces;
    per_thread buffers;
    unsigned chosen; /* one bit a trial */
    bool accept;
    kf_job *job;
} trial_pass;

static void safe_radii_task(void *context, int64_t task, int thread) {
    (void)thread;
    const trial_pass *pass = context;
    const kf_seeder *s = pass->seeder;
    span seeds = span_of(task, MAX_BLOCK, s->seeds);
    int32_t list[MAX_BLOCK + LIST_ROOM];
    float best[MAX_BLOCK], second[MAX_BLOCK];
    for (int i = 0; i < seeds.count; i += LANES)
        istore(list + i, lane_numbers() + i + (int32_t)seeds.first);
    operands o = operands_of(s->screen, s->packed_seeds, pass->panels);
    pass->scorer.best(&o, &(rows_to_score){list, seeds.count, false, {0, pass->panels->slots}},
                      (1 << TRIAL_BITS) - 1, best, second);
    for (int64_t i = 0, j = seeds.first; i < seeds.count; i += LANES, j += LANES) {
        vf slack = slack_of(&pass->margins, vload(o.rows.error + j), vload(o.rows.norm + j));
        vstore(s->safe_radii + j, lower_bound(&pass->margins, vload(best + i), slack) / 2);
    }
}

/* `find_hits` finds which of some scored rows a trial may win, and the score below which it may. */
INLINE int find_hits(const trial_pass *pass, int64_t base, packed rows, rows_to_score b,
                     const float *scores, float *limits, int32_t *places, int vectors) {
    const margins m = pass->margins;
    const float *radii = pass->seeder->radii + base;
    int count = 0;
    for (int first = 0; first < b.count; first += LANES) {
        const int32_t *group = b.list + first;
        vf norm, error, radius, least[LANES];
        if (group[LANES - 1] == group[0] + LANES - 1 && first + LANES <= b.count) {
            norm = vload(rows.norm + *group);
            error = vload(rows.error + *group);
            radius = vload(radii + *group);
        } else {
            norm = gather(rows.norm, group);
            error = gather(rows.error, group);
            radius = gather(radii, group);
        }
        vf limit = score_limit(&m, radius, slack_of(&m, error, norm)) + norm * m.cancellation;
        UNROLLED(r, LANES) {
            least[r] = vload(scores + (first + r) * b.slots.count);
            UNROLLED(v, vectors - 1)
                least[r] =
                    vmin(least[r], vload(scores + (first + r) * b.slots.count + (v + 1) * LANES));
        }
        FOLD(least, vmin)
        vstore(limits + first, limit);
        vi place = lane_numbers() + first;
        count = append(places, count, place, (least[0] <= limit) & (place < (int32_t)b.count));
    }
    return count;
}

INLINE void screen_trials(const trial_pass *pass, int64_t block, packed rows, const int32_t *list,
                          int count, int vectors) {
    const kf_seeder *s = pass->seeder;
    operands o = operands_of(s->screen, rows, pass->panels);
    int64_t base = block * s->screen->block;
    hit *hits = s->hits + base;
    vf gains[TRIAL_VECTORS] = {{0}}, uncertainties[TRIAL_VECTORS] = {{0}};
    for (int first = 0; first < count; first += TRIAL_ROWS) {
        float scores[TRIAL_ROWS * KF_MAX_TRIALS], limits[TRIAL_ROWS];
        int32_t places[TRIAL_ROWS + LANES];
        rows_to_score b = {
            list + first, lesser(TRIAL_ROWS, count - first), true, {0, pass->panels->slots}};
        rows_to_score padded = {b.list, round_up(b.count, LANES), b.cold, b.slots};
        pass->scorer.all(&o, &padded, scores);
        int found = find_hits(pass, base, rows, b, scores, limits, places, vectors);
        for (int h = 0; h < found; h++) {
            int32_t place = places[h], i = b.list[place];
            float cost = (float)s->costs[base + i], weight = (float)mass_of(s, base + i, 1);
            /* The uncertainty covers the score's error, and that of summing a block in float32. */
            vf uncertainty = vall(weight * (limits[place] - cost * (1 - 0x1p-13f)));
            unsigned trials = 0;
            UNROLLED(v, vectors) {
                vf score = vload(scores + place * b.slots.count + v * LANES);
                vi may_win = score <= limits[place];
                gains[v] = vfma(vmax(cost - score, vall(0)), vall(weight), gains[v]);
                uncertainties[v] += (vf)(may_win & (vi)uncertainty);
                trials |= bits_of(may_win) << v * LANES;
            }
            *hits++ = (hit){(uint16_t)i, (uint16_t)trials};
        }
    }
    seed_block *summary = &s->summary[block];
    summary->hits = (int)(hits - (s->hits + base));
    memcpy(summary->gains, gains, sizeof gains);
    memcpy(summary->uncertainties, uncertainties, sizeof uncertainties);
}

static void screen_trials_task(void *context, int64_t block, int thread) {
    const trial_pass *pass = context;
    const kf_seeder *s = pass->seeder;
    span part = span_of(block, s->screen->block, s->screen->rows->n);
    const float *radii = s->radii + part.first, *safe_radii = s->safe_radii;
    const int32_t *nearest = s->nearest + part.first;
    int32_t list[MAX_BLOCK + LIST_ROOM], count = 0;
    /* Places past the last row have a radius of minus infinity. */
    for (int i = 0; i < part.count; i += LANES)
        count = append(list, count, lane_numbers() + i,
                       vload(radii + i) > gather(safe_radii, nearest + i));
    /* Skipping a few rows costs more than scoring them. */
    if (8 * count > 7 * part.count)
        for (count = 0; count < part.count; count++)
            list[count] = count;
    memset(list + count, 0, LIST_ROOM * sizeof *list);
    packed rows = {0};
    if (count)
        rows = packed_block(s->screen, &pass->spaces[thread], block, list, count);
    if (pass->panels->slots == LANES)
        screen_trials(pass, block, rows, list, count, 1);
    else
        screen_trials(pass, block, rows, list, count, TRIAL_VECTORS);
}

/* `rescaled_cost` measures a cost that has overflowed or underflowed, or that would do so in the
 * frame. */
static double rescaled_cost(const trial_pass *pass, row x, int trial) {
    const kf_screen *screen = pass->seeder->screen;
    if (!is_finite(x))
        kf_fail(pass->job, KF_NOT_FINITE);
    return pow(exact_distance(screen->rows, x, pass->trials, trial) * screen->frame.scale,
               screen->rows->p);
}

INLINE void assign_to_new_seed(const kf_seeder *s, int64_t i, double cost) {
    s->costs[i] = cost;
    s->nearest[i] = (int32_t)s->seeds;
    double radius = root(cost, s->screen->rows->p) * (1 + 0x1p-20);
    s->radii[i] = cost < TOP_COST ? (float)radius : INFINITY;
}

/* `measure_trial` returns a trial's exact gain on the rows of a block that it may win. With
 * `accept`, the trial takes the rows that it wins. */
static double measure_trial(const trial_pass *pass, int64_t block, int32_t trial, double *buffer) {
    const kf_seeder s = *pass->seeder;
    const kf_rows *rows = s.screen->rows;
    int64_t base = block * s.screen->block;
    int32_t list[MAX_BLOCK], count = 0;
    for (int h = 0, hits = s.summary[block].hits; h < hits; h++) {
        list[count] = s.hits[base + h].row;
        count += s.hits[base + h].trials >> trial & 1;
    }
    double costs[MAX_BLOCK], gain = 0;
    for (int c = 0; c < count; c++) {
        __builtin_prefetch(s.costs + base + list[c]);
        __builtin_prefetch(s.nearest + base + list[c]);
    }
    exact_costs(read_list(rows, buffer, base, list, count), pass->trials, &trial, 0, costs);
    bool scalable = well_scaled(s.cost_scale), accept = pass->accept;
    for (int c = 0; c < count; c++) {
        int64_t i = base + list[c];
        double cost = scalable && well_scaled(costs[c])
                          ? costs[c] * s.cost_scale
                          : rescaled_cost(pass, read_one(rows, buffer, i), trial);
        cost = cost < TOP_COST ? cost : TOP_COST;
        if (cost >= s.costs[i] && s.seeds > 0)
            continue;
        gain += mass_of(&s, i, s.costs[i] - cost);
        if (accept)
            assign_to_new_seed(&s, i, cost);
    }
    return gain;
}

static void measure_task(void *context, int64_t block, int thread) {
    const trial_pass *pass = context;
    const kf_seeder *s = pass->seeder;
    seed_block *summary = &s->summary[block];
    for (int trial = 0; trial < KF_MAX_TRIALS; trial++)
        summary->exact_gains[trial] =
            pass->chosen >> trial & 1
                ? measure_trial(pass, block, trial, own(pass->buffers, thread))
                : 0;
    if (!pass->accept)
        return;
    if (s->seeds == 0 && block < s->screen->cached) /* The rows are in the L2 cache now. */
        packed_block(s->screen, &pass->spaces[thread], block, NULL, 0);
    /* Subtracting is exact enough while most of the mass remains. */
    summary->mass -= summary->exact_gains[__builtin_ctz(pass->chosen)];
    if (s->seeds == 0 || summary->mass < summary->summed_mass / 16)
        sum_mass(s, block);
}

/* `contenders` returns the trials whose gain may be the greatest. */
static unsigned contenders(const kf_seeder *s, int64_t count) {
    double gains[KF_MAX_TRIALS] = {0}, uncertainties[KF_MAX_TRIALS] = {0},
           best_lower_bound = -INFINITY;
    for (int64_t block = 0; block < s->blocks; block++)
        for (int t = 0; t < KF_MAX_TRIALS; t++) {
            gains[t] += s->summary[block].gains[t];
            uncertainties[t] += s->summary[block].uncertainties[t];
        }
    for (int t = 0; t < count; t++)
        if (isfinite(gains[t] - uncertainties[t]))
            best_lower_bound = fmax(best_lower_bound, gains[t] - uncertainties[t]);
    unsigned chosen = 0;
    for (int t = 0; t < count; t++)
        chosen |= (unsigned)!(gains[t] + fabs(uncertainties[t]) < best_lower_bound) << t;
    return chosen;
}

static block_space *block_spaces(kf_job *job, const kf_screen *screen) {
    block_space *spaces = SCRATCH(job, block_space, job->threads);
    for (int thread = 0; thread < job->threads && !failed(job); thread++)
        spaces[thread] = new_block_space(job, screen);
    return spaces;
}

static int best_trial(kf_job *job, kf_seeder *s, const kf_centres *trials) {
    const kf_screen *screen = s->screen;
    panels *p = trials->k <= LANES ? &s->narrow : &s->wide;
    for (int64_t slot = trials->k; slot < p->slots; slot++)
        p->start[slot] = NO_SCORE;
    fill_panels(job, screen, p, trials, true);
    trial_pass pass = {s,
                       trials,
                       p,
                       screen_margins(screen, p->error, TRIAL_BITS),
                       scorer_for(screen, p),
                       .spaces = block_spaces(job, screen),
                       .job = job};

    if (!screen->values)
        kf_parallel(job, parts_of(s->seeds, MAX_BLOCK), safe_radii_task, &pass);
    kf_parallel(job, s->blocks, screen_trials_task, &pass);
    if (failed(job))
        return 0;
    pass.chosen = contenders(s, trials->k);
    int best = __builtin_ctz(pass.chosen);
    if (pass.chosen == 1u << best)
        return best;
    pass.buffers = take_buffers(job, screen->rows);
    kf_parallel(job, s->blocks, measure_task, &pass);
    double gains[KF_MAX_TRIALS] = {0};
    for (int64_t block = 0; block < s->blocks && !failed(job); block++)
        for (int t = 0; t < KF_MAX_TRIALS; t++)
            gains[t] += s->summary[block].exact_gains[t];
    for (int t = best; t < trials->k; t++)
        best = gains[t] > gains[best] ? t : best;
    return best;
}

static void add_seed(kf_job *job, kf_seeder *s, const kf_centres *trials, int trial) {
    const kf_screen *screen = s->screen;
    trial_pass pass = {s,           trials, .buffers = take_buffers(job, screen->rows),
                       1u << trial, true,   job};
    if (s->seeds == 0)
        pass.spaces = block_spaces(job, screen);
    kf_parallel(job, s->blocks, measure_task, &pass);
    int32_t chosen = trial;
    int64_t seed = s->seeds;
    s->seeds = seed + 1;
    int32_t place = (int32_t)seed;
    if (screen->values)
        return;
    centre_packer packer = new_centre_packer(job, screen, trials);
    if (!failed(job))
        pack_centres(&packer, 0, &chosen, 1, &place, s->packed_seeds);
}
