/* This file gives threads to a build without OpenMP, as those for macOS and Windows are. There a
 * wheel would have to bring its own OpenMP, and LLVM's ends the process when it meets another copy.
 *
 * A caller hires idle workers, or starts new ones, and gives them back when its tasks are done. So
 * any number of callers can work at once. Workers never end. */
#pragma once

#include "system.h"

#include <stdlib.h>

/* Kernels follow each other closely, so a thread watches for this long before it sleeps. */
static const double WATCH_SECONDS = 1e-4;

typedef struct {
    void (*run)(void *context, int thread, int threads);
    void *context;
    int threads;
} shift;

typedef struct worker {
    struct worker *next;
    const shift *shift; /* NULL while the worker has nothing to do */
    int thread;
    mutex mutex;
    condition changed;
} worker;

static worker *idle_workers;
static mutex hiring = NEW_MUTEX;

static bool is_busy(worker *w) { return __atomic_load_n(&w->shift, __ATOMIC_ACQUIRE) != NULL; }

static void set_shift(worker *w, const shift *s) {
    lock(&w->mutex);
    __atomic_store_n(&w->shift, s, __ATOMIC_RELEASE);
    unlock(&w->mutex);
    wake_all(&w->changed);
}

static void wait_until(worker *w, bool busy) {
    for (double end = monotonic_seconds() + WATCH_SECONDS; monotonic_seconds() < end;)
        if (is_busy(w) == busy)
            return;
    lock(&w->mutex);
    while (is_busy(w) != busy)
        sleep_on(&w->changed, &w->mutex);
    unlock(&w->mutex);
}

static thread_result serve(void *argument) {
    for (worker *w = argument;;) {
        wait_until(w, true);
        w->shift->run(w->shift->context, w->thread, w->shift->threads);
        set_shift(w, NULL);
    }
    return 0;
}

/* `hire` returns NULL if the system cannot start another thread. */
static worker *hire(void) {
    lock(&hiring);
    worker *w = idle_workers;
    if (w)
        idle_workers = w->next;
    unlock(&hiring);
    if (w || !(w = malloc(sizeof *w)))
        return w;
    *w = (worker){.mutex = NEW_MUTEX, .changed = NEW_CONDITION};
    if (start_thread(serve, w))
        return w;
    free(w);
    return NULL;
}

/* `run_on_pool` runs a shift on the calling thread and on workers. It lowers `s->threads` if there
 * are too few. */
static void run_on_pool(shift *s) {
    worker *team = NULL;
    int hired = 1;
    for (worker *w; hired < s->threads && (w = hire()); team = w) {
        w->thread = hired++;
        w->next = team;
    }
    s->threads = hired;
    for (worker *w = team; w; w = w->next)
        set_shift(w, s);
    s->run(s->context, 0, hired);
    while (team) {
        worker *w = team;
        team = w->next;
        wait_until(w, false);
        lock(&hiring);
        w->next = idle_workers;
        idle_workers = w;
        unlock(&hiring);
    }
}

static void pause_hiring(void) { lock(&hiring); }
static void resume_hiring(void) { unlock(&hiring); }

/* A forked child inherits the list of workers, but not their threads. */
static void forget_workers(void) {
    idle_workers = NULL;
    resume_hiring();
}
