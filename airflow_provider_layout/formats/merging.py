"""Formats whose records are copied from file to file as bytes, so that no value is parsed or changed."""

from __future__ import annotations

import hashlib
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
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
from airflow_provider_layout.model.table import base_name

BLOCK_BYTES = 2**20

Block = tuple[bytes, int]
"""Whole records, and how many."""
Write = Callable[[bytes], object]

_NEEDS_PARSING = "its rows would have to be parsed to be sorted or bucketed"
_ERRORS = (OSError, pa.ArrowException)
_BAD_COMPRESSION = re.compile("inflate|compress")  # pyarrow raises the same class for a store's errors.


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
    def _open(self, source: Any, like: Footer, *, is_new: bool = False) -> Contents: ...

    @abstractmethod
    def _create(self, location: str, like: Footer) -> AbstractContextManager[Write]: ...

    def footers(self, files: Sequence[tuple[str, int]], sort_by: Sequence[str]) -> list[Footer | str]:
        if sort_by or not files:
            return [_NEEDS_PARSING] * len(files)
        require_usable(files[0][0])
        sizes = dict(files)

        def footer(location: str) -> Footer | str:
            try:
                with open_small_whole(location) as source:
                    return self._footer(source, base_name(location), sizes[location])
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
                with open_small_whole(location) as source:
                    _digest(self._open(source, item.footer).blocks())
        except (Unmergeable, *_ERRORS) as error:
            return describe(error)
        return None

    def count_buckets(
        self, locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int, hashing: str = "spark"
    ) -> list[dict[int, int] | str]:
        raise NeedsSpark("only Spark parses the keys of its files")

    def read_keys(self, files: Sequence[tuple[int, str]], keys: Sequence[tuple[str, str]]) -> Iterator[Any]:
        raise NeedsSpark("only Spark parses the keys of its files")

    def _rewrite(self, group: FileGroup, scratch: Scratch) -> RewriteResult:
        if group.sort_by or group.distribution:
            return NotRewritten(_NEEDS_PARSING, failed=False)
        like, location = group.inputs[0].footer, scratch.new_location()
        try:
            digest, rows, culprits = self._copy(group, partial(self._create, location, like))
            if culprits:
                return NotRewritten(culprits[0].reason, failed=False, culprits=culprits)
            scratch.sync_soon(location)
            with open_small_whole(location) as source:
                written = self._open(source, like, is_new=True)
                if _digest(written.blocks()) != digest or written.kind != like.kind:
                    raise Unmergeable("it does not hold the records of the old files")
        except Unmergeable as error:
            return NotRewritten(f"the new file failed verification: {error}")
        except _ERRORS as error:
            return NotRewritten(describe(error))
        return Rewritten((Output(location, group.bucket, digest.rows),), input_rows=rows)

    def _copy(
        self, group: FileGroup, create: Callable[[], AbstractContextManager[Write]]
    ) -> tuple[_Digest, tuple[int, ...], tuple[Note, ...]]:
        """The records that were copied, each file's count of them, and the files that spoil the copy."""
        digest, rows, culprits, first = _Digest(), [], [], None
        with create() as write:
            sources = read_ahead(open_small_whole, group.locations)
            for location, item, source in zip(group.locations, group.inputs, sources, strict=True):
                before = digest.rows
                try:
                    with source:
                        contents = self._open(source, item.footer)
                        if first is None:
                            first = contents
                            write(first.opening)
                        for block in contents.blocks():
                            write(block[0] + first.after_block)
                            digest.add(block)
                    if contents.kind != item.footer.kind:
                        raise Unmergeable("it has changed since it was first read")
                except (Unmergeable, *_ERRORS) as error:
                    if not (reason := _fault_of_file(error)):
                        raise
                    culprits.append(Note(location, reason))  # Going on finds them all in one pass.
                rows.append(digest.rows - before)
            write(first.closing if first else b"")
        return digest, tuple(rows), tuple(culprits)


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
