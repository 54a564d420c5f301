/* Sweeps the rows by Hartigan's rule, over their short lists (see ../search/hartigan.h).
 *
 * The rows of a batch all choose at once, against the centres as they stood before it. Their moves
 * are then applied, by the thread that owns each cluster. */
#pragma once

#include "../search/points.h"
#include "codes.h"

/* Returns what rows pay to join clusters, or with negative weights what they save by leaving them,
 * for each unit of their weight. A row that is nearly all of its cluster saves nothing. */
INLINE vf hartigan_prices(const codes *x, vf gap, vf mass, vf weight) {
    vf after = mass + weight, twice = 2 * after;
    if (x->pole) {
        vf bend = weight * mass * gap * (1 / (x->radius * x->radius));
        twice = after + vsqrt(vabs(after * after - bend));
    }
    return vselect(after > 0x1p-12f * mass, 2 * gap * (mass / twice), vall(0));
}

/* Returns the squared distances from LANES consecutive rows to one centre each. */
INLINE vf gaps_from(const grower *g, int64_t first, vi centres, vf *mass) {
    const int32_t *code[LANES], *line[LANES];
    vi bias = {0};
    vf step = {0}, norm = {0};
    *mass = vall(0);
    UNROLLED(r, LANES) {
        const centre_scale *c = &g->scales[centres[r]];
        code[r] = code_of(&g->x, first + r);
        line[r] = line_of(g, centres[r]);
        bias[r] = c->line.bias;
        step[r] = c->line.step;
        norm[r] = c->line.norm;
        (*mass)[r] = c->mass;
    }
    vf dots = to_floats(paired_dots(code, line, g->x.words) + bias) * step;
    vf gap = vfma(dots, -2 * vload(g->x.rows.step + first), norm + vload(g->x.rows.norm + first));
    return vmax(gap, vall(0));
}

INLINE vf uniform_lanes(uint64_t seed, int64_t first) {
    vu bits = ((vu)lane_numbers() + (uint32_t)first) * 0x9e3779b9u + (uint32_t)seed;
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return to_floats((vi)(bits >> 8)) * 0x1p-24f;
}

typedef struct {
    int32_t row, from, to;
} transfer;

typedef struct {
    grower *grower;
    span batch;
    float temperature; /* A row may move for up to 1 + this times what it saves. */
    uint64_t seed;
    int32_t *movers, *counts; /* The rows that each task would move, and how many. */
    transfer *transfers;
    int64_t transfer_count, owners;
    uint8_t *owner; /* By cluster. */
    per_thread touched;
    int32_t *stamps, stamp; /* The last batch that touched each cluster, and this batch. */
} batch_sweep;

/* Puts each row's best other centre first on its short list, and lists the rows that would move. */
static void choose_task(void *context, int64_t task, int thread) {
    (void)thread;
    const batch_sweep *pass = context;
    const grower *g = pass->grower;
    span part = span_of(task, CHOOSING_ROWS, pass->batch.count);
    int32_t *movers = pass->movers + task * (CHOOSING_ROWS + LANES), count = 0;
    for (int64_t at = part.first; at < part.first + part.count; at += LANES) {
        int64_t i = pass->batch.first + at;
        vi label = iload(g->choices[0] + i), homeless = label < 0;
        vf weight = vload(g->x.weights + i), mass;
        vf gap = gaps_from(g, i, label & ~homeless, &mass), least = vall(INFINITY);
        vf saving = hartigan_prices(&g->x, gap, mass, -weight);
        vi best = iload(g->choices[1] + i);
        for (int c = 1; c <= SHORT_LIST; c++) {
            vi other = iload(g->choices[c] + i);
            vf other_gap = gaps_from(g, i, other, &mass);
            vf price = hartigan_prices(&g->x, other_gap, mass, weight);
            vi better = (price < least) & (other != label);
            istore(g->choices[c] + i, iselect(better, best, other));
            best = iselect(better, other, best);
            least = vselect(better, price, least);
        }
        istore(g->choices[1] + i, best);
        vstore(g->gaps + i, vselect(homeless, least, gap));
        vstore(g->margins + i, vselect(homeless, vall(0), least - saving));
        vi moving =
            homeless | (least < saving * (1 + pass->temperature * uniform_lanes(pass->seed, i)));
        moving &= lane_numbers() < (int32_t)(part.first + part.count - at);
        count = append(movers, count, lane_numbers() + (int32_t)i, moving);
    }
    pass->counts[task] = count;
}

