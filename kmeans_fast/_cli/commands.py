"""Runs each command with one function, on top of the public API."""

from __future__ import annotations

import importlib
import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

import kmeans_fast as kf
from kmeans_fast._backends.sources import open_rows
from kmeans_fast._core import checks
from kmeans_fast._storage.atomic import replacing

from .data import Data, open_table, plain_array
from .drift import Drift
from .errors import DataError, UsageError
from .export import export as export
from .files import files_of
from .groups import Groups, fitted_labels, load, models_in
from .options import PARAMETERS
from .outputs import check_outputs
from .places import latitude_first, metric_for
from .report import show_choice, show_fit, show_groups, tell

if TYPE_CHECKING:
    from kmeans_fast._cli.tables.columns import Selection
    from kmeans_fast._cli.tables.table import Table

STARTS = (None, "auto", "k-means++", "random")
# A fit takes these parameters from the model that it starts from, unless told otherwise.
INHERITED = ("metric", "p", "center", "trim", "standardize", "tie_break")
# With up to this many centres, labelling a table takes less time than writing it.
FEW_CENTRES = 400


def _params(args: Namespace, k: int, earlier: kf.KMeans | None = None) -> dict[str, Any]:
    """Returns the estimator's parameters. They are checked now, so a mistake costs no reading."""
    params = {name: getattr(earlier, name) for name in INHERITED} if earlier else {}
    if args.metric:
        params.pop("p", None)
    params |= {name: v for name in PARAMETERS if (v := getattr(args, name, None)) is not None}
    model = kf.KMeans(k, **params)
    model._require_sound_params()
    _require_device(model, args, fitting=True)
    return params | {"init": earlier or args.init or "auto", "verbose": _shows_bar(args)}


def _require_device(model: kf.KMeans, args: Namespace, fitting: bool) -> None:
    """Opens one row on the GPU, if it was asked for, to learn whether it can run this model."""
    if not checks.device(args.device or "auto").startswith("cuda"):
        return
    try:
        row = open_rows(np.ones((1, 1)), None, 1, model._options(), device=args.device)
        if fitting:
            row.require_supported()
    except (ImportError, RuntimeError, ValueError) as error:
        raise UsageError(str(error).replace("device='cpu'", "--device cpu")) from None


def _shows_bar(args: Namespace) -> bool:
    return sys.stderr.isatty() and not args.verbose


def _read(
    args: Namespace, files: list[str], params: dict[str, Any]
) -> tuple[Data, Table | None, Selection | None]:
    """Returns the matrix, with the table and the columns that gave it if a table was needed.

    If the columns are places, it adds their metric to `params`.
    """
    earlier = params["init"] if isinstance(params["init"], kf.KMeans) else None
    data, width = plain_array(args, files), earlier.n_features_in_ if earlier else None
    as_it_is = (
        data and width in (None, data.X.shape[1]) and not hasattr(earlier, "feature_names_in_")
    )
    if data and as_it_is and not getattr(args, "output", None):
        return data, None, None
    from kmeans_fast._cli.tables.columns import choose_columns
    from kmeans_fast._cli.tables.matrix import read_matrix

    table = _opened(args, files)
    selection = choose_columns(table, args, earlier)
    if not earlier and (swapped := latitude_first(args, selection.encoder.description.names)):
        selection = choose_columns(table, swapped)._replace(left_out=selection.left_out)
    if not (data and as_it_is):
        data = read_matrix(table, selection, args.missing, kf.KMeans(**params))
    if not earlier:
        params |= metric_for(args, data)
    return data, table, selection


def _opened(args: Namespace, files: list[str]) -> Table:
    table = open_table(args, files)
    for note in table.notes:
        tell(note)
    return table


def _column_params(data: Data) -> dict[str, Any]:
    """Returns the parameters with which Python would prepare the columns as the command has."""
    params: dict[str, Any] = {"missing": "error" if data.fill_values is None else "mean"}
    if found := data.description:
        params["columns"], params["na"] = found.names, list(found.na) or None
        params["categorical"] = [
            column.name for column in found.columns if column.categories
        ] or None
        params["log"] = [column.name for column in found.columns if column.log] or None
    return params


