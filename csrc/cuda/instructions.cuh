/* This file wraps the instructions that CUDA C++ has no words for: float16, barriers in shared
 * memory, copies that run on their own, and the tensor cores. They need compute capability 8.0. */
#pragma once

#define INSTRUCTION static __device__ __forceinline__

INSTRUCTION uint16_t to_half(float value) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

INSTRUCTION float from_half(uint16_t half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

/* `rough_root` is within 2^-22 of the square root. */
INSTRUCTION float rough_root(float value) {
    asm("sqrt.approx.f32 %0, %0;" : "+f"(value));
    return value;
}

/* Addresses in shared memory are 32-bit numbers. */
INSTRUCTION uint32_t shared_memory() {
    extern __shared__ __align__(128) char memory[];
    return (uint32_t)__cvta_generic_to_shared(memory);
}

/* A barrier takes 8 bytes. It flips its phase each time that `count` threads have arrived. */
INSTRUCTION void start_barrier(uint32_t barrier, int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

INSTRUCTION void arrive(uint32_t barrier) {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(barrier)
                 : "memory");
}

#if __CUDA_ARCH__ >= 900
#define TEST_PHASE "mbarrier.try_wait.parity.shared.b64"
#else
#define TEST_PHASE "mbarrier.test_wait.parity.shared.b64"
#endif

INSTRUCTION void await_end_of(uint32_t barrier, uint32_t phase) {
    asm volatile("{ .reg .pred over; AGAIN: " TEST_PHASE
                 " over, [%0], %1; @!over bra AGAIN; }" ::"r"(barrier),
                 "r"(phase)
                 : "memory");
}

/* A warp starts a copy, which counts as COPIERS arrivals once it is done. */
#if __CUDA_ARCH__ >= 900
enum { COPIERS = 1 };

INSTRUCTION void start_copy(uint32_t to, const char *from, uint32_t bytes, uint32_t barrier) {
    if (threadIdx.x % 32 == 0)
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1], %2, [%3];" ::"r"(to),
                     "l"(from), "r"(bytes), "r"(barrier)
                     : "memory");
    __syncwarp();
}

INSTRUCTION void publish_barriers() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
INSTRUCTION void finish_copies() {}
#else
enum { COPIERS = 32 };

INSTRUCTION void start_copy(uint32_t to, const char *from, uint32_t bytes, uint32_t barrier) {
    for (uint32_t at = threadIdx.x % 32 * 16; at < bytes; at += 32 * 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + at), "l"(from + at)
                     : "memory");
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
    __syncwarp();
}

INSTRUCTION void publish_barriers() {}
INSTRUCTION void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif

/* Four warps add to `sums`, or to zero unless `onto`, the dot products of 64 rows and 128 centres
 * over some steps of 16 columns, laid out as in pack.cuh. Thread t of warp w gets in
 * sums[4 a + 2 b + c] that of row 16 w + t / 4 + 8 b and centre 8 a + 2 (t % 4) + c. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
INSTRUCTION uint64_t describe_matrix(uint32_t address) {
    return address >> 4 | (128ULL >> 4) << 16 | (256ULL >> 4) << 32;
}

#define FOUR(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)
#define ALL_SUMS SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)

template <int STEPS>
INSTRUCTION void multiply(float (&sums)[64], bool onto, uint32_t rows, int row_step,
                          uint32_t centres, int centre_step) {
    asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS::"memory");
#pragma unroll
    for (int step = 0; step < STEPS; step++, rows += row_step, centres += centre_step)
        asm volatile("{ .reg .pred onto; setp.ne.b32 onto, %66, 0;"
                     "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
                     "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
                     "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"
                     "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
                     "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
                     "}, %64, %65, onto, 1, 1, 0, 0; }"
                     : ALL_SUMS
                     : "l"(describe_matrix(rows)), "l"(describe_matrix(centres)),
                       "r"((int)onto | step));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : ALL_SUMS::"memory");
}
#else
/* `load_squares` loads 16 columns of sixteen vectors, as four squares of 8 x 8. */
INSTRUCTION void load_squares(uint32_t (&squares)[4], uint32_t from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(squares[0]), "=r"(squares[1]), "=r"(squares[2]), "=r"(squares[3])
                 : "r"(from + threadIdx.x % 32 * 16)
                 : "memory");
}

template <int STEPS>
INSTRUCTION void multiply(float (&sums)[64], bool onto, uint32_t rows, int row_step,
                          uint32_t centres, int centre_step) {
#pragma unroll
    for (int at = 0; at < 64; at++)
        sums[at] = onto ? sums[at] : 0;
#pragma unroll 1
    for (int step = 0; step < STEPS; step++, rows += row_step, centres += centre_step) {
        uint32_t x[4], c[4];
        load_squares(x, rows + threadIdx.x / 32 % 4 * 512);
#pragma unroll
        for (int a = 0; a < 16; a++) {
            float *to = sums + 4 * a;
            if (a % 2 == 0)
                load_squares(c, centres + 256 * a);
            asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3])
                : "r"(x[0]), "r"(x[2]), "r"(x[1]), "r"(x[3]), "r"(c[a % 2 * 2]),
                  "r"(c[a % 2 * 2 + 1]));
        }
    }
}
#endif