/* Relabels the rows that would move, unless one is the last of its cluster. */
static void accept_moves(batch_sweep *pass, int64_t tasks) {
    const grower *g = pass->grower;
    int64_t count = 0;
    for (int64_t task = 0; task < tasks; task++)
        for (int64_t m = 0; m < pass->counts[task]; m++) {
            int32_t i = pass->movers[task * (CHOOSING_ROWS + LANES) + m];
            int32_t from = g->choices[0][i], to = g->choices[1][i];
            if (from >= 0 && g->sizes[from] == 1)
                continue;
            if (from >= 0) {
                g->sizes[from]--;
                g->choices[1][i] = from;
                g->margins[i] = -g->margins[i];
            }
            g->sizes[to]++;
            g->choices[0][i] = to;
            pass->transfers[count++] = (transfer){i, from, to};
        }
    pass->transfer_count = count;
}

static void transfer_task(void *context, int64_t owner, int thread) {
    const batch_sweep *pass = context;
    const grower *g = pass->grower;
    int64_t first = g->k * owner / pass->owners, end = g->k * (owner + 1) / pass->owners;
    int32_t *touched = own(pass->touched, thread), count = 0;
    for (int64_t m = 0; m < pass->transfer_count; m++) {
        transfer t = pass->transfers[m];
        for (int leaving = 0; leaving < 2; leaving++) {
            int32_t j = leaving ? t.from : t.to;
            if (j < first || j >= end)
                continue;
            count_row(g, t.row, j, leaving ? -1 : 1);
            touched[count] = j;
            count += pass->stamps[j] != pass->stamp;
            pass->stamps[j] = pass->stamp;
        }
    }
    for (int32_t at = 0; at < count; at++)
        recode_cluster(g, touched[at], thread);
}

/* Sweeps the active rows some times, while the temperature falls evenly by `cooling` a sweep. */
static void sweep_batches(grower *g, int sweeps, float temperature, float cooling) {
    kf_job *job = g->job;
    int batches = g->active < FEW_ROWS_A_CENTRE * g->k ? BATCHES_OF_FEW : BATCHES;
    int64_t size = round_up(parts_of(g->active, batches), 16);
    int64_t work = size * (g->x.words + 16) * SHORT_LIST;
    int64_t most_tasks = parts_of(size, CHOOSING_ROWS);
    batch_sweep pass = {g, .owners = job->threads};
    pass.movers = SCRATCH(job, int32_t, most_tasks *(CHOOSING_ROWS + LANES));
    pass.counts = SCRATCH(job, int32_t, most_tasks);
    pass.transfers = SCRATCH(job, transfer, size);
    pass.touched = take_per_thread(job, g->k / pass.owners + 2, sizeof(int32_t));
    pass.stamps = TAKE_ZEROED(job, &job->scratch, int32_t, g->k);
    for (int sweep = 0; sweep < sweeps; sweep++) {
        pass.temperature = fmaxf(temperature - cooling * (float)sweep, 0);
        pass.seed = next_seed(g);
        int64_t moved = 0;
        for (int64_t batch = 0; batch < parts_of(g->active, size); batch++) {
            pass.batch = span_of(batch, size, g->active);
            pass.stamp++;
            int64_t tasks = parts_of(pass.batch.count, CHOOSING_ROWS);
            run_tasks(job, work, tasks, choose_task, &pass);
            if (failed(job))
                return;
            accept_moves(&pass, tasks);
            moved += pass.transfer_count;
            run_tasks(job, pass.transfer_count * 32 * g->x.words, pass.owners, transfer_task,
                      &pass);
        }
        if (moved == 0)
            break;
    }
}
