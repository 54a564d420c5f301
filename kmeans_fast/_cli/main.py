"""Runs a command, and turns what goes wrong into a line and an exit status."""

from __future__ import annotations

import errno
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from kmeans_fast._core.errors import ParameterError
from kmeans_fast._core.system import ENDING_SIGNALS, is_broken_pipe, prepare_standard_streams

from . import commands
from .errors import BAD_DATA, BAD_USAGE, SYSTEM_FAILURE, UsageError
from .options import parser
from .report import tell

EXTRAS = {
    "pyarrow": "tables", "python_calamine": "tables", "matplotlib": "plot", "sqlglot": "export",
    "onnx": "export",
}  # fmt: skip


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"warning: {message}")


def _terminate(number: int, _: object) -> None:
    """Unwinding removes unfinished files, so a second signal must not interrupt it."""
    if not isinstance(sys.exception(), SystemExit):
        raise SystemExit(128 + number)


def _unless_undecodable(event: Any) -> None:
    """pyarrow prints a traceback for a ragged row that is not UTF-8, before its proper error."""
    if event.exc_type is not UnicodeDecodeError:
        sys.__unraisablehook__(event)


def main(arguments: Sequence[str] | None = None) -> int:
    args = parser().parse_args(arguments)
    prepare_standard_streams()
    if getattr(args, "verbose", 0):
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("kmeans_fast").setLevel("INFO" if args.verbose == 1 else "DEBUG")
    # A signal that the caller ignores, as nohup does SIGHUP, stays ignored.
    caught = [number for number in ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, _terminate)
    earlier_hook, sys.unraisablehook = sys.unraisablehook, _unless_undecodable
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = _warn
            getattr(commands, args.command.replace("-", "_"))(args)
        sys.stdout.flush()
    except (UsageError, ParameterError) as error:
        return _fail(BAD_USAGE, error)
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        return _fail(BAD_USAGE, f"this needs {error.name}: install kmeans_fast's `{extra}` extra")
    except MemoryError:
        return _fail(SYSTEM_FAILURE, "out of memory; --max-memory caps what a fit takes")
    except ValueError as error:
        from_numpy = str(error).startswith("X contains")
        return _fail(BAD_DATA, f"{error}{', counting from 0; see --missing' * from_numpy}")
    except OSError as error:
        if is_broken_pipe(error):  # Python flushes again at exit, so that must go nowhere.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141  # A shell gives this for SIGPIPE.
        unreadable = error.errno in (None, errno.ENOENT, errno.EISDIR, errno.EACCES)
        problem = f"{error.filename}: {error.strerror}" if error.filename else error
        return _fail(BAD_DATA if unreadable else SYSTEM_FAILURE, problem)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
        sys.unraisablehook = earlier_hook
    return 0


def _fail(status: int, problem: object) -> int:
    tell(f"error: {problem}")
    return status
