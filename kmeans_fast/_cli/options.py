"""Defines the command line's grammar."""

from __future__ import annotations

import argparse
import codecs
from collections.abc import Callable
from typing import Any

from kmeans_fast import __version__
from kmeans_fast._choose.sweep import MOST_K_VALUES
from kmeans_fast._core.metrics import POWERS

# These options set the estimator's parameters of the same name.
PARAMETERS = (
    "n_init", "max_iter", "tol", "metric", "p", "center", "trim", "standardize", "tie_break",
    "random_state", "n_threads", "max_memory", "checkpoint", "device", "effort", "size_min",
    "size_max",
)  # fmt: skip
DEFAULT_RANGE = range(1, 21)


def k_values(text: str) -> list[int]:
    found: list[int] = []
    try:
        for part in text.split(","):
            first, *rest = map(int, part.split(":", 2))
            found += range(first, (rest or [first])[0] + 1, *rest[1:])[: MOST_K_VALUES + 1]
    except ValueError:
        found = []
    if not 0 < len(found) <= MOST_K_VALUES or min(found) < 1:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a positive number, a range such as 2:20 or 10:100:10, or a list such "
            f"as 2,4,8, of at most {MOST_K_VALUES:,} values"
        )
    return found


def _k(text: str) -> list[int]:
    return list(DEFAULT_RANGE) if text == "auto" else k_values(text)


def _auto_or(kind: type) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        return text if text == "auto" else kind(text)

    convert.__name__ = f"'auto' or {kind.__name__}"
    return convert


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding {text!r}") from None
    return codecs.lookup(text).name


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise argparse.ArgumentTypeError("give one ASCII character, 'tab' or 'space'")
    return text


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)


def _ratio(text: str) -> float:
    if not 1 <= float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a ratio of at least 1, such as 2")
    return float(text)


def _sizes(text: str) -> float | list[float]:
    try:
        sizes = [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number, or a list such as 100,200,50 with one for each cluster"
        ) from None
    return sizes if len(sizes) > 1 else sizes[0]


def _add_reading(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "data",
        metavar="DATA",
        help=".npy, CSV or TSV (or gzipped), .xlsx, Parquet (file, folder or glob), or - for stdin",
    )
    add = command.add_argument_group("reading DATA").add_argument
    add("--columns", action="append", metavar="A,B", help="use these; default: the numeric ones")
    add("--exclude", action="append", metavar="A,B", help="leave these out")
    add(
        "--missing",
        choices=("error", "drop", "mean"),
        help="for a row with a missing value: stop (the default), leave it unlabelled, or fill in "
        "the column's mean",
    )
    add("--na", action="append", metavar="VALUE", help="also marks a missing value, as -9999 may")
    add("--sheet", metavar="NAME", help="of a workbook, or its number from 1; default: the first")
    add("--delimiter", type=_delimiter, help="between cells; default: found from the first rows")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','; the other groups digits")
    add("--encoding", type=_encoding, help="such as cp1252; default: UTF-8 or UTF-16")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--skip-rows", type=_count, metavar="N", help="rows above the table")
    add = command.add_argument_group("resources").add_argument
    add("--threads", "--n-threads", dest="n_threads", type=int, metavar="N")
    add("--device", metavar="NAME", help="cpu, or cuda for an NVIDIA GPU")
    add("--max-memory", metavar="SIZE", help="such as 2GB; big tables go through a temporary file")
    add("-v", "--verbose", action="count", default=0, help="log each phase; twice, each step")


