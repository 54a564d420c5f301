/* This file scores every row against every centre on the tensor cores, and labels the rows that
 * have only one candidate. The scores never leave the registers.
 *
 * A block of threads takes BLOCK_ROWS rows at a time. Its last warp copies rows and tiles of
 * centres into two rings, a run of steps to a slot. Every four of the other warps score 64 of the
 * rows. */
#pragma once

#include "candidates.cuh"
#include "ring.cuh"

enum { SCORING_WARPS = BLOCK_ROWS / 16, LONGEST_RUN = 5 };
enum { ROW_STEP = BLOCK_ROWS * STEP_BYTES, CENTRE_STEP = TILE_CENTRES * STEP_BYTES };

struct screen_plan {
    int64_t steps, run, tiles, row_slots, centre_slots;
    int64_t rows_stay; /* whether rows stay in their ring while all the tiles pass */
    int64_t number_mask;
    const char *centres;
};

INLINE void feed(const screen_plan &plan, const char *packed, int blocks, ring rows, ring centres) {
    int steps = plan.steps, run = plan.run;
    for (int64_t block = blockIdx.x; block < blocks; block += gridDim.x)
        for (int64_t tile = 0; tile < plan.tiles; tile++)
            for (int step = 0; step < steps; step += run) {
                int count = lesser(run, steps - step);
                if (tile == 0 || !plan.rows_stay)
                    rows.fill(packed + (block * steps + step) * ROW_STEP, count * ROW_STEP);
                centres.fill(plan.centres + (tile * steps + step) * CENTRE_STEP,
                             count * CENTRE_STEP);
            }
    finish_copies();
}

/* The compiler overlaps steps only if it knows how many there are. */
template <int MOST>
INLINE void multiply_run(float (&sums)[64], bool onto, int steps, uint32_t rows, uint32_t centres) {
    if (MOST == 1 || steps == MOST)
        multiply<MOST>(sums, onto, rows, ROW_STEP, centres, CENTRE_STEP);
    else if constexpr (MOST > 1)
        multiply_run<MOST - 1>(sums, onto, steps, rows, centres);
}

INLINE void score_block(const screen_plan &plan, int warp, ring &rows, ring &centres,
                        top_scores (&top)[2]) {
    int steps = plan.steps, run = plan.run, tiles = plan.tiles;
    const ring first_slot = rows;
    float sums[64];
    top[0].clear();
    top[1].clear();
    for (int tile = 0; tile < tiles; tile++) {
        bool keep = plan.rows_stay && tile < tiles - 1;
        for (int step = 0; step < steps; step += run) {
            uint32_t own_rows = rows.open() + warp / 4 * 64 * STEP_BYTES;
            multiply_run<LONGEST_RUN>(sums, step > 0, lesser(run, steps - step), own_rows,
                                      centres.open());
            rows.close(keep);
            centres.close(false);
        }
        if (keep)
            rows = first_slot;
        UNROLLED(which, 2)
            top[which].enter(sums, which, tile, plan.number_mask);
    }
}

/* `screen_rows` gives each of `count` rows a label, or says where the arbiter must look. */
extern "C" __global__ void __launch_bounds__((SCORING_WARPS + 1) * WARP, 1)
    screen_rows(screen_plan plan, const uint32_t *centre_extremes, const char *packed,
                const uint32_t *sizes, int64_t count, int32_t *found, shortlist *shortlists) {
    uint32_t base = shared_memory(), run = plan.run;
    ring rows = {base, base + 2 * RING_BARRIER_BYTES, (uint32_t)plan.row_slots, run * ROW_STEP};
    ring centres = {base + RING_BARRIER_BYTES, rows.memory + rows.slots * rows.slot_bytes,
                    (uint32_t)plan.centre_slots, run * CENTRE_STEP};
    if (threadIdx.x == 0) {
        rows.start(SCORING_WARPS);
        centres.start(SCORING_WARPS);
        publish_barriers();
    }
    __syncthreads();
    int blocks = (count + BLOCK_ROWS - 1) / BLOCK_ROWS, quarter = threadIdx.x % 4;
    /* The shuffle shows the compiler that a warp takes one branch, so it overlaps the steps. */
    int warp = __shfl_sync(~0u, (int)threadIdx.x / WARP, 0);
    if (warp == SCORING_WARPS)
        return feed(plan, packed, blocks, rows, centres);

    const float extremes[] = {__uint_as_float(centre_extremes[0]),
                              __uint_as_float(centre_extremes[1])};
    for (int block = blockIdx.x; block < blocks; block += gridDim.x) {
        /* Even threads find the limit for their first row, and odd ones for their second. */
        int first = block * BLOCK_ROWS + warp * 16 + threadIdx.x % WARP / 4;
        uint32_t size = sizes[lesser(first + quarter % 2 * 8, (int)count - 1)];
        top_scores top[2];
        score_block(plan, warp, rows, centres, top);
        float best[] = {top[0].best(plan.number_mask), top[1].best(plan.number_mask)};
        float own = score_limit(quarter % 2 ? best[1] : best[0], size, extremes, plan.steps);
        float other = exchange<WARP>(own, 1);
        UNROLLED(which, 2) {
            int i = first + 8 * which;
            float limit = quarter % 2 == which ? own : other;
            shortlist list = top[which].under(limit, plan.number_mask);
            int mine = __popc(list.places) * list.groups, all = mine + exchange<WARP>(mine, 1);
            all += exchange<WARP>(all, 2);
            if (i >= count)
                continue;
            if (!(limit < INFINITY))
                found[i] = ALL_CANDIDATES;
            else if (all > 1) {
                found[i] = SOME_CANDIDATES;
                shortlists[4 * i + quarter] = list;
            } else if (mine)
                found[i] = centre_at(list.group[0], __ffs(list.places) - 1, quarter);
        }
    }
}
