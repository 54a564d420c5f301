/* Lets a CPU with only AVX2 run the AVX-512 builds, through SIMDe's portable intrinsics. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* What SIMDe 0.7 lacks or misnames. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
typedef int32_t eight_ints __attribute__((vector_size(32)));
typedef int8_t sixteen_bytes __attribute__((vector_size(16)));
#undef _mm512_cvtps_pd
#undef _mm512_cvtepi32_pd
#undef _mm512_cvtpd_ps
#undef _mm512_cvtepi32_epi8
#define _mm512_cvtps_pd(a) __builtin_convertvector(a, vd)
#define _mm512_cvtepi32_pd(a) __builtin_convertvector((eight_ints)(a), vd)
#define _mm512_cvtpd_ps(a) __builtin_convertvector((vd)(a), __m256)
#define _mm512_cvtepi32_epi8(a) ((__m128i) __builtin_convertvector((vi)(a), sixteen_bytes))
#define __m512i simde__m512i
#define __mmask16 simde__mmask16
