/* These dot products use VNNI at either width. The includer names the intrinsics, and the prefix
 * that picks the instructions' encoding. */

/* vpdpbusd takes its first bytes unsigned, so rows are stored plus 128. */
enum { BYTE_BIAS = 128, FAST_BYTES = 1 };

#if defined(__clang__) || defined(KF_EMULATE_AVX512)
#define ACCUMULATE(name, sum, a, b) sum = (vi)VNNI_INTRINSIC(name, sum, a, b)
#else
/* With the intrinsics gcc 12 copies every sum on every step, at under half the speed. */
#define ACCUMULATE(name, sum, a, b)                                                                \
    __asm__(VNNI_PREFIX "vp" #name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#endif

INLINE vi dot_shorts(vi sum, vi a, vi b) {
    ACCUMULATE(dpwssd, sum, a, b);
    return sum;
}
INLINE vi dot_bytes(vi sum, vi a, vi b) {
    ACCUMULATE(dpbusd, sum, a, b);
    return sum;
}
