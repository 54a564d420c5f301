"""Runs the `export` command."""

from __future__ import annotations

from argparse import Namespace

import kmeans_fast as kf
from kmeans_fast._storage.atomic import replacing

from .errors import UsageError
from .outputs import check_outputs


def export(args: Namespace) -> None:
    as_onnx = args.output.lower().endswith(".onnx")
    if args.output != "-":
        if not args.output.lower().endswith((".sql", ".onnx")):
            raise UsageError(f"--output {args.output} must end in .sql or .onnx")
        check_outputs({"export's --output": args.output}, [args.model])
    if as_onnx and (args.table or args.dialect or args.columns or args.names):
        raise UsageError("--table, --dialect, --columns and --names are for SQL, not for ONNX")
    if not as_onnx and not args.table:
        raise UsageError("give --table for SQL, or an --output that ends in .onnx")
    model = kf.load(args.model)
    if as_onnx:
        content = model.to_onnx().SerializeToString()
    else:
        lists = {name: getattr(args, name) for name in ("columns", "names")}
        options = {name: text.split(",") for name, text in lists.items() if text}
        content = f"{model.to_sql(args.table, args.dialect or 'duckdb', **options)}\n".encode()
    if args.output == "-":
        print(content.decode(), end="")
    else:
        with replacing(args.output) as file:
            file.write(content)