def _require_rows(data: Data, k: int) -> None:
    if len(data.X) < k:
        raise DataError(f"there are {len(data.X):,} rows to cluster, fewer than k={k}")


def _limits_sizes(args: Namespace) -> bool:
    return args.size_min is not None or args.size_max is not None


def _checked_start(args: Namespace) -> tuple[kf.KMeans | None, list[int]]:
    """Returns the model to start from, and the values of k."""
    if args.init not in STARTS and not os.path.isfile(args.init):
        raise UsageError(f"--init {args.init} is not auto, k-means++, random or a saved model")
    earlier = None if args.init in STARTS else kf.load(args.init)
    ks = args.k or ([len(earlier.cluster_centers_)] if earlier else None)
    if ks is None:
        raise UsageError("give -k: a number of clusters, or auto")
    if earlier and ks != [k := len(earlier.cluster_centers_)]:
        raise UsageError(f"--init {args.init} has {k} clusters, so -k must be {k} or left out")
    if len(ks) > 1 and args.checkpoint:
        raise UsageError("--checkpoint needs a single -k")
    if len(ks) > 1 and _limits_sizes(args):
        raise UsageError("--size-min and --size-max need a single -k")
    if args.by is not None and (len(ks) > 1 or earlier or args.checkpoint):
        raise UsageError("--by needs a single -k, and takes no --checkpoint or model as --init")
    return earlier, ks


def fit(args: Namespace) -> None:
    earlier, ks = _checked_start(args)
    params, files = _params(args, ks[0], earlier), files_of(args.data)
    outputs = {"--model": args.model, "--output": args.output, "--checkpoint": args.checkpoint}
    check_outputs(outputs, [args.data, *files, *([args.init] if earlier else [])])
    data, table, selection = _read(args, files, params)
    _require_rows(data, 1 if data.groups else min(ks))
    if args.output and table:
        from kmeans_fast._cli.tables.writer import require_writable_text

        require_writable_text(table, args.output)
    choice = None
    fitted: kf.KMeans | Groups
    if table and selection and selection.by is not None:
        from kmeans_fast._cli.tables.columns import name_of

        fitted = Groups.fit(name_of(table, selection.by), data, ks[0], params)
    elif len(ks) > 1:
        choice = kf.choose_k(data.encoded, ks, sample_weight=data.weights, **params)
        fitted = choice.model()
    else:
        fitted = kf.KMeans(ks[0], **params).fit(data.encoded, sample_weight=data.weights)
    for model in models_in(fitted):
        model.set_params(verbose=0, n_threads=None, max_memory=None, **_column_params(data))
        if not _limits_sizes(args):
            del model.labels_
    if args.model:
        fitted.save(args.model)
    if args.output and table and selection:
        _write_fitted(table, fitted, selection, data, args)
    if isinstance(fitted, Groups):
        show_groups(fitted, data, ks[0], args.json)
    else:
        show_fit(fitted, data, choice, args.json)


def _write_fitted(
    table: Table, fitted: kf.KMeans | Groups, selection: Selection, data: Data, args: Namespace
) -> None:
    from kmeans_fast._cli.tables.gaps import Gaps
    from kmeans_fast._cli.tables.labelling import (
        relabelled,
        with_labels,
        with_predictions,
        without_last_label,
    )

    _ready_to_stream(fitted, args)
    rows_differ = data.ends_in_totals or (data.incomplete and data.fill_values is None)
    if rows_differ or isinstance(fitted, Groups):
        gaps, drift = Gaps(table, selection), Drift(models_in(fitted)[0], None)
        labelled = with_predictions(table, fitted, selection, args.missing, gaps, drift)
    else:
        labelled = with_labels(table, fitted, data.X)
    labelled = without_last_label(labelled) if data.ends_in_totals else labelled
    if _limits_sizes(args):  # Prices alone may miss the size limits.
        labelled = relabelled(labelled, *fitted_labels(fitted, data))
    _write(table, labelled, args)


