/* This file says how the GPU's threads share rows. Every kernel includes it. */
#pragma once

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#define INFINITY __int_as_float(0x7f800000)
#define __extension__
#include "instructions.cuh"
#endif

#define INLINE static __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

typedef double vd;
INLINE vd dall(double x) { return x; }
INLINE vd dload(const double *from) { return *from; }
INLINE vd exact_fma(vd a, vd b, vd c) { return fma(a, b, c); }

#include "bins.h"
#include "tally.h"
#include "ties.h"

/* A team is the threads that read one row: 8, or 1 where rows are narrow. */
enum { WARP = 32, THREADS = 256, TEAM = KF_TEAM };

template <class T> INLINE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T greater(T a, T b) { return a > b ? a : b; }

INLINE int64_t thread_number() { return (int64_t)blockIdx.x * THREADS + threadIdx.x; }
INLINE int64_t thread_count() { return (int64_t)gridDim.x * THREADS; }
INLINE int teammate() { return threadIdx.x % TEAM; }

/* `FOR_EACH` deals out the numbers below n to groups of `size` threads. */
#define FOR_EACH(i, n, size)                                                                       \
    for (int64_t i = thread_number() / (size); i < (n); i += thread_count() / (size))
#define FOR_COLUMNS(j, d) _Pragma("unroll 4") for (int j = teammate(); j < (int)(d); j += TEAM)

/* `exchange` returns the value of the thread whose number differs by `bits`. All SIZE threads of
 * the group must call it. */
template <int SIZE, class T> INLINE T exchange(T value, int bits) {
    unsigned group = (~0u >> (WARP - SIZE)) << (threadIdx.x % WARP / SIZE * SIZE);
    return __shfl_xor_sync(group, value, bits);
}

/* `fold` combines by halves, and gives every thread of the group the result. */
template <int SIZE, class T, class Combine> INLINE T fold(T value, Combine combine) {
#pragma unroll
    for (int bits = SIZE / 2; bits; bits /= 2)
        value = combine(value, exchange<SIZE>(value, bits));
    return value;
}

template <int SIZE, class T> INLINE T sum_over(T value) {
    return fold<SIZE>(value, [](T a, T b) { return a + b; });
}

template <int SIZE, class T> INLINE T greatest_over(T value) {
    return fold<SIZE>(value, [](T a, T b) { return greater(a, b); });
}

/* `sum_over_block` adds in a fixed order. Only the block's first thread gets the sum. */
INLINE double sum_over_block(double value) {
    __shared__ double warps[THREADS / WARP];
    value = sum_over<WARP>(value);
    __syncthreads();
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = value;
    __syncthreads();
    for (int warp = 1; warp < THREADS / WARP && threadIdx.x == 0; warp++)
        value += warps[warp];
    return value;
}

/* `sum_in_order` returns a team's sum of term(j), in the order of the CPU's SUM_IN_ORDER. */
template <class Term> INLINE double sum_in_order(int64_t d, Term term) {
    double sums[8 / TEAM] = {};
    if constexpr (TEAM == 8) {
#pragma unroll 8
        for (int j = teammate(); j < (int)d; j += TEAM)
            sums[0] += term(j);
        return sum_over<TEAM>(sums[0]);
    } else {
        UNROLLED(j, 8)
            sums[j] = j < d ? term(j) : 0;
        return ((sums[0] + sums[4]) + (sums[2] + sums[6])) +
               ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    }
}
