/* This file rounds rows and centres to float16, so that a row's dot product with a centre is their
 * cost.
 *
 * A row x becomes (x, |x|^2, 1) and a centre c becomes (-2 c, 1, |c|^2), where each norm takes two
 * of the last four columns. Vectors are stored in blocks, a step of 16 columns after another. A
 * step holds each 8 vectors' first 8 columns and then their others, as the tensor cores read
 * them. */
#pragma once

#include "centres.cuh"

enum { BLOCK_ROWS = 192, TILE_CENTRES = 128, STEP_BYTES = 32 };

/* Only vectors shorter than this are screened. Their costs stay under the cost that stands for no
 * centre. */
#define LONGEST 0x1p14f
/* A norm is stored as multiples of these. */
#define COARSE 0x1p15f
#define FINE 0x1p4f

struct frame {
    const double *origin;
    double scale;
    int64_t steps;
};

struct __align__(16) piece {
    uint16_t halves[8];
};

struct rounding {
    double norm; /* the rounded vector's squared length */
    float error; /* at least its distance from the true one */
};

template <int BLOCK> INLINE piece *piece_at(piece *packed, int64_t steps, int64_t i, int part) {
    int place = i % BLOCK;
    return packed + (i / BLOCK * steps + part / 2) * 2 * BLOCK + place / 8 * 16 + part % 2 * 8 +
           place % 8;
}

/* A group of SIZE threads packs `factor` times a vector. */
template <int SIZE, int BLOCK, class T>
INLINE rounding pack_vector(vector<T> x, frame f, float factor, piece *packed, int64_t i) {
    double norm = 0;
    float residual_squares = 0;
    for (int part = threadIdx.x % SIZE; part < 2 * f.steps; part += SIZE) {
        piece out;
        float values[8], squares = 0;
        UNROLLED(at, 8) {
            int j = 8 * part + at;
            values[at] = j < x.d && factor != 0 ? (float)((x[j] - f.origin[j]) * f.scale) : 0;
        }
        UNROLLED(at, 8) {
            float rounded = from_half(to_half(values[at])), residual = values[at] - rounded;
            out.halves[at] = to_half(factor * rounded);
            squares = fmaf(rounded, rounded, squares);
            residual_squares = fmaf(residual, residual, residual_squares);
        }
        norm += squares;
        *piece_at<BLOCK>(packed, f.steps, i, part) = out;
    }
    norm = sum_over<SIZE>(norm);
    return {norm,
            1.01f * sqrtf(sum_over<SIZE>(residual_squares)) + 0x1p-22f * sqrtf(norm) + 0x1p-40f};
}

/* In `pack_norm`, the thread that wrote the last piece adds the norm. A row's norm comes first. */
template <int SIZE, int BLOCK>
INLINE void pack_norm(float norm, bool first, int64_t steps, piece *packed, int64_t i) {
    if (threadIdx.x % SIZE != (2 * steps - 1) % SIZE)
        return;
    uint16_t coarse = to_half(norm / COARSE);
    uint16_t fine = to_half((norm - from_half(coarse) * COARSE) / FINE);
    uint64_t parts = coarse | (uint64_t)fine << 16;
    uint64_t units = to_half(COARSE) | (uint64_t)to_half(FINE) << 16;
    uint64_t last = first ? parts | units << 32 : units | parts << 32;
    memcpy(piece_at<BLOCK>(packed, steps, i, 2 * steps - 1)->halves + 4, &last, sizeof last);
}

/* `upper_half` returns the upper 16 bits of a float that is no less than `value`. */
INLINE uint32_t upper_half(float value) { return (__float_as_uint(value) >> 16) + 1; }

/* `sizes` get each row's length and error. The length is infinite if the screen cannot judge it. */
KERNEL pack_rows(matrix m, int64_t first, int64_t count, frame f, piece *packed, uint32_t *sizes) {
    FOR_EACH(i, count, 4) {
        row x = row_of(m, first + i);
        rounding r = pack_vector<4, BLOCK_ROWS>(x, f, 1, packed, i);
        pack_norm<4, BLOCK_ROWS>(r.norm, true, f.steps, packed, i);
        bool screened = r.norm < LONGEST * LONGEST && !(m.units && x.unit.largest == 0);
        if (threadIdx.x % 4 == 0)
            sizes[i] = screened ? upper_half(1.001f * sqrtf(r.norm)) << 16 | upper_half(r.error)
                                : __float_as_uint(INFINITY);
    }
}

/* `has_earlier_duplicate` returns whether a centre of lower index is the same. A whole warp must
 * call it. */
INLINE bool has_earlier_duplicate(centre_set set, int64_t d, int64_t j) {
    int duplicates = 0;
    uint64_t hash = set.hashes[j];
#pragma unroll 8
    for (int64_t other = threadIdx.x % WARP; other < j; other += WARP)
        if (set.hashes[other] == hash && !duplicates) {
            duplicates = 1;
            for (int64_t column = 0; column < d; column++)
                duplicates &= set.values[other * d + column] == set.values[j * d + column];
        }
    return sum_over<WARP>(duplicates) > 0;
}

/* Duplicate centres count once, so the later ones are marked. They, far centres and padding get the
 * cost that stands for no centre. The others' greatest length and error go to the set's extremes.
 * `packed` may be NULL. */
KERNEL pack_centres(centre_set set, int64_t d, frame f, piece *packed, bool *duplicates) {
    FOR_EACH(j, (set.k + TILE_CENTRES - 1) / TILE_CENTRES * TILE_CENTRES, WARP) {
        bool real = j < set.k && !has_earlier_duplicate(set, d, j);
        duplicates[j] = !real;
        if (!packed)
            continue;
        vector<double> c = doubles_at(set.values + j * d, d);
        rounding r = pack_vector<WARP, TILE_CENTRES>(c, f, real ? -2 : 0, packed, j);
        if (!(r.norm < LONGEST * LONGEST)) {
            real = false;
            pack_vector<WARP, TILE_CENTRES>(c, f, 0, packed, j);
        }
        pack_norm<WARP, TILE_CENTRES>(real ? r.norm : 65504 * COARSE, false, f.steps, packed, j);
        if (real && threadIdx.x % WARP < 2)
            atomicMax(set.extremes + threadIdx.x % WARP,
                      __float_as_uint(threadIdx.x % WARP ? r.error : 1.001f * sqrtf(r.norm)));
    }
}
