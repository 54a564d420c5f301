/* This file is compiled once for each instruction set, as the table named by KF_BUILD. */
#include "assign/boxes/box_outliers.h"
#include "assign/boxes/boxes.h"
#include "assign/bundles.h"
#include "assign/nearest.h"
#include "assign/plain.h"
#include "assign/tiles/tile_outliers.h"
#include "assign/tiles/tiles.h"
#include "exact/centres.h"
#include "exact/costs.h"
#include "exact/ranking.h"
#include "exact/transform.h"
#include "fit/small.h"
#include "inspect/canonical.h"
#include "inspect/distinct.h"
#include "inspect/gather.h"
#include "inspect/moments.h"
#include "inspect/survey.h"
#include "limits/balance.h"
#include "silhouette/column_groups.h"
#include "silhouette/column_sweep.h"
#include "silhouette/distance_sums.h"
#include "start/growth/growth.h"
#include "start/line/line.h"
#include "start/partners.h"
#include "start/search/search.h"
#include "start/seeding.h"
#include "update/histograms.h"
#include "update/means.h"
#include "update/relocate.h"
#include "update/tolerance.h"

const kf_kernels KF_BUILD = {
    .name = KF_BUILD_NAME,
    .lanes = LANES,
    .panel = TILE_VECTORS * LANES,
    .fast_bytes = FAST_BYTES,
    .is_canonical = is_canonical,
    .range = range,
    .measure_columns = measure_columns,
    .group_identical = group_identical,
    .spread = spread,
    .gather_rows = gather_rows,
    .new_centres = new_centres,
    .update_centres = update_centres,
    .lay_out = lay_out,
    .cluster_weights = cluster_weights,
    .means = means,
    .moved_share = moved_share,
    .unassign = unassign,
    .follow = follow,
    .list_members = list_members,
    .relocate = relocate,
    .counted_medians = counted_medians,
    .costs = costs,
    .distances = distances,
    .transform = transform,
    .rank_nearest = rank_nearest,
    .search = search,
    .grow = grow,
    .make_line = make_line,
    .cut_line = cut_line,
    .fit_small = fit_small,
    .partners = partners,
    .distance_sums = distance_sums,
    .group_sums = group_sums,
    .sweep_column = sweep_column,
    .priced_labels = priced_labels,
    .balance = balance,
    .assign_plainly = assign_plainly,
    .new_bundles = new_bundles,
    .assign_by_bundles = assign_by_bundles,
    .new_screen = new_screen,
    .new_tiles = new_tiles,
    .assign_by_tiles = assign_by_tiles,
    .tile_counts = tile_counts,
    .find_nearest = find_nearest,
    .new_boxes = new_boxes,
    .assign_by_boxes = assign_by_boxes,
    .publish_labels = publish_labels,
    .mark_by_bundles = mark_by_bundles,
    .mark_by_tiles = mark_by_tiles,
    .mark_by_boxes = mark_by_boxes,
    .new_seeder = new_seeder,
    .draw = draw,
    .best_trial = best_trial,
    .add_seed = add_seed,
};
