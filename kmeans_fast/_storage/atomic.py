"""Writes a file so that its name always holds the old contents or all of the new."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import threading
from collections.abc import Iterator
from typing import BinaryIO

Path = str | os.PathLike[str]


def _open_beside(path: Path) -> tuple[str, str, BinaryIO]:
    """The real target, and a hidden file in its folder that no one else has opened."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    replaced = os.stat(target).st_mode if os.path.exists(target) else None
    if replaced is not None and not stat.S_ISREG(replaced):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    part = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.part")
    try:
        # A private file stays private, also while its successor is being written.
        mode = 0o666 if replaced is None else stat.S_IMODE(replaced)
        descriptor = os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        problem = f"Cannot write in the folder ({error.strerror})"
        raise OSError(error.errno, problem, os.fspath(path)) from None
    if replaced is not None:
        with contextlib.suppress(OSError):  # Some file systems have no modes.
            os.fchmod(descriptor, mode)
    return target, part, open(descriptor, "wb")


def require_writable(path: Path) -> None:
    _, part, file = _open_beside(path)
    file.close()
    os.unlink(part)


@contextlib.contextmanager
def syncing_behind(file: BinaryIO) -> Iterator[None]:
    """Sends a long file to the disk as it grows, so that little is left to wait for at its end."""
    from concurrent.futures import ThreadPoolExecutor

    done = threading.Event()

    def sync() -> None:
        while not done.wait(0.5):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(sync)
        try:
            yield
        finally:
            done.set()
        syncing.result()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    target, part, file = _open_beside(path)
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(part, target)
    except BaseException as error:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(part)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        raise
