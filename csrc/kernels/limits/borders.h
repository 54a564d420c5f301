/* This file builds the network. It scans the rows cluster by cluster, moves those that the new
 * centres and the old prices send elsewhere, and queues the arcs of the rows near a border. */
#pragma once

#include "network.h"

enum {
    /* Rows are grouped by cluster in up to this many parts at once. */
    GROUPING_PARTS = 16,
    /* A cluster of m rows queues the arcs of about this many times sqrt(m) of them. */
    BORDER_ROWS = 6,
    /* It queues at most this many arcs, and a quarter as many as it has rows. */
    LEAST_BORDER_ARCS = 64,
    MOST_BORDER_ARCS = 1 << 14,
};

/* This share of a distance covers the rounding in the triangle inequality. */
static const double TRIANGLE_MARGIN = 0x1p-28;

typedef struct {
    network *net;
    bool movers; /* whether to take the rows labelled ~cluster, and restore their labels */
    int64_t size;
    int64_t *places; /* a line for each part */
    int32_t *order;  /* NULL while counting */
} roll_call;

static void roll_call_task(void *context, int64_t task, int thread) {
    (void)thread;
    const roll_call pass = *(const roll_call *)context;
    span part = span_of(task, pass.size, pass.net->rows->n);
    int64_t *places = pass.places + task * pass.net->line;
    const int64_t *amounts = pass.net->amounts;
    int32_t *labels = pass.net->labels, flip = pass.movers ? -1 : 0;
    for (int64_t i = part.first; i < part.first + part.count; i++) {
        int32_t label = labels[i] ^ flip;
        if (label < 0 || (amounts && !amounts[i]))
            continue;
        int64_t place = places[label]++;
        if (pass.order) {
            pass.order[place] = (int32_t)i;
            labels[i] = label;
        }
    }
}

/* `list_by_cluster` fills in each cluster's members, or its arrivals. */
static void list_by_cluster(network *net, bool movers) {
    kf_job *job = net->job;
    int64_t n = net->rows->n, size = greater(parts_of(n, GROUPING_PARTS), TASK_WORK / 4);
    int64_t parts = parts_of(n, size), total = 0;
    roll_call pass = {net, movers, size,
                      TAKE_ZEROED(job, &job->scratch, int64_t, parts * net->line), NULL};
    kf_parallel(job, parts, roll_call_task, &pass);
    for (int64_t at = 0; at < parts * net->line && !failed(job); at++)
        total += pass.places[at];
    pass.order = SCRATCH(job, int32_t, total);
    for (int64_t j = 0, end = 0; j < net->k && !failed(job); j++) {
        int64_t start = end;
        for (int64_t part = 0; part < parts; part++) {
            int64_t *place = pass.places + part * net->line + j, count = *place;
            *place = end;
            end += count;
        }
        row_list list = {pass.order + start, end - start, end - start};
        *(movers ? &net->nodes[j].arrivals : &net->nodes[j].members) = list;
    }
    kf_parallel(job, parts, roll_call_task, &pass);
}

typedef struct {
    cost_block block;
    double *apart; /* a line of distances from the cluster's centre */
    int32_t *near; /* the centres that a block is measured against */
    vd *keys;      /* BLOCK_VECTORS for each near centre */
    vd *unqueued;  /* for each centre, the least key so far in each lane */
    arc *unsorted;
} scanner;

typedef struct {
    network *net;
    bool movers;
    scanner *scanners;
} border_pass;

/* A row within r of its centre has a key of at least (D - r)^p - r^p to a centre D away. If that
 * puts a centre out of reach of the whole block, it serves as the bound. The others are listed. */
INLINE int64_t list_near(const network *net, scanner *s, int32_t a, double cost, term_kind kind) {
    double p = net->rows->p, *unqueued = net->unqueued + a * net->line;
    double radius = root(cost, p) * (1 + TRIANGLE_MARGIN);
    double within = net->foresight * net->nodes[a].reach + net->prices[a];
    int64_t count = 0;
    for (int32_t first = 0; first < net->k; first += DOUBLES) {
        vd bounds = term(dmax(dload(s->apart + first) - radius, dall(0)), p, kind) - cost;
        vl near = ~(bounds + dload(net->prices + first) > within);
        bounds = dselect(near, dall(INFINITY), bounds);
        dstore(unqueued + first, dmin(bounds, dload(unqueued + first)));
        EACH_LANE(lane, near) {
            int32_t b = s->near[count] = first + (int32_t)lane;
            count += b != a && b < net->k;
        }
    }
    return count;
}

/* `reach_for` takes the reduced costs of a sample of m rows, each to its next best centre. */
static double reach_for(double *gaps, int count, double m) {
    int rank = count / 4;
    for (int at = 0; at <= rank; at++)
        for (int other = at + 1; other < count; other++) {
            double low = least_of_two(gaps[at], gaps[other]);
            gaps[other] = greatest_of_two(gaps[at], gaps[other]);
            gaps[at] = low;
        }
    double share = least_of_two(4 * BORDER_ROWS / sqrt(m), 2);
    return gaps[rank] < INFINITY ? gaps[0] + (gaps[rank] - gaps[0]) * share : 0;
}

