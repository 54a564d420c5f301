"""Finds the distance beyond which a given share of the weight lies."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .partition import CpuPartition
from .rows import CHUNK

# A sample of this many rows says how far out to look for the cut. Fewer rows are all measured.
SAMPLE_ROWS = 2048
# A weighted cut sorts at most this many rows, and its histograms have 2 to this power bins.
SORTED_ROWS, HISTOGRAM_BITS = 2048, 10


class Cut(NamedTuple):
    distance: float
    beyond: np.ndarray  # These rows lie strictly farther.
    at: np.ndarray  # These rows lie exactly at the distance.
    fraction: float  # This share of their weight is left out.
    beyond_labels: np.ndarray
    at_labels: np.ndarray


def _pieces(count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, count, CHUNK))


def _weight_of(indices: np.ndarray, weights: np.ndarray | None) -> float:
    if weights is None:
        return len(indices)
    return sum(weights[indices[part]].sum() for part in _pieces(len(indices)))


def _cut_distance(
    indices: np.ndarray, distances: np.ndarray, weights: np.ndarray | None, allowed: float
) -> float:
    """Returns the least of the given rows' distances with at most `allowed` weight beyond it."""
    if weights is None:
        rank = max(0, len(distances) - 1 - int(allowed))
        return float(np.partition(distances, rank)[rank])
    # Sorting many rows would take much memory, and could not be interrupted. So histograms first
    # narrow down where the cut lies. They count by the distances' bits, which sort as they do.
    bits, count = distances.view(np.int64), len(distances)
    low, high = int(bits.min()), int(bits.max())
    while count > SORTED_ROWS and low < high:
        shift = max(0, (high - low).bit_length() - HISTOGRAM_BITS)
        sizes, totals = np.zeros((2, ((high - low) >> shift) + 1))
        for part in _pieces(len(bits)):
            inside = (bits[part] >= low) & (bits[part] <= high)
            bins = (high - bits[part][inside]) >> shift
            sizes += np.bincount(bins, minlength=len(sizes))
            totals += np.bincount(bins, weights[indices[part][inside]], len(sizes))
        at = min(int(np.searchsorted(totals.cumsum(), allowed, "right")), sizes.nonzero()[0][-1])
        allowed, count = max(0, allowed - totals[:at].sum()), sizes[at]
        low, high = max(low, high - (int(at + 1) << shift) + 1), high - (int(at) << shift)
    if low == high:
        return float(np.int64(low).view(np.float64))
    left = np.flatnonzero((bits >= low) & (bits <= high))
    order = left[np.argsort(-distances[left], kind="stable")]
    rank = int(np.searchsorted(np.cumsum(weights[indices[order]]), allowed, "right"))
    return float(distances[order[min(rank, len(order) - 1)]])


def find_cut(partition: CpuPartition, share: float) -> Cut:
    """A sample says how far out to look, and the path's bounds spare measuring most rows."""
    rows = partition.rows
    weights = rows.weights if rows.copies is None else rows.copies
    excess = share * (rows.n if weights is None else float(weights.sum()))
    stride = rows.n // SAMPLE_ROWS
    sample = _sampled_norms(partition, stride) if stride > 4 else np.empty(0)
    if rows.copies is not None and len(sample):
        # Far rows have few copies, so they are a larger share of the distinct rows.
        passed = np.cumsum(rows.copies[::stride][np.argsort(-sample)])
        share = (1 + np.searchsorted(passed, excess / stride)) / len(sample)
    sample.sort()
    while True:
        expected = share * len(sample)
        rank = len(sample) - int(expected + 2 * math.sqrt(expected)) - 3
        least = sample[rank] if rank > 0 else 0
        indices, labels, norms = _rows_beyond(partition, least)
        if len(indices) == 0 and least == 0:  # Every row is without a direction.
            return Cut(math.inf, indices, indices, 0, labels, labels)
        if least == 0 or _weight_of(indices, weights) > 1.001 * excess:
            allowed = excess * (1 + 2**-40)  # This makes 0.29 of 100 rows 29.
            distance = _cut_distance(indices, rows.metric.distances(norms), weights, allowed)
            # Norms just under the least one may round to the same distance.
            floor = rows.metric.distances(np.array([least], float))[0]
            if least == 0 or not rows.metric.cosine or distance > floor:
                break
        del indices, labels, norms
        share = 2 * share + 2 / len(sample)
    # The norms have become distances. Each long array goes as soon as it has been used.
    farther, level = np.flatnonzero(norms > distance), np.flatnonzero(norms == distance)
    del norms
    beyond_labels, at_labels = labels.take(farther), labels.take(level)
    del labels
    beyond, at = indices.take(farther), indices.take(level)
    del indices, farther, level
    rest = excess - _weight_of(beyond, weights)
    fraction = rest / _weight_of(at, weights) if rest > excess * 2**-40 else 0.0
    return Cut(distance, beyond, at, fraction, beyond_labels, at_labels)


def _sampled_norms(partition: CpuPartition, stride: int) -> np.ndarray:
    rows, which = partition.rows, slice(None, None, stride)
    if not partition.path.labels_late:
        return partition.norms(which)
    sample = rows.like(rows.part(which), None, partition.k, rows.options).prepared("label")
    return sample.partition(partition.centres, trim=0).norms()


def _rows_beyond(partition: CpuPartition, least: float) -> tuple[np.ndarray, ...]:
    """Returns the rows whose norm is at least so much, with their labels and norms."""
    rows, path = partition.rows, partition.path
    if least == 0 or not path.bounded:
        marks = (norms := partition.norms()) >= least
        marks[rows.zero_rows] = False
        found = np.flatnonzero(marks)
        return found, partition.labels()[found], norms[found]
    path.mark(least, marks := np.zeros(rows.n, bool))
    marks[rows.zero_rows] = False
    found = np.flatnonzero(marks)
    labels, norms, count = np.empty(len(found), np.int32), np.empty(len(found)), 0
    # The rows that prove to be beyond move to the front, so that no second list is needed.
    for part in rows.spans(len(found)):
        marked = path.ledger.labels.take(some := found[part])
        measured = rows.matrix_of(rows.part(some)).distances(partition.loaded, marked)
        kept = np.flatnonzero(measured >= least)
        for to, values in ((found, some), (labels, marked), (norms, measured)):
            to[count : count + len(kept)] = values.take(kept)
        count += len(kept)
    return found[:count], labels[:count], norms[:count]
