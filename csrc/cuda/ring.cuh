/* This file keeps a ring of slots in shared memory, which one warp fills and the others read. */
#pragma once

#include "threads.cuh"

enum { MOST_SLOTS = 8, RING_BARRIER_BYTES = 16 * MOST_SLOTS };

/* Each warp has its own copy, with its own place in the ring. */
struct ring {
    uint32_t barriers, memory, slots, slot_bytes;
    uint32_t at, phase;

    __device__ uint32_t filled() const { return barriers + 16 * at; }
    __device__ uint32_t emptied() const { return filled() + 8; }
    __device__ uint32_t slot() const { return memory + at * slot_bytes; }

    __device__ void start(int readers) const {
        for (int i = 0; i < MOST_SLOTS; i++) {
            start_barrier(barriers + 16 * i, COPIERS);
            start_barrier(barriers + 16 * i + 8, readers);
        }
    }

    __device__ void advance() {
        at++;
        if (at == slots) {
            at = 0;
            phase ^= 1;
        }
    }

    /* A new barrier counts as having ended phase 1, so the first round does not wait. */
    __device__ void fill(const char *from, uint32_t bytes) {
        await_end_of(emptied(), phase ^ 1);
        __syncwarp(); /* No thread may still be waiting when the slot is emptied again. */
        start_copy(slot(), from, bytes, filled());
        advance();
    }

    __device__ uint32_t open() const {
        await_end_of(filled(), phase);
        return slot();
    }

    /* A slot that is kept can be opened again, by a copy of the ring from before. */
    __device__ void close(bool keep) {
        __syncwarp();
        if (!keep && threadIdx.x % WARP == 0)
            arrive(emptied());
        advance();
    }
};