/* `queue_arcs` takes a block's keys to centre b. `barred` is infinite for rows that have no arcs
 * here, and otherwise 0. */
INLINE void queue_arcs(const network *net, scanner *s, cluster_node *node, int32_t b,
                       const vd *keys, const vd *barred, double within) {
    vd least = dall(INFINITY);
    UNROLLED(v, BLOCK_VECTORS)
        least = dmin(keys[v] + barred[v], least);
    double limit = within - net->prices[b];
    if (dany(least < limit) && node->found.count + COST_BLOCK <= node->found.room) {
        least = dall(INFINITY);
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            vd open = keys[v] + barred[v];
            EACH_LANE(lane, open < limit)
            node->found.arcs[node->found.count++] =
                (arc){open[lane], s->block.list[v * DOUBLES + (int)lane], b};
            least = dmin(dselect(open < limit, dall(INFINITY), open), least);
        }
    }
    s->unqueued[b] = dmin(least, s->unqueued[b]);
}

/* Rows that leave get the label ~(their new cluster). Those that have just come must stay. */
static void scan_block(const network *net, scanner *s, cluster_node *node, int32_t a, bool movers) {
    vd own[BLOCK_VECTORS], best[BLOCK_VECTORS], where[BLOCK_VECTORS], barred[BLOCK_VECTORS];
    block_costs(&s->block, &a, 1, own);
    vd farthest = {0};
    UNROLLED(v, BLOCK_VECTORS) {
        farthest = dmax(own[v], farthest);
        best[v] = dall(INFINITY);
        where[v] = barred[v] = dall(0);
    }
    int64_t count = WITH_TERM(net->rows->p, list_near, net, s, a, greatest_double(farthest));
    block_costs(&s->block, s->near, count, s->keys);
    for (int64_t at = 0; at < count; at++) {
        double dearer = net->prices[s->near[at]] - net->prices[a];
        dearer += fabs(dearer) * TIE_MARGIN;
        UNROLLED(v, BLOCK_VECTORS) {
            vd reduced = (s->keys[at * BLOCK_VECTORS + v] -= own[v]) + dearer;
            where[v] = dselect(reduced < best[v], dall(s->near[at]), where[v]);
            best[v] = dmin(reduced, best[v]);
        }
    }
    int staying = s->block.count;
    for (int i = 0; net->amounts && i < staying; i++)
        node->load += net->amounts[s->block.list[i]];
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        vl present = double_lane_numbers() < (double)(s->block.count - v * DOUBLES);
        vl leaving = best[v] < (own[v] + fabs(net->prices[a])) * -TIE_MARGIN;
        leaving &= movers ? (vl){0} : present;
        barred[v] = dselect(leaving | ~present, dall(INFINITY), dall(0));
        EACH_LANE(lane, leaving) {
            int32_t i = s->block.list[v * DOUBLES + (int)lane];
            net->labels[i] = ~(int32_t)where[v][lane];
            node->load -= net->amounts ? net->amounts[i] : 0;
            staying--;
        }
    }
    node->load += net->amounts ? 0 : staying;
    if (node->reach == INFINITY) {
        double gaps[COST_BLOCK];
        for (int v = 0; v < BLOCK_VECTORS; v++)
            dstore(gaps + v * DOUBLES, dabs(best[v]));
        int64_t m = node->members.count + node->arrivals.count;
        net->nodes[a].reach = node->reach = reach_for(gaps, s->block.count, (double)m);
    }
    for (int64_t at = 0; at < count; at++)
        queue_arcs(net, s, node, s->near[at], s->keys + at * BLOCK_VECTORS, barred,
                   node->reach + net->prices[a]);
}

static void scan_rows(const network *net, scanner *s, int32_t a, bool movers, int thread) {
    cluster_node node = net->nodes[a]; /* A copy keeps other threads off its cache lines. */
    row_list list = movers ? node.arrivals : node.members;
    if (!list.count)
        return;
    /* Sparse rows are measured against every centre, because centres are too wide to compare. */
    if (!net->rows->row_starts && list.count + node.members.count > 2 * COST_BLOCK) {
        line_costs(net->rows, net->centres, net->centre_lines, centre_row(net->centres, a),
                   s->apart);
        for (int64_t b = 0; b < net->k; b++)
            s->apart[b] = root(s->apart[b], net->rows->p) * (1 - TRIANGLE_MARGIN);
    } else
        memset(s->apart, 0, (size_t)net->k * sizeof(double));
    /* The first block sets the reach, so it must be a fair sample. */
    for (int64_t i = 1, step = list.count / COST_BLOCK; step > 1 && i < COST_BLOCK; i++) {
        int32_t first = list.rows[i];
        list.rows[i] = list.rows[i * step];
        list.rows[i * step] = first;
    }
    for (int64_t b = 0; b < net->k; b++)
        s->unqueued[b] = dall(INFINITY);
    for (int64_t first = 0; first < list.count; first += COST_BLOCK) {
        if (first / COST_BLOCK % 64 == 63 && kf_stopped(net->job, thread))
            return;
        next_block(&s->block, list.rows + first, list.count - first);
        scan_block(net, s, &node, a, movers);
    }
    double *unqueued = net->unqueued + a * net->line;
    for (int64_t b = 0; b < net->k; b++)
        unqueued[b] = least_of_two(least_double(s->unqueued[b]), unqueued[b]);
    net->nodes[a] = node;
}

