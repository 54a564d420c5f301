/* This file says when costs can be compared, and how ties are broken. The includer supplies INLINE
 * and the types. */
#pragma once

#define LEAST_COST 0x1p-900
#define GREATEST_COST 0x1p1000

/* `well_scaled` returns whether overflow and underflow took nothing from a cost. */
INLINE bool well_scaled(double cost) { return cost >= LEAST_COST && cost <= GREATEST_COST; }

/* `zoom_for` returns the factor to multiply distances by when the least cost is not well scaled. */
INLINE double zoom_for(double least) { return least < 1 ? 0x1p64 : 0x1p-64; }

/* `scramble` is the finaliser of SplitMix64. Saved models rely on ties falling the same way in
 * every release. */
INLINE uint64_t scramble(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

INLINE uint64_t hash_with(uint64_t bits, int64_t index) {
    return scramble(bits + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15);
}

/* A row's hash is the sum of `hash_value` over its columns. */
INLINE uint64_t hash_value(double value, int64_t column) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value != 0 ? hash_with(bits, column) : 0;
}
