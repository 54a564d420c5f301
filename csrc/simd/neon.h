/* These helpers use NEON on 64-bit Arm, with the dot product extension if KF_DOTPROD is set. See
 * vector.h for the contract. */
#include <arm_neon.h>

/* The tile's 16 sums, 4 vectors of centres, a broadcast and two products take 23 of 32
 * registers. */
enum { TILE_ROWS = 4, TILE_VECTORS = 4, BYTE_BIAS = 0, FAST_BYTES = 1 };

INLINE vf vmin(vf a, vf b) { return vminnmq_f32(a, b); }
INLINE vf vmax(vf a, vf b) { return vmaxnmq_f32(a, b); }
INLINE vf vsqrt(vf a) { return vsqrtq_f32(a); }
INLINE vf vfma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vd dmin(vd a, vd b) { return vminnmq_f64(a, b); }
INLINE vd dmax(vd a, vd b) { return vmaxnmq_f64(a, b); }
INLINE vd dsqrt(vd a) { return vsqrtq_f64(a); }
INLINE vd dfma(vd a, vd b, vd c) { return vfmaq_f64(c, a, b); }
INLINE vd exact_fma(vd a, vd b, vd c) { return dfma(a, b, c); }
INLINE unsigned bits_of(vi mask) { return (unsigned)vaddvq_s32(mask & (vi){1, 2, 4, 8}); }

INLINE vd widen_floats(const void *from) {
    return vcvt_f64_f32(vreinterpret_f32_u8(vld1_u8(from)));
}
INLINE vd widen_halves(const void *from) {
    uint32_t pair;
    memcpy(&pair, from, sizeof pair);
    return vcvt_f64_f32(vget_low_f32(vcvt_f32_f16(vreinterpret_f16_u32(vdup_n_u32(pair)))));
}
INLINE vf narrow(vd a, vd b) { return vcvt_high_f32_f64(vcvt_f32_f64(a), b); }
INLINE void store_shorts(void *to, vi v) { vst1_s8(to, vreinterpret_s8_s16(vmovn_s32(v))); }

INLINE vi dot_shorts(vi sum, vi a, vi b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

INLINE vi dot_bytes(vi sum, vi a, vi b) {
    int8x16_t x = (int8x16_t)a, y = (int8x16_t)b;
#ifdef KF_DOTPROD
    return vdotq_s32(sum, x, y);
#else
    /* A pair of products is at most 2 * 127 * 127, which fits 16 bits. */
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
    return vpadalq_s16(sum, pairs);
#endif
}

#include "four_lanes.h"
