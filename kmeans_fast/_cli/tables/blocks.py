"""Cuts CSV text into blocks of whole rows, which can be parsed one at a time.

pyarrow's streaming reader would do this, but it drops the LF of a quoted CRLF that lies on the edge
of a block. It also calls Python streams and decoders from its own threads, which can abort the
interpreter as it exits.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator

import pyarrow as pa

MAX_LINE_BYTES = 4 * 2**20


class LongRow(Exception):
    """A row is over the limit, or a quote is never closed."""


def row_blocks(
    stream: pa.NativeFile, size: int, skipped: int, delimiter: str
) -> Iterator[memoryview]:
    """Yields about `size` bytes of UTF-8 at a time, from below the first `skipped` lines."""
    rest = _skip_lines(stream, size, skipped)
    while more := stream.read(size):
        text = rest + more
        if end := _end_of_last_row(text, delimiter):
            yield memoryview(text)[:end]
        if len(rest := text[end:]) > MAX_LINE_BYTES:
            raise LongRow
    if rest:
        yield memoryview(rest)


def _skip_lines(stream: pa.NativeFile, size: int, count: int) -> bytes:
    """Returns what was read beyond those lines."""
    rest: bytes = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    while count and (more := stream.read(size)):
        *lines, rest = (rest + more).splitlines(keepends=True)
        if len(lines) >= count:
            return b"".join([*lines[count:], rest])
        count -= len(lines)
    return b"".join(rest.splitlines(keepends=True)[count:])


def _end_of_last_row(text: bytes, delimiter: str) -> int:
    """`text` starts with a row. Returns 0 if that row does not end in it.

    An odd run of quotes that follows ordinary text either closes a cell or is plain text, as in
    5" disk, so what comes next is outside quotes. From there to the next such run, each quote
    switches between inside and outside. The search can therefore start from the end of the text.
    """
    last_closing = re.compile(
        rf'(?s).*("(?<=[^\r\n"{re.escape(delimiter)}]")(?:"")*+)(?!")'.encode()
    )
    end = len(text) - text.endswith(b"\r")  # A last CR may be half of a CRLF.
    while end:
        closing = last_closing.match(text, 0, text.rfind(b'"', 0, end) + 1)
        before, start = closing.span(1) if closing else (0, 0)
        if found := _end_of_last_line(text, start, end):
            return found
        end = before
    return 0


def _end_of_last_line(text: bytes, start: int, end: int) -> int:
    """Returns the end of the last line break with an even number of quotes since `start`, or 0."""
    quotes = text.count(b'"', start, text.rfind(b'"', start, end) + 1)
    for quotes_before in range(quotes, -1, -1):
        piece = max(start, text.rfind(b'"', start, end) + 1)
        line_break = max(text.rfind(b"\n", piece, end), text.rfind(b"\r", piece, end))
        if line_break >= 0 and quotes_before % 2 == 0:
            return line_break + 1
        end = piece - 1
    return 0
