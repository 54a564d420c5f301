/* This file holds the graph of the k clusters on which rows are moved to meet size limits.
 *
 * An arc moves one row from cluster a to cluster b, and its key is the cost that this adds. Keys
 * do not depend on the prices. The reduced cost, key + price[b] - price[a], is never negative,
 * because every row is where its cost plus price is least. Each pair of clusters has a queue of
 * its cheapest arcs, and a lower bound on the keys of the arcs that are not in the queue. */
#pragma once

#include "block_costs.h"

typedef struct {
    double key;
    int32_t row, to;
} arc;

/* A queue is a binary heap. Arcs of rows that have left are dropped when they reach the top. */
typedef struct {
    arc *arcs;
    int32_t count, room;
} arc_queue;

typedef struct {
    int32_t *rows;
    int64_t count, room;
} row_list;

/* A row with a weight may be split among clusters. Its label is then ~(its first piece). */
typedef struct {
    int64_t amount; /* 0 if the piece is unused */
    int32_t row, cluster, next;
} piece;

typedef struct {
    /* The rows that began here, and those that came later. Either may since have left. */
    row_list members, arrivals;
    int64_t load;
    int64_t least, most, quota; /* The load must reach the quota, which lies between the limits. */
    double reach;               /* Arcs of a lower reduced cost than this are worth queueing. */
    arc_queue found;            /* the arcs that the scan found, before they go to their queues */
} cluster_node;

typedef struct {
    kf_job *job;
    const kf_rows *rows;
    const kf_centres *centres;
    const int64_t *amounts; /* NULL if every row counts as 1 */
    int64_t heaviest;       /* Heavier rows than this may not move. */
    int32_t *labels;
    double foresight; /* Centres within this many times a cluster's reach are measured. */
    int64_t k, line;
    cluster_node *nodes;
    double *prices;    /* a line */
    double free_price; /* the price of a cluster whose limits do not bind */
    /* These have a line for each cluster a, with an entry for each b. */
    arc_queue *queues;
    double *unqueued; /* No arc outside the queue has a lower key. */
    double *cheapest; /* No arc at all has a lower key. */
    double *inward;   /* the same, with a line for each b */

    piece *pieces;
    int32_t piece_count, piece_room, unused_piece;
    char *spare;         /* room for queues and lists to grow */
    int64_t spare_bytes; /* how much of it is left */
    int64_t budget;      /* Queues stop growing once they have taken this many more bytes. */
    const double *centre_lines;
    cost_block *blocks; /* by thread */
    double *costs;      /* a line */
    double *keys;       /* room for the rows of one cluster */
    int64_t key_room;
} network;

enum { SPARE_CHUNK = 1 << 16, LEAST_QUEUE = 8 };

INLINE int64_t amount_of(const network *net, int64_t i) {
    return net->amounts ? net->amounts[i] : 1;
}

/* `grown` returns a copy of `used` bytes in a block of `bytes`, or NULL if the job has failed. */
static void *grown(network *net, const void *old, int64_t used, int64_t bytes) {
    bytes = round_up(bytes, 16);
    if (bytes > net->spare_bytes) {
        net->spare_bytes = greater(bytes, SPARE_CHUNK);
        net->spare = SCRATCH(net->job, char, net->spare_bytes);
    }
    if (failed(net->job))
        return NULL;
    net->budget -= bytes;
    net->spare_bytes -= bytes;
    return used ? memcpy(net->spare + net->spare_bytes, old, (size_t)used)
                : net->spare + net->spare_bytes;
}

static bool grow_queue(network *net, arc_queue *queue, int64_t room) {
    int64_t size = sizeof(arc);
    arc *arcs = grown(net, queue->arcs, queue->count * size, room * size);
    if (arcs)
        *queue = (arc_queue){arcs, queue->count, (int32_t)room};
    return arcs;
}

