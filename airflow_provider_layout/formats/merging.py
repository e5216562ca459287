"""Formats whose records are copied from file to file as bytes, so that no value is parsed or changed."""

from __future__ import annotations

import dataclasses
import hashlib
import io
import re
import zlib
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_layout.formats.arrow.filesystems import open_small_whole, read_ahead, require_usable
from airflow_provider_layout.formats.arrow.scratch import Scratch, rewrite_each
from airflow_provider_layout.formats.base import ArrowFormat
from airflow_provider_layout.model.errors import NeedsSpark, describe
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.rewriting import (
    UNDECODABLE,
    FileGroup,
    Footer,
    NotRewritten,
    Output,
    RewriteResult,
    Rewritten,
)
from airflow_provider_layout.model.table import SPARK, base_name

BLOCK_BYTES = 2**20
_LEAST_BLOCK_BYTES = 2**14
_READ_BYTES = 8 * 2**20

Block = tuple[bytes, int]
"""Whole records, and how many."""
Write = Callable[[bytes], object]

_NEEDS_PARSING = "its rows would have to be parsed to be sorted or bucketed"
_ERRORS = (OSError, pa.ArrowException)
# pyarrow raises the same class for a store's errors.
_BAD_COMPRESSION = re.compile("inflate failed|decompress failed|compressed (stream|data)")
_UNFINISHED = re.compile(r"\.(tmp|temp|open|pending|part|partial|filepart|in-?progress(\..*)?)$", re.I)
_NO_DATA = re.compile(r"readme.*|(schema|metadata)\.\w+|manifest(\.\w+)?|.*(manifest|-manifest\.csv)", re.I)
_NO_DATA_ENDINGS = (".md", ".md5", ".sha1", ".sha256", ".sha512", ".crc", ".checksum", ".metadata", ".done", ".ctl")


class Unmergeable(Exception):
    """What is wrong with one file."""


class Contents(ABC):
    """An open file. Two of one `kind` differ only in their blocks."""

    opening: bytes
    """What comes before the first block."""
    closing = b""
    """What comes after the last. It is known once they have all been read."""
    after_block = b""

    @property
    @abstractmethod
    def kind(self) -> str: ...

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """They can be read once."""

    def may_end_after(self, block: Block) -> bool:
        """Whether a file can be split there. It must be asked of each block in turn."""
        return True


@dataclass
class _Digest:
    rows: int = 0
    size: int = 0
    checksum: int = 0

    def add(self, block: Block) -> None:
        self.rows += block[1]
        self.size += len(block[0])
        self.checksum = zlib.crc32(block[0], self.checksum)


