/* A tally is a sum of non-negative doubles that does not depend on their order. A value belongs to
 * the band of 32 exponents it lies in, and each band is summed in integers. Of the bands that share
 * a slot only the highest is kept, which drops less than 2^-96 of the total for each value. */
#pragma once

enum { BANDS = 64, BAND_SLOTS = 4 };

__extension__ typedef unsigned __int128 band_sum;

typedef struct {
    band_sum sums[BAND_SLOTS];
    int32_t bands[BAND_SLOTS];
} tally;

/* Infinity has the top exponent, and comes out of tally_total as infinity again. */
INLINE int32_t band_of(double value, band_sum *amount) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t exponent = bits >> 52 & 2047;
    uint64_t digits = (bits & ((1ULL << 52) - 1)) + (exponent ? 1ULL << 52 : bits);
    *amount = (band_sum)digits << (exponent & 31);
    return (int32_t)(exponent >> 5);
}

INLINE void add_to_band(tally *t, int32_t band, band_sum amount) {
    int slot = band & (BAND_SLOTS - 1);
    if (__builtin_expect(band != t->bands[slot], 0)) {
        if (band < t->bands[slot])
            return;
        t->bands[slot] = band;
        t->sums[slot] = 0;
    }
    t->sums[slot] += amount;
}

INLINE double tally_total(const tally *t) {
    double total = 0;
    for (int slot = 0; slot < BAND_SLOTS; slot++)
        if (t->sums[slot])
            total += ldexp((double)t->sums[slot], 32 * t->bands[slot] - 1075);
    return total;
}
