/* This file says what the screen's scores prove about a row. docs/gpu.md has the proof.
 *
 * Four threads share a row, and each sees 16 scores from every group of 64 centres. A thread keeps
 * the least score in each of the 16 places, and the three groups with the least scores. That takes
 * little more than one operation a score, and any centre under a limit lies in such a place and
 * group. */
#pragma once

#include "pack.cuh"

enum { PLACES = 16, GROUP = 4 * PLACES };
/* The screen gives one of these to a row that it cannot label. */
enum { SOME_CANDIDATES = -2, ALL_CANDIDATES = -3 };

/* A shortlist is one thread's share of a row's candidates: the marked places of up to two groups,
 * or of all. */
struct __align__(8) shortlist {
    uint16_t places, groups, group[2];
};

INLINE int centre_at(int group, int place, int quarter) {
    return group * GROUP + place / 2 * 8 + quarter * 2 + place % 2;
}

/* Any centre that is nearest, or ties, scores at most `score_limit`. The limit is infinite if the
 * screen cannot say. */
INLINE float score_limit(float best, uint32_t sizes, const float (&extremes)[2], int steps) {
    float length = __uint_as_float(sizes & 0xffff0000), error = __uint_as_float(sizes << 16);
    float radius = 1.25f * (length + rough_root(best)) + 0x1p-4f;
    float centre = fminf(radius, extremes[0]), span = length + centre + 0x1p-4f;
    float slack = error + fminf(extremes[1], 0x1.1p-11f * centre + 0x1p-16f);
    /* Tensor cores cut each term of a step to 24 bits of the largest. */
    float uncertainty = steps * 0x1.4p-18f * (length + 0x1p-6f) * (centre + 0x1p-6f) +
                        0x1p-18f * span * span + 0x1p-16f;
    float distance = rough_root(best + uncertainty) + 2 * slack;
    return radius < LONGEST ? (distance * distance + uncertainty) * (1 + 0x1p-18f) : INFINITY;
}

/* Scores are compared as integers. That misorders only negative ones, and no limit is negative. */
struct top_scores {
    int places[PLACES];
    int groups[3]; /* ascending, with the group's number in the low bits */

    __device__ __forceinline__ void clear() {
        UNROLLED(place, PLACES)
            places[place] = 0x7f000000;
        groups[2] = 0x7f000000;
        groups[1] = 0x7f000000;
        groups[0] = 0x7f000000;
    }

    __device__ __forceinline__ void enter(const float (&sums)[64], int which_row, int tile,
                                          int number_mask) {
        auto score = [&](int half, int place) {
            return __float_as_int(sums[32 * half + place / 2 * 4 + 2 * which_row + place % 2]);
        };
        UNROLLED(place, PLACES)
            places[place] = __vimin3_s32(places[place], score(0, place), score(1, place));
        UNROLLED(half, 2) {
            int threes[5];
            UNROLLED(at, 5)
                threes[at] =
                    __vimin3_s32(score(half, at), score(half, at + 5), score(half, at + 10));
            int least = lesser(__vimin3_s32(threes[0], threes[1], threes[2]),
                               __vimin3_s32(threes[3], threes[4], score(half, 15)));
            int entry = (least & ~number_mask) | (2 * tile + half);
            UNROLLED(rank, 3) {
                int before = groups[rank];
                groups[rank] = lesser(before, entry);
                entry = greater(before, entry);
            }
        }
    }

    /* `best` returns a number that is at least the row's best score, and at least 0. The whole warp
     * must call it. */
    __device__ __forceinline__ float best(int number_mask) const {
        int least = lesser(groups[0], exchange<WARP>(groups[0], 1));
        least = lesser(least, exchange<WARP>(least, 2));
        return __int_as_float(greater(least | number_mask, 0));
    }

    __device__ __forceinline__ shortlist under(float limit, int number_mask) const {
        int marks = 0, count = 0, bits = __float_as_int(limit);
        UNROLLED(place, PLACES)
            marks |= places[place] <= bits ? 1 << place : 0;
        UNROLLED(rank, 3)
            count += groups[rank] <= (bits | number_mask);
        return {(uint16_t)marks,
                (uint16_t)count,
                {(uint16_t)(groups[0] & number_mask), (uint16_t)(groups[1] & number_mask)}};
    }
};