class MergingFormat(ArrowFormat):
    """It needs no Spark adapter: pyarrow is only its way to storage and to some codecs."""

    @abstractmethod
    def _footer(self, source: Any, name: str, size: int) -> Footer:
        """Its `rows` are an estimate if the file is larger than a block."""

    @abstractmethod
    def _open(self, source: Any, like: Footer, block_bytes: int, *, is_new: bool = False) -> Contents: ...

    @abstractmethod
    def _create(self, location: str, codec: str) -> AbstractContextManager[Write]: ...

    def footers(self, files: Sequence[tuple[str, int]], sort_by: Sequence[str]) -> list[Footer | str]:
        if sort_by or not files:
            return [_NEEDS_PARSING] * len(files)
        require_usable(files[0][0])
        sizes = dict(files)

        def footer(location: str) -> Footer | str:
            try:
                _require_data(name := base_name(location))
                with _opened(location, BLOCK_BYTES) as source:
                    return self._footer(source, name, sizes[location])
            except (Unmergeable, *_ERRORS) as error:
                return _fault_of_file(error) or f"it cannot be read: {describe(error)}"

        return list(read_ahead(footer, [location for location, _ in files]))

    def row_groups(self, location: str) -> int | None:
        return None

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        return rewrite_each(groups, scratch, self._rewrite)

    def damage(self, group: FileGroup) -> str | None:
        try:
            for location, item in zip(group.locations, group.inputs, strict=True):
                with _opened(location) as source:
                    _digest(self._open(source, item.footer, BLOCK_BYTES).blocks())
        except (Unmergeable, *_ERRORS) as error:
            return describe(error)
        return None

    def count_buckets(
        self, locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int, hashing: str = SPARK
    ) -> list[dict[int, int] | str]:
        raise NeedsSpark("only Spark parses the keys in csv, json, text and avro files")

    def read_keys(self, files: Sequence[tuple[int, str]], keys: Sequence[tuple[str, str]]) -> Iterator[Any]:
        raise NeedsSpark("only Spark parses the keys in csv, json, text and avro files")

    def _rewrite(self, group: FileGroup, scratch: Scratch) -> RewriteResult:
        if group.sort_by or group.distribution:
            return NotRewritten(_NEEDS_PARSING, failed=False)
        like = dataclasses.replace(group.inputs[0].footer, codec=group.codec)
        try:
            with _NewFiles(partial(self._create, codec=group.codec), scratch) as new:
                rows, culprits = self._copy(group, new)
            if culprits:
                return NotRewritten(culprits[0].reason, failed=False, culprits=culprits)
            for location, digest in new.digests.items():
                scratch.sync_soon(location)
                with _opened(location) as source:
                    written = self._open(source, like, BLOCK_BYTES, is_new=True)
                    if _digest(written.blocks()) != digest or not new.has_frame_of(written):
                        raise Unmergeable("it does not hold the records of the old files")
        except Unmergeable as error:
            return NotRewritten(f"a new file failed verification: {error}")
        except _ERRORS as error:
            return NotRewritten(describe(error))
        outputs = tuple(Output(location, group.bucket, digest.rows) for location, digest in new.digests.items())
        return Rewritten(outputs, input_rows=rows)

    def _copy(self, group: FileGroup, new: _NewFiles) -> tuple[tuple[int, ...], tuple[Note, ...]]:
        """Each file's count of records, and the files that spoil the copy. Going on finds them all in one pass."""
        rows, culprits, part_bytes = [], [], group.size / group.ranges
        block_bytes = int(min(BLOCK_BYTES, max(part_bytes / 16, _LEAST_BLOCK_BYTES))) if group.is_split else BLOCK_BYTES
        sources = read_ahead(_opened, group.locations)
        for location, item, source in zip(group.locations, group.inputs, sources, strict=True):
            rows.append(0)
            try:
                with source:
                    contents, part = self._open(source, item.footer, block_bytes), 0
                    new.begin(contents)
                    for block in contents.blocks():
                        new.write(block, part)
                        rows[-1] += block[1]
                        if group.is_split and contents.may_end_after(block):
                            part = int(min(position_in(source, item.file.size), item.file.size - 1) // part_bytes)
                        else:
                            part = 0  # The new file goes on.
                    is_whole = position_in(source, item.file.size) == item.file.size
                if not is_whole or contents.kind != item.footer.kind:
                    raise Unmergeable("it has changed since it was first read")
            except (Unmergeable, *_ERRORS) as error:
                if not (reason := _fault_of_file(error)):
                    raise
                culprits.append(Note(location, reason))
        return tuple(rows), tuple(culprits)


class _NewFiles:
    """Each opens and closes as the first old file does."""

    _first: Contents
    _write: Write

    def __init__(self, create: Callable[[str], AbstractContextManager[Write]], scratch: Scratch) -> None:
        self._create, self._scratch = create, scratch
        self._open_file, self._part = ExitStack(), 0
        self.digests: dict[str, _Digest] = {}

    def __enter__(self) -> _NewFiles:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._open_file:
            if self.digests and not error:
                self._write(self._first.closing)

    def begin(self, contents: Contents) -> None:
        if not self.digests:
            self._first = contents
            self._next_file()

    def write(self, block: Block, part: int) -> None:
        # At the start of a file, a reader would drop the mark.
        if part > self._part and self._digest.rows and block[1] and not block[0].startswith(BOM_UTF8):
            self._part = part
            self._next_file()
        self._write(block[0] + self._first.after_block)
        self._digest.add(block)

    def has_frame_of(self, contents: Contents) -> bool:
        return (contents.opening, contents.closing) == (self._first.opening, self._first.closing)

    def _next_file(self) -> None:
        self._open_file.close()
        self._write = self._open_file.enter_context(self._create(location := self._scratch.new_location()))
        self.digests[location] = self._digest = _Digest()
        self._write(self._first.opening)


def _require_data(name: str) -> None:
    if _UNFINISHED.search(name):
        raise Unmergeable("its name says that it is still being written")
    if _NO_DATA.fullmatch(name) or name.lower().endswith(_NO_DATA_ENDINGS):
        raise Unmergeable("its name says that it is no data file")


def _opened(location: str, read_bytes: int = _READ_BYTES) -> Any:
    """Decompressors read a little at a time, and each read of a remote file is a request."""
    if isinstance(source := open_small_whole(location), pa.BufferReader):
        return source
    return pa.PythonFile(io.BufferedReader(source, read_bytes), mode="r")


def position_in(source: Any, size: int) -> int:
    """pyarrow's decompressor closes its file when it is done."""
    return size if source.closed else int(source.tell())


def kind_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _digest(blocks: Iterable[Block]) -> _Digest:
    digest = _Digest()
    for block in blocks:
        digest.add(block)
    return digest


def _fault_of_file(error: Exception) -> str | None:
    if isinstance(error, Unmergeable):
        return str(error)
    return f"its codec {UNDECODABLE}: {describe(error)}" if _BAD_COMPRESSION.search(str(error)) else None
