#define _DEFAULT_SOURCE
#include "job.h"

#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { LINE = 64, PAGE = 4096, HUGE_FROM = 4 << 20 };

static void *take(kf_job *job, kf_arena *arena, int64_t count, size_t size, bool zeroed) {
    size_t bytes;
    char *block = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2)
        block = zeroed ? calloc(bytes + 2 * LINE, 1) : malloc(bytes + 2 * LINE);
    if (!block) {
        kf_fail(job, KF_NO_MEMORY);
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    /* The first touch of memory is about nine times faster with huge pages. */
    size_t to_page = -(uintptr_t)block % PAGE;
    if (bytes >= HUGE_FROM)
        madvise(block + to_page, bytes - to_page, MADV_HUGEPAGE);
#endif
    *(void **)block = arena->newest;
    arena->newest = block;
    char *start = block + LINE - (uintptr_t)block % LINE;
#ifdef __SANITIZE_ADDRESS__
    /* The room that alignment leaves at the end would otherwise hide an overrun of a vector. */
    ASAN_POISON_MEMORY_REGION(start + bytes, (size_t)(block + 2 * LINE - start));
#endif
    return start;
}

void *kf_take(kf_job *job, kf_arena *arena, int64_t count, size_t size) {
    return take(job, arena, count, size, false);
}

void *kf_take_zeroed(kf_job *job, kf_arena *arena, int64_t count, size_t size) {
    return take(job, arena, count, size, true);
}

void kf_release(kf_arena *arena) {
    while (arena->newest) {
        void *block = arena->newest;
        arena->newest = *(void **)block;
        free(block);
    }
}
