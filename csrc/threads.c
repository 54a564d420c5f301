/* The only file that uses OpenMP. */
#define _POSIX_C_SOURCE 200809L
#include "job.h"

#include <time.h>
#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

/* A poll takes the GIL, which can cost a 5 ms wait beside a busy Python thread. */
static const double POLL_SECONDS = 0.1;

void kf_fail(kf_job *job, kf_status status) {
    /* An interruption has already raised its exception, so it outranks other failures. */
    int expected = KF_OK;
    if (status == KF_INTERRUPTED)
        __atomic_store_n(&job->status, status, __ATOMIC_RELAXED);
    else
        __atomic_compare_exchange_n(&job->status, &expected, status, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
}

bool kf_stopped(kf_job *job, int thread) {
    if (__atomic_load_n(&job->status, __ATOMIC_RELAXED) != KF_OK)
        return true;
    if (thread != 0)
        return false;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    if (now < job->next_poll)
        return false;
    bool interrupted = job->next_poll > 0 && job->interrupted();
    job->next_poll = now + POLL_SECONDS;
    if (interrupted)
        kf_fail(job, KF_INTERRUPTED);
    return interrupted;
}

typedef struct {
    kf_job *job;
    kf_task task;
    void *context;
    int64_t count;
    _Alignas(64) int64_t next;
} queue;

/* Threads claim runs of tasks that shrink towards the end: long runs keep memory streaming and the
 * counter quiet, short ones even out the finish. */
static void drain(queue *q, int thread, int threads) {
    for (int64_t seen = 0; seen < q->count;) {
        int64_t run = 1 + (q->count - seen) / (8 * threads);
        int64_t first = __atomic_fetch_add(&q->next, run, __ATOMIC_RELAXED);
        seen = first + run;
        for (int64_t task = first; task < seen && task < q->count; task++) {
            if (kf_stopped(q->job, thread))
                return;
            q->task(q->context, task, thread);
        }
    }
}

void kf_parallel(kf_job *job, int64_t count, kf_task task, void *context) {
    queue q = {job, task, context, count, 0};
#ifdef _OPENMP
    /* Always the whole team: libgomp ends and restarts threads when the team's size changes. */
    if (job->threads > 1 && count > 1) {
#pragma omp parallel num_threads(job->threads)
        drain(&q, omp_get_thread_num(), job->threads);
        return;
    }
#endif
    drain(&q, 0, 1);
}

#ifdef _OPENMP
int kf_openmp_threads(void) { return omp_get_max_threads(); }

/* A child inherits libgomp's record of its threads but not the threads, and waits for them forever.
 * Ending them before the fork lets both processes start new ones. */
static void end_idle_threads(void) { omp_pause_resource_all(omp_pause_soft); }

void kf_survive_fork(void) { pthread_atfork(end_idle_threads, NULL, NULL); }
#else
int kf_openmp_threads(void) { return 0; }
void kf_survive_fork(void) {}
#endif