/* `fill_queues` sorts the arcs that were found by where they lead, and makes each run a queue. */
static void fill_queues(const network *net, scanner *s, int32_t a) {
    arc_queue found = net->nodes[a].found, *queues = net->queues + a * net->line;
    double *cheapest = net->cheapest + a * net->line, *unqueued = net->unqueued + a * net->line;
    memset(queues, 0, (size_t)net->k * sizeof *queues);
    for (int64_t at = 0; at < found.count; at++)
        queues[(s->unsorted[at] = found.arcs[at]).to].room++;
    for (int64_t b = 0, start = 0; b < net->k; start += queues[b++].room)
        queues[b].arcs = found.arcs + start;
    for (int64_t at = 0; at < found.count; at++) {
        arc_queue *queue = queues + s->unsorted[at].to;
        queue->arcs[queue->count++] = s->unsorted[at];
    }
    for (int64_t b = 0; b < net->line; b++) {
        cheapest[b] = b == a || b >= net->k ? INFINITY : unqueued[b];
        if (b < net->k && queues[b].count) {
            make_heap(queues[b]);
            cheapest[b] = least_of_two(queues[b].arcs[0].key, unqueued[b]);
        }
    }
    if (net->nodes[a].reach == INFINITY)
        net->nodes[a].reach = 0;
}

static void border_task(void *context, int64_t task, int thread) {
    const border_pass *pass = context;
    const network *net = pass->net;
    scanner s = pass->scanners[thread];
    for (int64_t b = 0; !pass->movers && b < net->line; b++)
        net->unqueued[task * net->line + b] = INFINITY;
    scan_rows(net, &s, (int32_t)task, pass->movers, thread);
    if (pass->movers)
        fill_queues(net, &s, (int32_t)task);
}

/* Each task transposes DOUBLES columns of `cheapest`. */
static void inward_task(void *context, int64_t task, int thread) {
    (void)thread;
    const network *net = context;
    for (int64_t a = 0; a < net->k; a += DOUBLES) {
        vd square[DOUBLES];
        UNROLLED(i, DOUBLES)
            square[i] =
                dload(net->cheapest + lesser(a + i, net->k - 1) * net->line + task * DOUBLES);
        transpose(square);
        UNROLLED(i, DOUBLES)
            dstore(net->inward + (task * DOUBLES + i) * net->line + a, square[i]);
    }
}

INLINE int64_t border_room(int64_t members) {
    return lesser(LEAST_BORDER_ARCS + COST_BLOCK + members / 4, MOST_BORDER_ARCS);
}

/* `find_borders` needs a label for each row, and is faster the more of them are right. */
static void find_borders(network *net) {
    kf_job *job = net->job;
    list_by_cluster(net, false);
    int64_t total = 0, most = 0;
    for (int64_t j = 0; j < net->k && !failed(job); j++) {
        total += border_room(net->nodes[j].members.count);
        most = greater(most, border_room(net->nodes[j].members.count));
    }
    arc *arcs = SCRATCH(job, arc, total);
    for (int64_t j = 0; j < net->k && !failed(job); arcs += net->nodes[j++].found.room) {
        net->nodes[j].found =
            (arc_queue){arcs, 0, (int32_t)border_room(net->nodes[j].members.count)};
        net->nodes[j].reach = INFINITY;
    }
    border_pass pass = {net, false, SCRATCH(job, scanner, job->threads)};
    for (int t = 0; t < job->threads && !failed(job); t++)
        pass.scanners[t] = (scanner){
            net->blocks[t],
            TAKE_ZEROED(job, &job->scratch, double, net->line),
            SCRATCH(job, int32_t, net->line + 1),
            SCRATCH(job, vd, net->k * BLOCK_VECTORS),
            SCRATCH(job, vd, net->k),
            SCRATCH(job, arc, most),
        };
    kf_parallel(job, net->k, border_task, &pass);
    list_by_cluster(net, pass.movers = true);
    kf_parallel(job, net->k, border_task, &pass);
    kf_parallel(job, parts_of(net->k, DOUBLES), inward_task, net);
}
