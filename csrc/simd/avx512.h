/* These helpers use AVX-512 F, BW, DQ and VL, with VNNI if KF_VNNI is set. See vector.h for the
 * contract. */
#ifdef KF_EMULATE_AVX512
#include "emulated_avx512.h"
#else
#include <immintrin.h>
#endif

/* The tile's 16 sums, 2 vectors of centres, a broadcast and a product take 20 of 32 registers. */
enum { TILE_ROWS = 8, TILE_VECTORS = 2 };

INLINE vf vmin(vf a, vf b) { return _mm512_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE vf vsqrt(vf a) { return _mm512_sqrt_ps(a); }
INLINE vf vfma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vd dmin(vd a, vd b) { return _mm512_min_pd(a, b); }
INLINE vd dmax(vd a, vd b) { return _mm512_max_pd(a, b); }
INLINE vd dsqrt(vd a) { return _mm512_sqrt_pd(a); }
INLINE vd dfma(vd a, vd b, vd c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vd exact_fma(vd a, vd b, vd c) { return dfma(a, b, c); }
INLINE unsigned bits_of(vi mask) { return _mm512_movepi32_mask((__m512i)mask); }

/* `compress` goes through a register, because compressing straight to memory is microcoded on Zen
 * 4. */
INLINE void compress(int32_t *to, vi values, vi mask) {
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi32((__mmask16)bits_of(mask), (__m512i)values));
}

INLINE vd widen_floats(const void *from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
INLINE vd widen_halves(const void *from) {
    return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128(from)));
}
INLINE vd widen_bytes(const void *from) {
    return _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from)));
}
INLINE vf narrow(vd a, vd b) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a)), _mm512_cvtpd_ps(b), 1);
}
INLINE void store_shorts(void *to, vi v) {
    _mm256_storeu_si256(to, _mm512_cvtsepi32_epi16((__m512i)v));
}
INLINE void store_bytes(void *to, vi v) { _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)v)); }

#ifdef KF_VNNI
#define VNNI_PREFIX ""
#define VNNI_INTRINSIC(name, sum, a, b) _mm512_##name##_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#include "vnni.h"
#else
enum { BYTE_BIAS = 0, FAST_BYTES = 0 };

INLINE vi dot_shorts(vi sum, vi a, vi b) {
    return sum + (vi)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

/* As on AVX2, a's sign moves to b so that the byte multiply cannot saturate. */
INLINE vi dot_bytes(vi sum, vi a, vi b) {
    __m512i signed_b = _mm512_mask_sub_epi8((__m512i)b, _mm512_movepi8_mask((__m512i)a),
                                            _mm512_setzero_si512(), (__m512i)b);
    __m512i pairs = _mm512_maddubs_epi16(_mm512_abs_epi8((__m512i)a), signed_b);
    return dot_shorts(sum, (vi)pairs, (vi)_mm512_set1_epi16(1));
}
#endif

static const vi EVEN_LANES = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};

INLINE vf evens(vf a, vf b, bool last) {
    (void)last;
    return _mm512_permutex2var_ps(a, (__m512i)EVEN_LANES, b);
}
INLINE vf odds(vf a, vf b, bool last) {
    (void)last;
    return _mm512_permutex2var_ps(a, (__m512i)(EVEN_LANES + 1), b);
}

INLINE vf lookup(const float *table, vi index) {
    return _mm512_permutexvar_ps((__m512i)index, _mm512_loadu_ps(table));
}
INLINE vi load_word(const int32_t *from) { return *from - (vi){0}; }

/* `transpose` separates the even lanes from the odd ones, in three rounds. */
INLINE void transpose(vd v[8]) {
    const vl even = {0, 2, 4, 6, 8, 10, 12, 14};
    UNROLLED(round, 3) {
        vd dealt[8];
        UNROLLED(i, 8)
            dealt[i] =
                _mm512_permutex2var_pd(v[i % 4 * 2], (__m512i)(even + i / 4), v[i % 4 * 2 + 1]);
        UNROLLED(i, 8)
            v[i] = dealt[i];
    }
}
