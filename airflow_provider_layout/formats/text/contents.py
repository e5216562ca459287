"""One text file as its byte-order mark, header, records and footer."""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain

from airflow_provider_layout.formats.merging import BLOCK_BYTES, Block, Contents, Unmergeable, kind_of
from airflow_provider_layout.formats.text.boundaries import BLANKS, boundaries_of
from airflow_provider_layout.model.dialect import Dialect

_LONGEST_RECORD = 32 * 2**20
_NOT_BLANK = re.compile(rb"[^\x00-\x20]")
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|(?:[^\0]\0){8}|(?:\0[^\0]){8}")
_BINARY = re.compile(
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh\d1AY&SY|PK\x03\x04|\xd0\xcf\x11\xe0|PAR1\x15|Obj\x01|SEQ\x06|RCF\x01|ORC.{0,64}\0",
    re.DOTALL,
)
_STRAY_QUOTE = "a quote in it is not closed, or not escaped as its options say, or its line ends are mixed"
_JSON = json.JSONDecoder(strict=False, parse_int=str)


class Text(Contents):
    """Each block ends with a line end, which is added if the file lacks its last."""

    def __init__(self, chunks: Iterator[bytes], dialect: Dialect) -> None:
        self._dialect = dialect
        head = next(chunks, b"")
        self._read_bytes, self._is_in_quotes = len(head), False
        _require_text(head)
        mark = BOM_UTF8 if head.startswith(BOM_UTF8) else b""
        if mark and dialect.quoting and not dialect.header_lines:
            raise Unmergeable("it has a byte-order mark, which Spark's multi-line reader may take for data")
        self._boundaries = boundaries_of(dialect, head)
        self._rest = self._cut(head[len(mark) :], chunks)
        data, count = next(self._rest, (b"", 0))
        end, lines = self._find_header(data)
        self._header, self._first = data[:end], (data[end:], count - lines)
        self.opening = mark + self._header
        self._require_joinable(self._first[0])

    @property
    def kind(self) -> str:
        """With a footer, it is known once the blocks have been read."""
        return kind_of(self._boundaries.newline, self._header, self.closing)

    @property
    def has_second_line(self) -> bool:
        """One that is not blank, as far as the first block shows."""
        return bool(_NOT_BLANK.search(self._first[0], self._first_line().stop))

    def require_json_lines(self) -> None:
        line = self._first[0][self._first_line()].removesuffix(self._boundaries.newline).rstrip(BLANKS)
        if line and not _is_json(line):
            raise Unmergeable("its first line is no whole JSON object, so it may be multi-line JSON")

    def blocks(self) -> Iterator[Block]:
        blocks, size = chain([self._first], self._rest), len(self.opening)
        for block in self._before_footer(blocks) if self._dialect.footer_lines else blocks:
            size += len(block[0])
            yield block
        # A new file is verified against these blocks, so that could not show a byte that they lack.
        if not 0 <= size + len(self.closing) - self._read_bytes <= len(self._boundaries.newline):
            raise Unmergeable("its records do not add up to its length")

    def may_end_after(self, block: Block) -> bool:
        """Spark reads such CSV line by line, but most other readers follow a quote into the next line."""
        if self._dialect.skips_to_header:
            self._is_in_quotes ^= _opens_quote(block[0])
        return not self._is_in_quotes

    def _cut(self, data: bytes, chunks: Iterator[bytes]) -> Iterator[Block]:
        for chunk in chunks:
            end, count = self._boundaries.whole(data, is_last=False)
            if count:
                yield data[:end], count
            elif len(data) > _LONGEST_RECORD:
                raise Unmergeable(_STRAY_QUOTE if self._dialect.quoting else "it has a line of more than 32 MB")
            data = data[end:] + chunk
            self._read_bytes += len(chunk)
        if data:
            data = self._boundaries.terminated(data)
            end, count = self._boundaries.whole(data, is_last=True)
            if end < len(data):
                raise Unmergeable(_STRAY_QUOTE)
            yield data, count

    def _find_header(self, data: bytes) -> tuple[int, int]:
        """Where it ends, and its lines with those that are skipped before it."""
        dialect, start, lines, left = self._dialect, 0, 0, self._dialect.header_lines
        while left:
            if (end := self._boundaries.next_end(data, start)) is None:
                raise Unmergeable("it ends before its header does")
            line = data[start:end].removesuffix(self._boundaries.newline)
            if dialect.quoting and (not line.strip(BLANKS + b'"') or re.search(rb"[\r\n]", line)):
                raise Unmergeable("its header is blank, or takes more than one line")
            if not (dialect.skips_to_header and self._is_skipped(line)):
                left -= 1
                if not (left or dialect.quoting) and dialect.header_lines == 1 and _opens_quote(line):
                    raise Unmergeable("its header goes on in the next line")
            start, lines = end, lines + 1
        return start, lines

    def _is_skipped(self, line: bytes) -> bool:
        comment, bare = self._dialect.comment.encode(), line.strip(BLANKS)
        if comment and bare and bare.startswith(comment) != line.startswith(comment):
            raise Unmergeable("it begins with an indented comment, which not every Spark skips")
        return not bare or bool(comment and line.startswith(comment))

    def _require_joinable(self, records: bytes) -> None:
        if records.startswith(BOM_UTF8):
            raise Unmergeable("its first record begins with a byte-order mark that is not the file's")
        if self._boundaries.newline == b"\r" and records.startswith(b"\n") and not self._dialect.terminator:
            raise Unmergeable("its line ends are mixed")

    def _first_line(self) -> slice:
        """In the first block, the first that is not blank."""
        data = self._first[0]
        start = found.start() if (found := _NOT_BLANK.search(data)) else len(data)
        return slice(start, self._boundaries.next_end(data, start) or len(data))

    def _before_footer(self, blocks: Iterator[Block]) -> Iterator[Block]:
        wanted, held = self._dialect.footer_lines, list[bytes]()
        for data, _ in blocks:
            held += data.splitlines(keepends=True)
            records, held = held[:-wanted], held[-wanted:]
            yield b"".join(records), len(records)
        if len(held) < wanted:
            raise Unmergeable("it ends before its footer does")
        self.closing = b"".join(held)


def _require_text(head: bytes) -> None:
    if _WIDE.match(head):
        raise Unmergeable("it is in UTF-16 or UTF-32, whose lines Hadoop's readers do not find")
    if _BINARY.match(head):
        raise Unmergeable("it is not text, or is compressed without an extension that says so")


def _opens_quote(line: bytes) -> bool:
    return line.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"') % 2 == 1


def _is_json(line: bytes) -> bool:
    """Whether it begins with a whole object or array. Firehose puts several on a line."""
    if not (line.startswith((b"{", b"[")) and line.endswith((b"}", b"]"))):
        return False
    try:
        return len(line) > BLOCK_BYTES or bool(_JSON.raw_decode(line.decode("latin-1")))
    except (ValueError, RecursionError):
        return False