def _add_fitting(command: argparse.ArgumentParser, init: str) -> None:
    add = command.add_argument_group("clustering").add_argument
    add("--weights", metavar="COLUMN", help="a row of weight w counts as w copies")
    add("--standardize", action="store_true", default=None, help="give each column variance 1")
    add("--categorical", action="append", metavar="A,B", help="these hold categories; or auto")
    add("--log", action="append", metavar="A,B", help="cluster the logarithms of these; or auto")
    add("--metric", choices=list(POWERS), help="default: euclidean, or haversine for places")
    add("-p", "--p", type=float, help="the power of the Minkowski metric")
    add("--center", choices=("auto", "mean"), help="mean: arithmetic means under any metric")
    add("--trim", type=float, metavar="SHARE", help="label this farthest share -1, as outliers")
    add("--init", help=init)
    add("--effort", choices=("auto", "low", "high"), help="how hard to search for good clusters")
    add("--n-init", type=_auto_or(int), metavar="N", help="restarts")
    add("--max-iter", type=int, metavar="N")
    add("--tol", type=_auto_or(float), help="0 runs to convergence")
    add("--tie-break", choices=("random", "first"))
    add(
        "--seed",
        "--random-state",
        dest="random_state",
        type=int,
        metavar="N",
        help="to repeat a run",
    )


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        "kmeans-fast",
        description="Fast, exact k-means.",
        epilog="Exit status: 0 success, 1 bad data, 2 bad usage, 3 no memory or disk space.",
    )
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # An abbreviation in a job's script would break when an option is added.
        found = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name not in ("predict", "export"):
            found.add_argument("--json", action="store_true", help="print one JSON object")
        return found

    labelled = "the rows with `cluster` and `distance`: .csv, .tsv (also .gz) or .parquet"
    verbatim = "put no apostrophe before text that a spreadsheet would run as a formula"
    fit = command("fit", "Cluster the rows of a file.")
    fit.add_argument(
        "-k", "--k", "--n-clusters", type=_k,
        help="how many clusters; 'auto' or a range such as 2:12 chooses",
    )  # fmt: skip
    fit.add_argument("--by", metavar="COLUMN", help="fit one model for each value of this column")
    for option, extreme in ("--size-min", "fewest"), ("--size-max", "most"):
        text = f"the {extreme} rows in a cluster, or its weight with --weights; or one for each"
        fit.add_argument(option, type=_sizes, metavar="N", help=text)
    fit.add_argument("--model", metavar="FILE", help="save the model, as .npz")
    fit.add_argument("-o", "--output", metavar="FILE", help=labelled)
    fit.add_argument("--checkpoint", metavar="FILE", help="resume from this file if killed")
    fit.add_argument("--verbatim", action="store_true", help=verbatim)
    _add_reading(fit)
    _add_fitting(fit, "auto, k-means++, random, or a saved model to start from")

    predict = command("predict", "Label the rows of a file with a saved model.")
    predict.add_argument("model", metavar="MODEL")
    predict.add_argument(
        "-o", "--output", metavar="FILE", default="-", help=f"{labelled}; default: stdout"
    )
    predict.add_argument(
        "--by", metavar="COLUMN", help="the column of groups, if `fit --by` knew it by another name"
    )
    predict.add_argument("--verbatim", action="store_true", help=verbatim)
    predict.add_argument(
        "--max-drift", type=_ratio, metavar="RATIO",
        help="fail if the rows' mean cost is over this many times the fit's",
    )  # fmt: skip
    _add_reading(predict)

    add = command("export", "Write a saved model as SQL or ONNX.").add_argument
    add("model", metavar="MODEL")
    add("-o", "--output", metavar="FILE", default="-", help=".sql or .onnx; default: SQL on stdout")
    add("--table", metavar="NAME", help="the table to label, such as sales.customers")
    add("--dialect", help="duckdb (the default), postgres, sqlite, bigquery, databricks, snowflake")
    add("--columns", metavar="A,B", help="the table's names for the model's columns, in order")
    add("--names", metavar="A,B", help="for the two new columns; default: cluster,distance")

    choose = command("choose-k", "Score each number of clusters, and say which to take.")
    choose.add_argument(
        "-k", "--k", type=k_values, default=list(DEFAULT_RANGE), metavar="FIRST:LAST",
        help="both included; default: 1:20",
    )  # fmt: skip
    choose.add_argument("--plot", metavar="FILE", help="draw the curves: .png, .svg or .pdf")
    _add_reading(choose)
    _add_fitting(choose, "auto, k-means++ or random")

    command("info", "Describe this installation.")
    return root
