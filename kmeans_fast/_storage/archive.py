"""Reads and writes an uncompressed .npz with a JSON header, for models and checkpoints."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from kmeans_fast._core.errors import FileFormatError

from .atomic import Path, replacing

MAX_BYTES, MAX_HEADER_BYTES = 8 * 2**30, 256 * 2**20
# ZIP's list of members is read whole, and ours is short.
MAX_DIRECTORY_BYTES = 2**17

Arrays = dict[str, np.ndarray]


class OtherKind(FileFormatError):
    """The file is one of ours, but holds something else than was asked for."""


def write_archive(
    path: Path, kind: str, version: int, fields: dict[str, Any], arrays: Arrays
) -> None:
    header = {"format": kind, "version": version, "arrays": sorted(arrays), **fields}
    text = json.dumps(header, default=lambda value: value.tolist()).encode()
    size = len(text) + sum(array.nbytes + 1024 for array in arrays.values())
    if size > MAX_BYTES or len(text) > MAX_HEADER_BYTES:
        raise ValueError(f"This {kind} would take {size:,} bytes; the limit is {MAX_BYTES:,}")
    members: dict[str, Any] = {"header": np.array(text), **arrays}
    with replacing(path) as file:
        np.savez(file, **members)


class _LimitedReader:
    """Wraps a file to refuse long reads, so that a damaged ZIP directory cannot exhaust memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.most = file, MAX_DIRECTORY_BYTES

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if size > self.most:
            raise ValueError("it claims more than it can hold")
        return self._file.read(size)


def _read_array(archive: zipfile.ZipFile, name: str, most: int) -> np.ndarray:
    """Reads an array, and allocates no more than the file holds, whatever its header claims."""
    member = archive.getinfo(f"{name}.npy")
    if member.compress_type != zipfile.ZIP_STORED or member.file_size > most:
        raise ValueError(f"{name} is compressed or too large")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        # Reading to the end checks the CRC.
        values = np.frombuffer(file.read(member.file_size), dtype)
    shaped = values.reshape(shape, order="F" if fortran_order else "C")
    return np.array(shaped, dtype.newbyteorder("="), order="C")


@contextlib.contextmanager
def reading_archive(path: Path, kind: str, version: int) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Gives the header and the arrays. Whatever the caller then finds wrong counts as damage."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_BYTES:
            raise FileFormatError(f"{name} has {size:,} bytes; the limit is {MAX_BYTES:,}")
        try:
            guarded: Any = _LimitedReader(file)
            archive = zipfile.ZipFile(guarded)
            guarded.most = size
            header = json.loads(_read_array(archive, "header", min(size, MAX_HEADER_BYTES)).item())
            if header["format"] != kind:
                raise OtherKind(f"{name} is a {header['format']!r:.40}, not a {kind}")
            if header["version"] > version:
                raise FileFormatError(
                    f"{name} has format version {header['version']}, and this release reads up "
                    f"to {version}. Upgrade kmeans_fast."
                )
            listed = sorted(f"{key}.npy" for key in ["header", *header["arrays"]])
            members = archive.infolist()
            if listed != sorted(archive.namelist()) or sum(m.file_size for m in members) > size:
                raise ValueError("its members are not those that its header lists")
            yield header, {key: _read_array(archive, key, size) for key in header["arrays"]}
        except (FileFormatError, MemoryError):
            raise
        except Exception as error:
            # zipfile, json and NumPy raise many types between them.
            reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            reason = reason.replace('"There is no item named ', "").replace(' in the archive"', "")
            raise FileFormatError(f"{name} is damaged, or is not a {kind}: {reason:.200}") from None
