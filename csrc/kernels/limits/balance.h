/* This file assigns the rows at the least cost that keeps every cluster within its limits. */
#pragma once

#include "borders.h"
#include "priced.h"
#include "shortest_paths.h"

enum {
    /* Queues may grow by this many bytes a row, and this many more. */
    QUEUE_BYTES_A_ROW = 8,
    QUEUE_BYTES = 16 << 20,
    /* Each sweep frees at least one more cluster in every chain of ties. */
    CENTRING_SWEEPS = 40,
    /* A cluster is swamped if its excess would fill this many, and it has this many rows. */
    SWAMPING_CLUSTERS = 4,
    SWAMPING_ROWS = 8192,
    /* Prices that were found for other rows will change more than those of the last step. */
    COLD_FORESIGHT = 256,
    WARM_FORESIGHT = 8,
    /* This many rows show which weights are common. A row hardly matters in a cluster that has
       room for this many like it. */
    LIGHT_SAMPLE = 64,
    LIGHT_ROWS = 500,
};

static network new_network(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                           const kf_balance *plan) {
    int64_t k = centres->k, line = line_length(k);
    network net = {job, rows, centres, plan->amounts, INT64_MAX, plan->labels, .k = k};
    net.line = line;
    net.nodes = TAKE_ZEROED(job, &job->scratch, cluster_node, k);
    net.prices = TAKE_ZEROED(job, &job->scratch, double, line);
    net.free_price = plan->prices[k];
    net.queues = SCRATCH(job, arc_queue, k * line);
    net.unqueued = SCRATCH(job, double, k *line);
    net.cheapest = SCRATCH(job, double, k *line);
    net.inward = SCRATCH(job, double, line *line);
    net.unused_piece = -1;
    net.budget = QUEUE_BYTES_A_ROW * rows->n + QUEUE_BYTES;
    net.centre_lines = centre_lines(job, rows, centres);
    net.blocks = SCRATCH(job, cost_block, job->threads);
    for (int t = 0; t < job->threads && !failed(job); t++)
        net.blocks[t] = new_cost_block(job, rows, centres);
    net.costs = TAKE_ZEROED(job, &job->scratch, double, line);
    if (!failed(job))
        memcpy(net.prices, plan->prices, (size_t)k * sizeof(double));
    return net;
}

INLINE int64_t clamped(int64_t value, int64_t least, int64_t most) {
    return greater(least, lesser(value, most));
}

/* A cluster that is dearer than a free one must be full, and a cheaper one must be at its least. */
static void set_quotas(network *net, const kf_balance *plan) {
    for (int64_t j = 0; j < net->k; j++) {
        cluster_node *node = net->nodes + j;
        node->least = plan->least[j];
        node->most = plan->most[j];
        node->quota = net->prices[j] > net->free_price ? node->most
                      : net->prices[j] < net->free_price
                          ? node->least
                          : clamped(node->load, node->least, node->most);
    }
}

/* `swamped` returns whether one cluster has so much too much that each search would be slow. */
static bool swamped(const network *net) {
    int64_t total = 0, worst = 0;
    for (int64_t j = 0; j < net->k; j++) {
        total += net->nodes[j].load;
        if (net->nodes[j].members.count + net->nodes[j].arrivals.count > SWAMPING_ROWS)
            worst = greater(worst, excess_of(net->nodes + j));
    }
    return worst / SWAMPING_CLUSTERS > total / net->k;
}

/* Shortest paths leave a row tied on each arc that they used. `centre_prices` moves each price to
 * the middle of the range in which no row changes cluster, so that the prices alone give the
 * labels. A range may open only once a neighbour's price has moved. */
static void centre_prices(network *net, int32_t *waiting) {
    int64_t count = net->k;
    for (int sweep = 0; sweep < CENTRING_SWEEPS && !kf_stopped(net->job, 0); sweep++) {
        int64_t left = 0;
        for (int64_t at = 0; at < count; at++) {
            int32_t j = waiting[at];
            const cluster_node *node = net->nodes + j;
            double low = node->quota > node->least ? net->free_price : -INFINITY;
            double high = node->quota < node->most ? net->free_price : INFINITY;
            if (low == high)
                continue;
            for (int64_t other = 0; other < net->k; other++) {
                double price = net->prices[other];
                low = greatest_of_two(price - net->inward[j * net->line + other], low);
                high = least_of_two(price + net->cheapest[j * net->line + other], high);
            }
            if (!(high - low > 0x1p-40 * (fabs(net->prices[j]) + node->reach)))
                waiting[left++] = j;
            else if (high - low < INFINITY && net->prices[j] != net->free_price)
                net->prices[j] = low / 2 + high / 2;
        }
        if (left == count)
            break;
        count = left;
    }
}

/* `join_pieces` gives each split row to the cluster that has most of it. It returns the amount of
 * the heaviest such row. */