static void sift_down(arc_queue queue, int64_t at, arc moved) {
    for (int64_t child; (child = 2 * at + 1) < queue.count; at = child) {
        child += child + 1 < queue.count && queue.arcs[child + 1].key < queue.arcs[child].key;
        if (!(queue.arcs[child].key < moved.key))
            break;
        queue.arcs[at] = queue.arcs[child];
    }
    queue.arcs[at] = moved;
}

static void make_heap(arc_queue queue) {
    for (int64_t at = queue.count / 2 - 1; at >= 0; at--)
        sift_down(queue, at, queue.arcs[at]);
}

static void push_arc(arc_queue *queue, arc added) {
    int64_t at = queue->count++;
    for (; at && added.key < queue->arcs[(at - 1) / 2].key; at = (at - 1) / 2)
        queue->arcs[at] = queue->arcs[(at - 1) / 2];
    queue->arcs[at] = added;
}

INLINE double least_of_two(double a, double b) { return a < b ? a : b; }
INLINE double greatest_of_two(double a, double b) { return a > b ? a : b; }

INLINE double least_double(vd v) {
    double least = v[0];
    UNROLLED(lane, DOUBLES)
        least = least_of_two(v[lane], least);
    return least;
}

/* `lanes_in` returns two bits for each lane of a mask, of which only the lower is set. */
INLINE unsigned lanes_in(vl mask) { return bits_of((vi)mask) & 0x5555; }
#define EACH_LANE(lane, mask)                                                                      \
    for (unsigned lane##_bits = lanes_in(mask), lane;                                              \
         lane##_bits && (lane = (unsigned)__builtin_ctz(lane##_bits) / 2, true);                   \
         lane##_bits &= lane##_bits - 1)

/* `share_in` returns how much of row i is in a cluster. */
INLINE int64_t share_in(const network *net, int32_t i, int32_t cluster) {
    if (net->labels[i] >= 0)
        return net->labels[i] == cluster ? amount_of(net, i) : 0;
    for (int32_t at = ~net->labels[i]; at >= 0; at = net->pieces[at].next)
        if (net->pieces[at].cluster == cluster)
            return net->pieces[at].amount;
    return 0;
}

INLINE bool can_leave(const network *net, int32_t i, int32_t cluster) {
    return share_in(net, i, cluster) && amount_of(net, i) <= net->heaviest;
}

INLINE void set_cheapest(network *net, int32_t a, int32_t b, double key) {
    net->cheapest[a * net->line + b] = net->inward[b * net->line + a] = key;
}

/* `tidy_queue` drops the rows that have left, and returns whether the top is the cheapest arc. */
static bool tidy_queue(network *net, int32_t a, int32_t b) {
    int64_t pair = a * net->line + b;
    arc_queue *queue = net->queues + pair;
    while (queue->count && !can_leave(net, queue->arcs[0].row, a))
        if (--queue->count)
            sift_down(*queue, 0, queue->arcs[queue->count]);
    bool known = queue->count && queue->arcs[0].key <= net->unqueued[pair];
    set_cheapest(net, a, b, known ? queue->arcs[0].key : net->unqueued[pair]);
    return known;
}

typedef struct {
    network *net;
    int32_t pair[2];
    row_list lists[2];
    int64_t size;
} refill_pass;

/* The keys of the members come first, and then those of the arrivals, each in whole tasks. */
static void refill_task(void *context, int64_t task, int thread) {
    const refill_pass *pass = context;
    int64_t before = parts_of(pass->lists[0].count, pass->size);
    row_list list = pass->lists[task >= before];
    span part = span_of(task >= before ? task - before : task, pass->size, list.count);
    cost_block block = pass->net->blocks[thread];
    double *keys = pass->net->keys + task * pass->size;
    for (int64_t at = 0; at < part.count; at += COST_BLOCK) {
        vd costs[2 * BLOCK_VECTORS];
        next_block(&block, list.rows + part.first + at, list.count - part.first - at);
        block_costs(&block, pass->pair, 2, costs);
        UNROLLED(v, BLOCK_VECTORS)
            dstore(keys + at + v * DOUBLES, costs[BLOCK_VECTORS + v] - costs[v]);
    }
}

/* `select_arcs` keeps the cheapest arcs in the queue, with their keys negated so that the top is
 * the one to drop first. It starts at a place that depends on b, so that where keys tie, each of a
 * cluster's queues takes different rows. */
static void select_arcs(network *net, int32_t a, int32_t b, row_list list, const double *keys) {
    arc_queue *queue = net->queues + a * net->line + b;
    double unqueued = net->unqueued[a * net->line + b];
    int64_t at = (int64_t)(hash_with(0, b) % (uint64_t)greater(list.count, 1));
    for (int64_t seen = 0; seen < list.count; seen++, at = at + 1 < list.count ? at + 1 : 0) {
        if (!(keys[at] < unqueued) || !can_leave(net, list.rows[at], a))
            continue;
        arc found = {-keys[at], list.rows[at], b};
        if (queue->count < queue->room)
            push_arc(queue, found);
        else if (keys[at] < -queue->arcs[0].key) {
            unqueued = -queue->arcs[0].key;
            sift_down(*queue, 0, found);
        } else
            unqueued = keys[at];
    }
    net->unqueued[a * net->line + b] = unqueued;
}

/* `refill_queue` measures cluster a's rows again, and queues the cheapest arcs to b. */
static void refill_queue(network *net, int32_t a, int32_t b) {
    refill_pass pass = {net, {a, b}, {net->nodes[a].members, net->nodes[a].arrivals}, 0};
    int64_t count = pass.lists[0].count + pass.lists[1].count;
    pass.size = round_up(task_size(2 * row_work(net->rows) + 32), COST_BLOCK);
    int64_t first_tasks = parts_of(pass.lists[0].count, pass.size);
    int64_t tasks = first_tasks + parts_of(pass.lists[1].count, pass.size);
    if (tasks * pass.size > net->key_room) {
        net->key_room = 2 * tasks * pass.size;
        net->keys = SCRATCH(net->job, double, net->key_room);
    }
    if (count > pass.size)
        kf_parallel(net->job, tasks, refill_task, &pass);
    for (int64_t task = 0; count <= pass.size && task < tasks && !failed(net->job); task++)
        refill_task(&pass, task, 0);
    arc_queue *queue = net->queues + a * net->line + b;
    /* Among many clusters, most queues are filled only to learn their cheapest arc. */
    int64_t room = count < net->k ? 2 : LEAST_QUEUE + 2 * (int64_t)sqrt((double)count);
    if (net->budget > 0)
        room = greater(greater(room, count / net->k), 2 * (int64_t)queue->room);
    room = lesser(room, count);
    queue->count = 0;
    if (failed(net->job) || (room > queue->room && !grow_queue(net, queue, room)))
        return;
    net->unqueued[a * net->line + b] = INFINITY;
    select_arcs(net, a, b, pass.lists[0], net->keys);
    select_arcs(net, a, b, pass.lists[1], net->keys + first_tasks * pass.size);
    for (int64_t at = 0; at < queue->count; at++)
        queue->arcs[at].key *= -1;
    make_heap(*queue);
}

/* `cheapest_row` returns the row of the cheapest arc from a to b, or -1 if there is none. */
static int32_t cheapest_row(network *net, int32_t a, int32_t b) {
    if (!tidy_queue(net, a, b)) {
        refill_queue(net, a, b);
        if (!tidy_queue(net, a, b))
            return -1;
    }
    return net->queues[a * net->line + b].arcs[0].row;
}

static void add_arc(network *net, int32_t a, arc added, bool wanted) {
    int64_t pair = a * net->line + added.to;
    arc_queue *queue = net->queues + pair;
    if (wanted && queue->count == queue->room && net->budget > 0)
        grow_queue(net, queue, greater(2 * (int64_t)queue->room, LEAST_QUEUE));
    if (wanted && queue->count < queue->room)
        push_arc(queue, added);
    else
        net->unqueued[pair] = added.key;
    if (added.key < net->cheapest[pair])
        set_cheapest(net, a, added.to, added.key);
}

/* `note_arrival` adds the arcs of row i, whose costs are in net->costs, to its new cluster. */
static void note_arrival(network *net, int32_t i, int32_t from, int32_t to) {
    row_list *arrivals = &net->nodes[to].arrivals;
    if (arrivals->count == arrivals->room) {
        int32_t *rows = grown(net, arrivals->rows, 4 * arrivals->count, 8 * arrivals->room + 64);
        if (!rows)
            return;
        *arrivals = (row_list){rows, arrivals->count, 2 * arrivals->room + 16};
    }
    arrivals->rows[arrivals->count++] = i;
    double within = net->nodes[to].reach + net->prices[to];
    for (int32_t first = 0; first < net->k; first += DOUBLES) {
        vd keys = dload(net->costs + first) - net->costs[to];
        EACH_LANE(lane, keys < dload(net->unqueued + to * net->line + first)) {
            int32_t b = first + (int32_t)lane;
            if (b != to && b < net->k)
                add_arc(net, to, (arc){keys[lane], i, b},
                        b == from || keys[lane] + net->prices[b] < within);
        }
    }
}

/* `note_departure` tidies the queues that the row whose costs are in net->costs may have led. */
static void note_departure(network *net, int32_t from) {
    for (int32_t first = 0; first < net->k; first += DOUBLES) {
        vd keys = dload(net->costs + first) - net->costs[from];
        EACH_LANE(lane, keys == dload(net->cheapest + from * net->line + first))
        tidy_queue(net, from, first + (int32_t)lane);
    }
}

static int32_t new_piece(network *net, piece made) {
    int32_t at = net->unused_piece;
    if (at >= 0)
        net->unused_piece = net->pieces[at].next;
    else
        at = net->piece_count++;
    net->pieces[at] = made;
    return at;
}

/* `shift_share` moves part or all of a row, keeping at most one piece of it in each cluster. */
static void shift_share(network *net, int32_t i, int32_t from, int32_t to, int64_t amount) {
    if (net->piece_count + 2 > net->piece_room) {
        int64_t size = sizeof(piece), room = 2 * net->piece_room + 16;
        piece *pieces = grown(net, net->pieces, net->piece_count * size, room * size);
        if (!pieces)
            return;
        net->pieces = pieces;
        net->piece_room = (int32_t)room;
    }
    int32_t head = ~net->labels[i];
    if (head < 0)
        head = new_piece(net, (piece){amount_of(net, i), i, from, -1});
    if (!share_in(net, i, to))
        head = new_piece(net, (piece){0, i, to, head});
    bool whole = share_in(net, i, to) + amount == amount_of(net, i);
    for (int32_t *link = &head, at; (at = *link) >= 0;) {
        piece *part = net->pieces + at;
        part->amount += part->cluster == to ? amount : part->cluster == from ? -amount : 0;
        if (part->amount && !whole) {
            link = &part->next;
            continue;
        }
        *link = part->next;
        *part = (piece){.next = net->unused_piece};
        net->unused_piece = at;
    }
    net->labels[i] = whole ? to : ~head;
}

static void move_share(network *net, int32_t i, int32_t from, int32_t to, int64_t amount) {
    bool arrives = !share_in(net, i, to), departs = share_in(net, i, from) == amount;
    if (amount == amount_of(net, i))
        net->labels[i] = to;
    else
        shift_share(net, i, from, to, amount);
    net->nodes[from].load -= amount;
    net->nodes[to].load += amount;
    if (arrives || departs)
        line_costs(net->rows, net->centres, net->centre_lines,
                   read_one(net->rows, net->blocks[0].buffer, i), net->costs);
    if (arrives)
        note_arrival(net, i, from, to);
    if (departs)
        note_departure(net, from);
}
