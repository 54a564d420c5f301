/* This file picks the builds of the kernels that this CPU runs. Each check names every feature that
 * meson.build compiles that build with. */
#include "kmeans.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

extern const kf_kernels kf_baseline, kf_avx2, kf_avxvnni, kf_avx512, kf_avx512vnni, kf_neon,
    kf_neondot;

#ifdef KF_ONLY_BUILD
/* A build for tests may hold one instruction set, which is known to run here. */
int kf_supported(const kf_kernels *found[KF_MAX_BUILDS]) {
    found[0] = &KF_ONLY_BUILD;
    return 1;
}
#else
int kf_supported(const kf_kernels *found[KF_MAX_BUILDS]) {
    int count = 0;
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    unsigned eax, ebx, ecx, edx; /* Older compilers cannot look up every feature by name. */
    bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
    bool avx2 = HAS("avx2") && HAS("fma") && f16c && HAS("bmi") && HAS("popcnt");
#ifdef KF_EMULATE_AVX512
    bool avx512 = avx2, vnni = avx2;
#else
    bool avx512 = avx2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
    bool vnni = avx512 && HAS("avx512vnni");
#endif
    if (vnni)
        found[count++] = &kf_avx512vnni;
#ifdef KF_WITH_AVXVNNI
    if (avx2 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & bit_AVXVNNI)
        found[count++] = &kf_avxvnni;
#endif
    if (avx512)
        found[count++] = &kf_avx512;
    if (avx2)
        found[count++] = &kf_avx2;
#elif defined(__aarch64__)
#if defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        found[count++] = &kf_neondot;
#elif defined(__ARM_FEATURE_DOTPROD)
    found[count++] = &kf_neondot;
#endif
    found[count++] = &kf_neon;
#endif
    found[count++] = &kf_baseline;
    return count;
}
#endif
