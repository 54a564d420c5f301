"""Writes a file so that its name always holds the old contents or all of the new."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

from kmeans_fast._core import system

Path = str | os.PathLike[str]


def _open_beside(path: Path) -> tuple[str, str, BinaryIO]:
    """Returns the real target, and the name and handle of a new hidden file in its folder."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    replaced = os.stat(target) if os.path.exists(target) else None
    if replaced and not stat.S_ISREG(replaced.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    part = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.part")
    try:
        # A private file stays private, also while its successor is being written.
        mode = 0o600 if replaced else 0o666
        descriptor = os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        problem = f"Cannot write in the folder ({error.strerror})"
        raise OSError(error.errno, problem, os.fspath(path)) from None
    if replaced and not system.WINDOWS:  # There a file gets the permissions of its folder.
        _copy_access(descriptor, replaced)
    return target, part, open(descriptor, "wb")


def _copy_access(descriptor: int, replaced: os.stat_result) -> None:
    """Gives a new file the group, mode and owner of the one that it replaces, where allowed."""
    with contextlib.suppress(OSError):  # Only root and a group's members may choose that group.
        os.fchown(descriptor, -1, replaced.st_gid)
    mode = stat.S_IMODE(replaced.st_mode)
    if os.fstat(descriptor).st_gid != replaced.st_gid:
        # Another group gets only the rights that everyone else had.
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        os.fchmod(descriptor, mode)
    with contextlib.suppress(OSError):  # Only root may give a file away.
        os.fchown(descriptor, replaced.st_uid, -1)


def _sync_folder(folder: str) -> None:
    """Writes a folder to the disk. Until then, a power cut can undo a rename in it."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # A folder may be writable but not readable, and some file systems cannot sync one.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


def require_writable(path: Path) -> None:
    _, part, file = _open_beside(path)
    file.close()
    os.unlink(part)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Gives a file to write, which replaces `path` if the block ends without an error."""
    target, part, file = _open_beside(path)
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        system.replace(part, target)
        _sync_folder(os.path.dirname(target))
    except BaseException as error:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(part)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        raise
