/* This is the only file that uses OpenMP. */
#define _POSIX_C_SOURCE 200809L
#include "job.h"
#include "system.h"

#ifdef _OPENMP
#include <ctype.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#else
#include "pool.h"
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
    if (thread != 0 || !job->interrupted)
        return false;
    double now = monotonic_seconds();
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

/* Other libraries share OpenMP's threads, and may have left them in any mode. */
static void drain_in_default_mode(void *q, int thread, int threads) {
    kf_float_mode before = kf_swap_float_mode(KF_DEFAULT_FLOAT_MODE);
    drain(q, thread, threads);
    kf_swap_float_mode(before);
}

#ifdef _OPENMP
/* `requested_stack` returns the bytes of stack that the environment asks OpenMP to give a thread,
 * or 0. */
static size_t requested_stack(void) {
    const char *text = getenv(getenv("OMP_STACKSIZE") ? "OMP_STACKSIZE" : "GOMP_STACKSIZE");
    if (!text)
        return 0;
    char *rest;
    size_t size = strtoull(text, &rest, 10);
    rest += strspn(rest, " \t");
    const char *units = "bkmg";
    const char *unit = strchr(units, *rest ? tolower((unsigned char)*rest) : 'k');
    return unit ? size << 10 * (unit - units) : 0;
}

static void *wait_at(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* `startable_threads` starts up to `wanted` threads like OpenMP's, ends them, and returns how many
 * ran at once. */
static int startable_threads(int wanted) {
    pthread_t *threads = calloc((size_t)wanted, sizeof(pthread_t));
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, requested_stack()); /* A size of 0 changes nothing. */
    pthread_mutex_lock(&gate);
    int count = 0;
    while (threads && count < wanted &&
           pthread_create(&threads[count], &attributes, wait_at, &gate) == 0)
        count++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_attr_destroy(&attributes);
    free(threads);
    return count;
}

/* OpenMP keeps each calling thread's last team. These are the size asked for, and the size got. */
static _Thread_local int team_asked = 1;
static _Thread_local int team_size = 1;

/* libgomp ends the process if it cannot start a thread, so a team grows only after a trial. If the
 * trial falls short, the team takes half of what there was, and leaves the program the rest. */
static int team_for(int wanted) {
    if (wanted == team_asked)
        return team_size;
    int lacking = wanted - team_size;
    int started = lacking > 0 ? startable_threads(lacking) : 0;
    team_size = started >= lacking ? wanted : team_size + started / 2;
    team_asked = wanted;
    return team_size;
}

/* OpenMP's threads spin while they wait for each other. Where other processes have taken the cores,
 * a team can then take far longer than one thread. So each calling thread keeps an account of the
 * seconds that its team saves, and the team rests once that falls into debt. */
static _Thread_local double saved_seconds, rest_seconds, resting_until;

/* The account holds at most the first of these, and a debt of the second starts a rest. */
static const double MOST_SAVED = 0.005, MOST_LOST = 0.002;
/* A rest that soon follows another is twice as long. Even a resting team joins in a long pass. */
static const double LEAST_REST = 0.01, MOST_REST = 0.5, LONG_PASS = 0.02;

static void keep_account(double saved, double now) {
    saved_seconds = saved_seconds + saved < MOST_SAVED ? saved_seconds + saved : MOST_SAVED;
    /* A user who has said how threads should wait gets what they asked for. */
    if (saved_seconds > -MOST_LOST || getenv("OMP_WAIT_POLICY"))
        return;
    rest_seconds = now < resting_until + MOST_REST / 4 ? 2 * rest_seconds : LEAST_REST;
    rest_seconds = rest_seconds < MOST_REST ? rest_seconds : MOST_REST;
    resting_until = now + rest_seconds;
    saved_seconds = 0;
}

static void drain_as_team(queue *q, int threads) {
    double start = monotonic_seconds(), began = start, busy = 0;
    while (start < resting_until && start < began + LONG_PASS) {
        if (q->next == q->count || kf_stopped(q->job, 0))
            return;
        q->task(q->context, q->next++, 0);
        start = monotonic_seconds();
    }
    q->job->team = threads;
#pragma omp parallel num_threads(threads) reduction(+ : busy)
    {
        busy -= monotonic_seconds();
        drain_in_default_mode(q, omp_get_thread_num(), threads);
        busy += monotonic_seconds();
    }
    double end = monotonic_seconds();
    keep_account(busy - (end - start), end);
}
#endif

void kf_parallel(kf_job *job, int64_t count, kf_task task, void *context) {
    queue q = {job, task, context, count, 0};
    job->team = 1;
#ifdef _OPENMP
    /* The whole team always runs, because libgomp ends and restarts threads when the team's size
     * changes. */
    int threads = job->threads > 1 && count > 1 ? team_for(job->threads) : 1;
    if (threads > 1) {
        drain_as_team(&q, threads);
        return;
    }
#else
    if (job->threads > 1 && count > 1) {
        shift all = {drain_in_default_mode, &q, job->threads};
        run_on_pool(&all);
        job->team = all.threads;
        return;
    }
#endif
    drain(&q, 0, 1);
}

#ifdef _OPENMP
int kf_openmp_threads(void) { return omp_get_max_threads(); }
int kf_openmp_cpus(void) { return omp_get_num_procs(); }

/* A child inherits libgomp's record of its threads but not the threads, and waits for them forever.
 * Ending them before the fork lets both processes start new ones. */
static void end_idle_threads(void) {
    omp_pause_resource_all(omp_pause_soft);
    team_asked = 1;
    team_size = 1;
}

void kf_survive_fork(void) { around_fork(end_idle_threads, NULL, NULL); }
#else
int kf_openmp_threads(void) { return 0; }
int kf_openmp_cpus(void) { return 0; }
void kf_survive_fork(void) { around_fork(pause_hiring, resume_hiring, forget_workers); }
#endif
