/* This file sets a thread's floating-point mode: how it rounds, and whether it flushes tiny numbers
 * to zero.
 *
 * The kernels' error bounds and exact sums hold only in IEEE 754's default mode, but a caller may
 * have set another. These functions use the control register directly, because fesetenv also
 * reloads the x87 unit, which takes as long as a small kernel. */
#pragma once

#include <stdint.h>

typedef uint64_t kf_float_mode;

/* `kf_swap_float_mode` sets the calling thread's mode, and returns the one that it had. */
static inline kf_float_mode kf_swap_float_mode(kf_float_mode mode) {
#if defined(__x86_64__)
    /* The low six bits record past exceptions, and are no part of the mode. */
    kf_float_mode before = __builtin_ia32_stmxcsr() & ~0x3Fu;
    if (before != mode)
        __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
    kf_float_mode before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    if (before != mode)
        __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
    kf_float_mode before = mode;
#endif
    return before;
}

/* The default mode rounds to nearest, keeps subnormal numbers and traps no exception. */
#if defined(__x86_64__)
enum { KF_DEFAULT_FLOAT_MODE = 0x1F80 };
#else
enum { KF_DEFAULT_FLOAT_MODE = 0 };
#endif
