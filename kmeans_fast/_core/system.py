"""Holds all that the Python does differently on Windows."""

import errno
import io
import os
import signal
import sys
import time
from typing import IO, Any

WINDOWS = sys.platform == "win32"
# Terminals, job schedulers and resource limits end a process with these signals.
ENDING_SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ("HUP", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "BREAK")
    if hasattr(signal, f"SIG{name}")
]
# On Windows a virus scanner may hold a new file open for a moment. These are the waits, in seconds.
PATIENCE = (0.01, 0.03, 0.1, 0.3, 1) if WINDOWS else ()


def physical_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        # This is a MEMORYSTATUSEX, which starts with its own size. The total comes next.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def readable_again(temporary: IO[Any]) -> Any:
    """Returns a path that opens a `TemporaryFile`. Windows has none, so there it is a buffer."""
    temporary.flush()
    if not WINDOWS:
        return f"/dev/fd/{temporary.fileno()}"
    import mmap

    size = os.fstat(temporary.fileno()).st_size
    return mmap.mmap(temporary.fileno(), size, access=mmap.ACCESS_READ) if size else b""


def replace(new: str, target: str) -> None:
    """Renames a file over another. Windows refuses while any program has either open."""
    for seconds in (*PATIENCE, None):
        try:
            return os.replace(new, target)
        except PermissionError as error:
            if seconds is None:
                problem = "Cannot replace a file that is protected, or open in another program"
                raise PermissionError(error.errno, problem, target) from None
            time.sleep(seconds)


def prepare_standard_streams() -> None:
    """Makes any text printable. Windows would write to a pipe or a file in an old code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if WINDOWS:
                stream.reconfigure(encoding="utf-8", newline="\n")
            stream.reconfigure(errors="backslashreplace")


def is_broken_pipe(error: OSError) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    on_windows = WINDOWS and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or on_windows