static int64_t join_pieces(network *net) {
    int64_t heaviest = 0;
    for (int32_t at = 0; at < net->piece_count && !failed(net->job); at++) {
        if (!net->pieces[at].amount)
            continue;
        int32_t i = net->pieces[at].row;
        piece largest = net->pieces[at];
        for (int32_t other = ~net->labels[i]; other >= 0; other = net->pieces[other].next)
            largest = net->pieces[other].amount > largest.amount ? net->pieces[other] : largest;
        while (net->labels[i] < 0 && !failed(net->job)) {
            piece part = net->pieces[~net->labels[i]];
            part = part.cluster == largest.cluster ? net->pieces[part.next] : part;
            move_share(net, i, part.cluster, largest.cluster, part.amount);
        }
        heaviest = greater(heaviest, amount_of(net, i));
    }
    return heaviest;
}

static bool within_limits(const network *net, const kf_balance *plan) {
    for (int64_t j = 0; j < net->k; j++)
        if (net->nodes[j].load < plan->least[j] || net->nodes[j].load > plan->most[j])
            return false;
    return true;
}

/* `narrow_limits` draws the limits in by up to `margin`, but by no more than half of their slack.
 */
static void narrow_limits(network *net, const kf_balance *plan, int64_t margin) {
    double above = 0, below = 0;
    for (int64_t j = 0; j < net->k; j++) {
        above += (double)(plan->most[j] - net->nodes[j].load) / (double)(2 * net->k);
        below += (double)(net->nodes[j].load - plan->least[j]) / (double)(2 * net->k);
    }
    margin = lesser(margin, (int64_t)greatest_of_two(least_of_two(above, below), 0));
    for (int64_t j = 0; j < net->k; j++) {
        cluster_node *node = net->nodes + j;
        int64_t inset = lesser(margin, (plan->most[j] - plan->least[j]) / 2);
        node->least = plan->least[j] ? plan->least[j] + inset : 0;
        node->most = plan->most[j] - inset;
        node->quota = clamped(node->load, node->least, node->most);
    }
}

/* `light_amount` returns an amount under which either few rows lie, or a row hardly matters. */
static int64_t light_amount(const network *net) {
    double sample[LIGHT_SAMPLE], total = 0;
    int64_t count = 0, size = lesser(LIGHT_SAMPLE, net->rows->n);
    for (int64_t i = 0; i < size; i++)
        count += (sample[count] = (double)net->amounts[sampled_row(i, size, net->rows->n)]) > 0;
    qsort(sample, (size_t)count, sizeof(double), compare_doubles);
    for (int64_t j = 0; j < net->k; j++)
        total += (double)net->nodes[j].load;
    return (int64_t)greatest_of_two(count ? 2 * sample[count / 4] : 0,
                                    total / (double)net->k / LIGHT_ROWS);
}

/* Joining the pieces of a row can break a limit by part of its weight. So lighter rows alone make
 * up for that, and then still lighter ones. Once they are light enough, the limits are drawn in to
 * leave room for their pieces. */
static void keep_rows_whole(path_search *s, const kf_balance *plan) {
    network *net = s->net;
    int64_t light = light_amount(net);
    for (bool solved = true; !failed(net->job); solved = meet_quotas(s, INFINITY)) {
        net->heaviest = join_pieces(net) / 2;
        if (!solved || !net->heaviest || within_limits(net, plan))
            return;
        narrow_limits(net, plan, net->heaviest <= light ? net->heaviest / 2 : 0);
    }
}

/* `publish_prices` makes the median price 0. Clusters that trade rows at no cost, as identical
 * centres do, get exactly the same price. */
static void publish_prices(const network *net, double *prices) {
    for (int64_t a = 0; a < net->k; a++)
        for (int64_t b = 0; b < a; b++)
            if (net->cheapest[a * net->line + b] == 0 && net->inward[a * net->line + b] == 0)
                net->prices[a] = net->prices[b];
    memcpy(prices, net->prices, (size_t)net->k * sizeof(double));
    qsort(prices, (size_t)net->k, sizeof(double), compare_doubles);
    double median = prices[(net->k - 1) / 2];
    for (int64_t j = 0; j < net->k; j++)
        prices[j] = net->prices[j] - median;
    prices[net->k] = net->free_price - median;
}

static kf_balanced balance(kf_job *job, const kf_rows *rows, const kf_centres *centres,
                           const kf_balance *plan) {
    priced_pass labelling = {rows, plan->prices, .ties = TIE_BY_POSITION, .labels = plan->labels};
    network net = new_network(job, rows, centres, plan);
    net.foresight = plan->labels[0] < 0 ? COLD_FORESIGHT : WARM_FORESIGHT;
    if (plan->labels[0] < 0)
        label_by_prices(job, centres, labelling);
    path_search search = new_path_search(&net);
    int32_t *all = all_centres(job, net.k);
    find_borders(&net);
    if (failed(job))
        return KF_BEYOND_LIMITS;
    set_quotas(&net, plan);
    if ((plan->patience < INFINITY && swamped(&net)) || !meet_quotas(&search, plan->patience))
        return KF_PRICES_FAR_OFF;
    if (plan->thorough)
        centre_prices(&net, all);
    publish_prices(&net, plan->prices);
    if (plan->amounts) {
        keep_rows_whole(&search, plan);
        labelling.skipped = plan->amounts;
        labelling.ties = FIRST_TIE;
        label_by_prices(job, centres, labelling);
    }
    return within_limits(&net, plan) ? KF_WITHIN_LIMITS : KF_BEYOND_LIMITS;
}