def _ready_to_stream(fitted: kf.KMeans | Groups, args: Namespace) -> None:
    """Between batches OpenMP's threads spin, on the cores that reading and writing need."""
    for model in models_in(fitted):
        light = len(model.cluster_centers_) <= FEW_CENTRES and model.metric != "minkowski"
        model.set_params(n_threads=args.n_threads or (1 if light else None), max_memory=None)
        model.set_params(device=args.device or "auto")


def _write(table: Table, labelled: Iterable[Any], args: Namespace) -> None:
    from kmeans_fast._cli.tables.writer import write_labelled

    for note in write_labelled(table, labelled, args.output, _shows_bar(args), args.verbatim):
        tell(note)


def predict(args: Namespace) -> None:
    from kmeans_fast._cli.tables.columns import choose_columns
    from kmeans_fast._cli.tables.gaps import Gaps
    from kmeans_fast._cli.tables.labelling import with_predictions

    kf.KMeans(n_threads=args.n_threads, max_memory=args.max_memory)._require_sound_params()
    files = files_of(args.data)
    if args.output != "-":
        check_outputs({"--output": args.output}, [args.data, *files, args.model])
    model = models_in(fitted := load(args.model))[0]
    if isinstance(fitted, Groups):
        args.by = fitted.by if args.by is None else args.by
    elif args.by is not None:
        raise UsageError("--by needs a model that was fitted with it")
    if args.missing == "mean" and not hasattr(model, "fill_values_"):
        raise UsageError("--missing mean needs a model that was fitted with it; try --missing drop")
    _require_device(model, args, fitting=False)
    drift = Drift(model, args.max_drift)
    if args.max_drift and drift.fitted is None:
        raise UsageError("--max-drift needs a model that was fitted, and this one has only centres")
    table = _opened(args, files)
    selection = choose_columns(table, args, model)
    _ready_to_stream(fitted, args)
    dropped = Gaps(table, selection)
    _write(table, with_predictions(table, fitted, selection, args.missing, dropped, drift), args)
    tell(str(drift))
    if isinstance(fitted, Groups) and (rows := fitted.unknown_rows):
        tell(f"rows left without a cluster: {rows:,}, for a {args.by!r} that the fit did not see")
    for name, rows in selection.encoder.unseen.items():
        tell(f"rows with a value of {name!r} that the fit did not see: {rows:,}")
    if dropped.incomplete:
        count = f"{dropped.incomplete:,} of {dropped.rows:,}"
        tell(f"rows left without a cluster: {count}, for {dropped.blame()}")
    if table.empty_rows:
        tell(f"empty rows passed over: {table.empty_rows:,}")


def choose_k(args: Namespace) -> None:
    if args.init not in STARTS:
        raise UsageError("--init must be auto, k-means++ or random here")
    params, files = _params(args, args.k[0]), files_of(args.data)
    check_outputs({"--plot": args.plot}, [args.data, *files])
    figures = importlib.import_module("matplotlib.figure") if args.plot else None
    data = _read(args, files, params)[0]
    _require_rows(data, min(args.k))
    choice = kf.choose_k(data.encoded, args.k, sample_weight=data.weights, **params)
    if figures:
        figure = figures.Figure(figsize=(10, 3.8), layout="constrained")
        choice.plot(figure.subplots(1, 2))
        with replacing(args.plot) as file:
            figure.savefig(file, format=args.plot.rpartition(".")[2].lower(), dpi=110)
    show_choice(choice, data, args.json)


def info(args: Namespace) -> None:
    found = kf.info()
    lines = [f"{name}: {', '.join(v) if isinstance(v, list) else v}" for name, v in found.items()]
    print(json.dumps(found) if args.json else "\n".join(lines))
