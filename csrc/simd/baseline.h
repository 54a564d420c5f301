/* These helpers are portable C for any CPU. See vector.h for the contract. */

enum { TILE_ROWS = 4, TILE_VECTORS = 2, BYTE_BIAS = 0, FAST_BYTES = 0 };

#define LANEWISE(type, count, value)                                                               \
    type result = {0};                                                                             \
    UNROLLED(i, count)                                                                             \
        result[i] = value;                                                                         \
    return result

INLINE vf vmin(vf a, vf b) { return (vf)(((a < b) & (vi)a) | (~(a < b) & (vi)b)); }
INLINE vf vmax(vf a, vf b) { return (vf)(((a > b) & (vi)a) | (~(a > b) & (vi)b)); }
INLINE vf vsqrt(vf a) { LANEWISE(vf, LANES, sqrtf(a[i])); }
INLINE vf vfma(vf a, vf b, vf c) { return a * b + c; }
INLINE vd dmin(vd a, vd b) { LANEWISE(vd, DOUBLES, a[i] < b[i] ? a[i] : b[i]); }
INLINE vd dmax(vd a, vd b) { LANEWISE(vd, DOUBLES, a[i] > b[i] ? a[i] : b[i]); }
INLINE vd dsqrt(vd a) { LANEWISE(vd, DOUBLES, sqrt(a[i])); }
INLINE vd dfma(vd a, vd b, vd c) { return a * b + c; }
INLINE vd exact_fma(vd a, vd b, vd c) { LANEWISE(vd, DOUBLES, fma(a[i], b[i], c[i])); }

INLINE unsigned bits_of(vi mask) {
    vi bits = mask & (vi){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
}

INLINE vd widen_floats(const void *from) {
    float pair[DOUBLES];
    memcpy(pair, from, sizeof pair);
    return (vd){pair[0], pair[1]};
}

/* Moves the fields of each float16 to their places in a double, whose exponent has a bias 1008
 * greater. A subnormal value is read with the least normal exponent, less its implied leading 1. */
INLINE vd widen_halves(const void *from) {
    const uint64_t bias = UINT64_C(1008) << 52;
    uint16_t pair[DOUBLES];
    memcpy(pair, from, sizeof pair);
    vul bits = {pair[0], pair[1]}, exponent = bits & 0x7c00, size = ((bits & 0x7fff) << 42) + bias;
    size += (vul)(exponent == 0x7c00) & bias; /* These are infinities and NaNs. */
    vul subnormal = (vul)((vd)(size + (UINT64_C(1) << 52)) - 0x1p-14), small = (vul)(exponent == 0);
    return (vd)((subnormal & small) | (size & ~small) | (bits & 0x8000) << 48);
}

INLINE vf narrow(vd a, vd b) { return (vf){(float)a[0], (float)a[1], (float)b[0], (float)b[1]}; }

INLINE void store_shorts(void *to, vi v) {
    int16_t shorts[] = {(int16_t)v[0], (int16_t)v[1], (int16_t)v[2], (int16_t)v[3]};
    memcpy(to, shorts, sizeof shorts);
}

INLINE vi signed_part(vi v, int part, int bits) {
    return (vi)((vu)v << (32 - bits * (part + 1))) >> (32 - bits);
}

INLINE vi dot_shorts(vi sum, vi a, vi b) {
    UNROLLED(part, 2)
        sum += signed_part(a, part, 16) * signed_part(b, part, 16);
    return sum;
}

INLINE vi dot_bytes(vi sum, vi a, vi b) {
    UNROLLED(part, 4)
        sum += signed_part(a, part, 8) * signed_part(b, part, 8);
    return sum;
}

#include "four_lanes.h"
