/* These helpers use AVX2 with FMA and F16C, and AVX-VNNI if KF_VNNI is set. See vector.h for the
 * contract. */
#include <immintrin.h>

/* The tile's 8 sums, 2 vectors of centres, a broadcast and a product take 12 of 16 registers. */
enum { TILE_ROWS = 4, TILE_VECTORS = 2 };

INLINE vf vmin(vf a, vf b) { return _mm256_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE vf vsqrt(vf a) { return _mm256_sqrt_ps(a); }
INLINE vf vfma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vd dmin(vd a, vd b) { return _mm256_min_pd(a, b); }
INLINE vd dmax(vd a, vd b) { return _mm256_max_pd(a, b); }
INLINE vd dsqrt(vd a) { return _mm256_sqrt_pd(a); }
INLINE vd dfma(vd a, vd b, vd c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vd exact_fma(vd a, vd b, vd c) { return dfma(a, b, c); }
INLINE unsigned bits_of(vi mask) { return (unsigned)_mm256_movemask_ps((vf)mask); }

/* For each mask, LANE_ORDER holds the numbers of its set bits, four bits each. */
#define PUSH(m, bit, rest) ((m) >> (bit) & 1 ? (rest) << 4 | (bit) : (rest))
#define NIBBLE(m, at) PUSH(m, at, PUSH(m, at + 1, PUSH(m, at + 2, PUSH(m, at + 3, 0u))))
#define ORDER(m) (NIBBLE(m, 0) | NIBBLE(m, 4) << 4 * __builtin_popcount((m) & 15))
#define ORDERS_4(m) ORDER(m), ORDER(m + 1), ORDER(m + 2), ORDER(m + 3)
#define ORDERS_16(m) ORDERS_4(m), ORDERS_4(m + 4), ORDERS_4(m + 8), ORDERS_4(m + 12)
#define ORDERS_64(m) ORDERS_16(m), ORDERS_16(m + 16), ORDERS_16(m + 32), ORDERS_16(m + 48)
static const uint32_t LANE_ORDER[] = {ORDERS_64(0), ORDERS_64(64), ORDERS_64(128), ORDERS_64(192)};

INLINE void compress(int32_t *to, vi values, vi mask) {
    vu order = (LANE_ORDER[bits_of(mask)] - (vu){0}) >> (vu){0, 4, 8, 12, 16, 20, 24, 28};
    _mm256_storeu_si256((void *)to, _mm256_permutevar8x32_epi32((__m256i)values, (__m256i)order));
}

INLINE vd widen_floats(const void *from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }

INLINE vd widen_halves(const void *from) {
    return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64(from)));
}

INLINE vd widen_bytes(const void *from) {
    int32_t four;
    memcpy(&four, from, sizeof four);
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(four)));
}

INLINE vf narrow(vd a, vd b) { return _mm256_set_m128(_mm256_cvtpd_ps(b), _mm256_cvtpd_ps(a)); }

INLINE __m128i as_shorts(vi v) {
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v),
                           _mm256_extracti128_si256((__m256i)v, 1));
}
INLINE void store_shorts(void *to, vi v) { _mm_storeu_si128(to, as_shorts(v)); }
INLINE void store_bytes(void *to, vi v) {
    __m128i low = _mm_and_si128(as_shorts(v), _mm_set1_epi16(255));
    _mm_storel_epi64(to, _mm_packus_epi16(low, low));
}

#ifdef KF_VNNI
#define VNNI_PREFIX "%{vex%} "
#define VNNI_INTRINSIC(name, sum, a, b)                                                            \
    _mm256_##name##_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b)
#include "vnni.h"
#else
enum { BYTE_BIAS = 0, FAST_BYTES = 0 };

INLINE vi dot_shorts(vi sum, vi a, vi b) {
    return sum + (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

/* The byte multiply wants one side unsigned and saturates. With a's sign moved to b, a pair of
 * products is at most 2 * 127 * 127, which fits. */
INLINE vi dot_bytes(vi sum, vi a, vi b) {
    __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)a), _mm256_sign_epi8((__m256i)b, (__m256i)a));
    return dot_shorts(sum, (vi)pairs, (vi)_mm256_set1_epi16(1));
}
#endif

/* Only the last level crosses the 128-bit halves. */
INLINE vf evens(vf a, vf b, bool last) {
    return last ? _mm256_permute2f128_ps(a, b, 0x20) : _mm256_shuffle_ps(a, b, 0x88);
}
INLINE vf odds(vf a, vf b, bool last) {
    return last ? _mm256_permute2f128_ps(a, b, 0x31) : _mm256_shuffle_ps(a, b, 0xdd);
}

INLINE vf lookup(const float *table, vi index) {
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)index);
}

/* On Zen the float broadcast is a plain load, while the integer one takes a vector unit too. */
INLINE vi load_word(const int32_t *from) { return (vi)_mm256_broadcast_ss((const void *)from); }

INLINE void transpose(vd v[4]) {
    vd low = _mm256_unpacklo_pd(v[0], v[1]), high = _mm256_unpackhi_pd(v[0], v[1]);
    vd next_low = _mm256_unpacklo_pd(v[2], v[3]), next_high = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_permute2f128_pd(low, next_low, 0x20);
    v[1] = _mm256_permute2f128_pd(high, next_high, 0x20);
    v[2] = _mm256_permute2f128_pd(low, next_low, 0x31);
    v[3] = _mm256_permute2f128_pd(high, next_high, 0x31);
}
