/* This file lists each cluster's rows, and reads them back. */
#pragma once

#include "../base/reader.h"

typedef struct {
    const kf_rows *rows;
    const int32_t *labels;
    const bool *wanted;
    int64_t size;
    per_thread places; /* one set of k for each part */
    int64_t *order;    /* NULL while counting */
} listing_pass;

static void listing_task(void *context, int64_t task, int thread) {
    (void)thread;
    const listing_pass pass = *(const listing_pass *)context;
    span part = span_of(task, pass.size, pass.rows->n);
    int64_t *places = own(pass.places, (int)task);
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        int32_t label = pass.labels[i];
        if (label < 0 || !pass.wanted[label] || weight_of(pass.rows, i) == 0)
            continue;
        int64_t place = places[label];
        places[label]++;
        if (pass.order)
            pass.order[place] = i;
    }
}

static void list_members(kf_job *job, const kf_rows *rows, const int32_t *labels,
                         const bool *wanted, kf_members *m) {
    listing_pass pass = {rows, labels, wanted, parts_of(rows->n, job->threads),
                         .places = take_per_thread(job, m->k, sizeof(int64_t))};
    if (failed(job))
        return;
    int parts = (int)parts_of(rows->n, pass.size);
    memset(pass.places.base, 0, (size_t)(parts * pass.places.stride));
    kf_parallel(job, parts, listing_task, &pass);
    m->starts[0] = 0;
    for (int64_t j = 0, next = 0; j < m->k; m->starts[++j] = next)
        for (int part = 0; part < parts; part++) {
            int64_t *place = (int64_t *)own(pass.places, part) + j;
            next += *place;
            *place = next - *place;
        }
    pass.order = m->order;
    kf_parallel(job, parts, listing_task, &pass);
}

/* `members` lists some rows of a matrix, in ascending order. */
typedef struct {
    kf_job *job;
    int thread;
    const kf_rows *rows;
    double *buffer;
    const int64_t *indices;
    int64_t count;
} members;

typedef struct {
    reader reader;
    int32_t offsets[MEMBER_RUN];
} member_run;

/* `next_run` opens a reader on the next run of members, whose offsets fit 32 bits. It returns false
 * at the end, or if the job has stopped. */
static bool next_run(const members *m, int64_t *done, member_run *run) {
    if (*done == m->count || (*done > 0 && kf_stopped(m->job, m->thread)))
        return false;
    int64_t first = m->indices[*done], count = 0;
    for (; count < MEMBER_RUN && *done < m->count && m->indices[*done] - first <= INT32_MAX;
         ++*done)
        run->offsets[count++] = (int32_t)(m->indices[*done] - first);
    run->reader = read_list(m->rows, m->buffer, first, run->offsets, count);
    return true;
}

/* `FOR_MEMBERS` runs the statements that follow `m` with each member as row `x` at index `i`. */
#define FOR_MEMBERS(m, ...)                                                                        \
    {                                                                                              \
        member_run run;                                                                            \
        for (int64_t done = 0; next_run(m, &done, &run);) {                                        \
            reader r = run.reader;                                                                 \
            for (int64_t position = 0; position < r.count; position++) {                           \
                row x = next_row(&r);                                                              \
                int64_t i = r.first + run.offsets[position];                                       \
                __VA_ARGS__                                                                        \
            }                                                                                      \
        }                                                                                          \
    }
