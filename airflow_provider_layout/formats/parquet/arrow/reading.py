"""Reads Parquet in pieces of bounded size, however well it is compressed."""

from __future__ import annotations

import copy
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from airflow_provider_layout.formats.arrow.filesystems import open_input, open_small_whole, read_ahead
from airflow_provider_layout.formats.arrow.nesting import leaves, pruned
from airflow_provider_layout.formats.arrow.numpy_views import numbers
from airflow_provider_layout.formats.arrow.sizes import Sizer, join
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet.arrow.batches import PIECE_BYTES, UNEVEN_BYTES, Batches, TooLarge, batches
from airflow_provider_layout.formats.parquet.arrow.column_types import held_schema
from airflow_provider_layout.formats.parquet.arrow.footers import (
    FILES_TOGETHER,
    fits_schema_of,
    has_schema_of,
    open_parquet,
)
from airflow_provider_layout.formats.parquet.arrow.labels import Labels
from airflow_provider_layout.formats.parquet.arrow.page_sizes import pages
from airflow_provider_layout.formats.parquet.thrift import I32
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import UNDECODABLE, FileGroup

MAX_ROW_BYTES = 32 * 2**20
"""A row is in memory several times over while it is sorted, encoded and compared."""

AS_BYTES = "bytes"
"""In place of a unit: each INT96 is held as its 12 bytes, which keeps any value but gives it no meaning."""

_SMALL_BYTES = 2**17


class PrecisionLoss(Exception):
    """A file's INT96 timestamps do not fit the unit that they were read in."""


class Unsupported(OSError):
    """A file may well be sound, but is beyond what pyarrow or a task can do."""

    def __init__(self, location: str, reason: str) -> None:
        super().__init__(f"{location} cannot be read: {reason}")
        self.location, self.reason = location, reason


class Opened(NamedTuple):
    location: str
    source: Any
    file: Any
    metadata: Any


class Reader:
    """Reads the files of one kind, with INT96 timestamps in `unit`. `like` is any one of them.

    Unless it is `lossy`, it raises `PrecisionLoss` for timestamps that do not fit that unit.
    With a group to `number`, it may hold labels as numbers, and raise `TooManyLabels`.
    A `footer` takes the place of that of `like`, and may have optional fields where a file has required ones.
    """

    def __init__(
        self, like: str, unit: str, *, lossy: bool = False, number: FileGroup | None = None, footer: bytes | None = None
    ) -> None:
        self._unit, self.columns, self.labels = unit, [0], Labels({})
        self.holds_bytes = unit == AS_BYTES
        self._is_shared = footer is not None
        with naming(like), pa.BufferReader(footer) if footer else open_input(like) as source:
            file = self._open(source, unit)
            self.metadata, schema, self.paths = file.metadata, held_schema(file.schema_arrow), file.column_paths
            self.elements, _ = fmt.read_schema(fmt.read_tail(source))
        if number:
            self.labels = Labels.of(schema, self.metadata, self.elements, number)
        self.columns = list(range(self.metadata.num_columns))
        # Spark has only microseconds, so its files are safe in them. Hive and Impala write nanoseconds.
        self._trusts_unit = lossy or b"org.apache.spark.version" in (self.metadata.metadata or {})
        self._whole_schema = schema
        self._hold(schema)

    @property
    def is_whole(self) -> bool:
        return len(self.columns) == len(self.paths)

    def select(self, columns: Iterable[int]) -> Reader:
        """A reader of some of Parquet's columns."""
        reader = copy.copy(self)
        reader.columns = sorted(columns)
        reader._hold(pruned(self._whole_schema, set(reader.columns)))
        return reader

    def _hold(self, schema: Any) -> None:
        self.labels = self.labels.within(schema, self.columns)
        self.schema = self.labels.held(schema)
        self._batches = Batches(self.metadata.schema, self.columns, self.labels.columns)
        self.size_of = Sizer(self.schema.types)
        kinds = () if self._trusts_unit else (self.metadata.schema[index].physical_type for index in self.columns)
        self._doubted = [place for place, kind in enumerate(kinds) if kind == "INT96"]

    def metadata_of(self, location: str) -> Any:
        """Another file's, as this reader sees it."""
        with naming(location), open_input(location) as source:
            return self._open(source, self._unit).metadata

    def pieces(self, locations: Sequence[str]) -> Iterator[Any]:
        """The files' rows, as record batches."""
        return join(itertools.chain.from_iterable(map(self.read_together, self.together(locations))), self.schema)

    def row_groups(self, locations: Sequence[str]) -> Iterator[tuple[Opened, int]]:
        """Each row group that has rows. Its file is open until the next is asked for."""
        return itertools.chain.from_iterable(self.together(locations))

    def together(self, locations: Sequence[str]) -> Iterator[list[tuple[Opened, int]]]:
        """As `row_groups`, with those of neighbouring small files in one list.

        Taking each step for all of those before the next keeps its code in the processor's cache, and saves a quarter.
        """
        sources = zip(locations, read_ahead(open_small_whole, locations), strict=True)
        for are_small, run in itertools.groupby(sources, lambda item: _is_small(item[1])):
            while some := list(itertools.islice(run, FILES_TOGETHER if are_small else 1)):
                with some[0][1]:  # Any others are in memory.
                    files = [self._opened(*item) for item in some]
                    groups = [(opened, index) for opened in files for index in _with_rows(opened.metadata)]
                    yield from [groups] if are_small and groups else ([group] for group in groups)

    def read_together(self, groups: Sequence[tuple[Opened, int]]) -> Iterator[Any]:
        """Their rows, as record batches."""
        if len(groups) > 1 and not self._doubted:
            with suppress(OSError, pa.ArrowException, LookupError, TooLarge):  # Reading each apart names the file.
                if (pieces := self._read_whole(groups)) is not None:
                    return iter(pieces)
        return (piece for opened, index in groups for piece in self.read(opened, index))

    def _read_whole(self, groups: Sequence[tuple[Opened, int]]) -> list[Any] | None:
        if self._is_shared and not all(self._has_own_levels(opened) for opened, _ in groups):
            return None
        footers = [(opened.source, opened.metadata.row_group(index)) for opened, index in groups]
        if sum(itertools.starmap(self._batches.most_bytes, footers)) > UNEVEN_BYTES:
            return None
        tables = [opened.file.read_row_group(index, self.columns, use_threads=False) for opened, index in groups]
        if [table.num_rows for table in tables] != [group.num_rows for _, group in footers]:
            return None
        if tables[0].schema.equals(self.schema):
            tables = [pa.concat_tables(tables).combine_chunks()]
        pieces = (self._conformed(piece) for table in tables for piece in table.to_batches())
        return [part for piece in pieces for part in self._bounded(piece)]

    def _has_own_levels(self, opened: Opened) -> bool:
        return has_schema_of(opened.metadata, self.metadata)

    def _opened(self, location: str, source: Any) -> Opened:
        with naming(location):
            file = self._open(source, self._unit)
            if not (fits_schema_of if self._is_shared else has_schema_of)(metadata := file.metadata, self.metadata):
                raise OSError("its schema is not the one that was planned for")
        return Opened(location, source, file, metadata)

    def read(self, opened: Opened, index: int) -> Iterator[Any]:
        """A row group's rows, as record batches."""
        with naming(opened.location), _decoding(opened, index):
            group = opened.metadata.row_group(index)
            measure = self._batches
            if self._is_shared and not self._has_own_levels(opened):
                measure = Batches(opened.metadata.schema, self.columns, self.labels.columns)
            missing, sizes = group.num_rows, measure.sizes(opened.source, group)
            sizes = itertools.chain([first := next(sizes)], sizes)
            if self._doubted:
                pieces = self._checked_in_both_units(opened, index, sizes)
            elif first == missing:  # This costs a small file a third less.
                pieces = opened.file.read_row_group(index, self.columns, use_threads=False).to_batches()
            else:
                pieces = batches(opened.file, index, self.columns, sizes)
            for piece in pieces:
                missing -= piece.num_rows
                yield from self._bounded(self._conformed(piece))
            if missing:
                raise OSError("a row group has not as many rows as its footer says")

    def decoded(self, data: memoryview) -> Iterator[Any]:
        """The rows of a small file that has only this reader's columns, none of them with labels."""
        file = open_parquet(
            pa.BufferReader(data), coerce_int96_timestamp_unit=self._unit, page_checksum_verification=True
        )
        table = file.read_all(use_threads=False)
        return map(self._conformed, table.to_batches())

    def _checked_in_both_units(self, opened: Opened, index: int, sizes: Iterator[int]) -> Iterator[Any]:
        ours, theirs = itertools.tee(sizes)
        file = self._open(opened.source, "us" if self._unit == "ns" else "ns")
        twins = batches(file, index, [self.columns[place] for place in self._doubted], theirs)
        for piece in batches(opened.file, index, self.columns, ours):
            own = list(leaves(piece.to_struct_array()))
            for place, twin in zip(self._doubted, leaves(next(twins).to_struct_array()), strict=True):
                _require_same_instants(own[place], twin, self._unit)
            yield piece

    def _bounded(self, piece: Any) -> Iterator[Any]:
        """The sizes of reads are estimates. What comes after them goes by what was decoded."""
        if piece.get_total_buffer_size() <= PIECE_BYTES:
            yield piece
            return
        for part in self.size_of.halved(piece, PIECE_BYTES):
            if part.num_rows == 1 and (size := self.size_of.exact(part)) > MAX_ROW_BYTES:
                raise TooLarge("one of its rows", size)
            yield part

    def _conformed(self, piece: Any) -> Any:
        # pandas may have stored another in-memory type, such as a category, for the same physical one.
        if piece.schema.equals(self.schema):
            return piece
        columns = list(map(self.labels.numbered, self.schema.names, piece.columns, self.schema.types))
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _open(self, source: Any, unit: str) -> Any:
        # There is a buffer for each column, and to a remote store each refill is a request.
        remote = max(2**16, 2 * PIECE_BYTES // max(len(self.columns), 1))
        buffer_size = 0 if isinstance(source, pa.BufferReader) else 2**16 if isinstance(source, pa.OSFile) else remote
        options = {"page_checksum_verification": True, "pre_buffer": False, "read_dictionary": self.labels.columns}
        if unit == AS_BYTES:
            footer = pa.BufferReader(_with_int96_as_bytes(fmt.read_tail(source)))
            return open_parquet(source, metadata=open_parquet(footer).metadata, buffer_size=buffer_size, **options)
        return open_parquet(source, coerce_int96_timestamp_unit=unit, buffer_size=buffer_size, **options)


def _with_int96_as_bytes(tail: bytes) -> bytes:
    """Both types are encoded alike, in pages and in dictionaries."""
    footer, int96, fixed = fmt.read_footer(tail), fmt.TYPES["INT96"], (I32, fmt.TYPES["FIXED_LEN_BYTE_ARRAY"])
    for element in fmt.items(footer, fmt.File.SCHEMA):
        if fmt.get(element, fmt.Element.TYPE) == int96:
            element |= {fmt.Element.TYPE: fixed, fmt.Element.LENGTH: (I32, 12)}
    for meta in (fmt.value(chunk, fmt.Chunk.META) for chunks in fmt.chunks(footer) for chunk in chunks):
        if fmt.value(meta, fmt.Meta.TYPE) == int96:
            meta[fmt.Meta.TYPE] = fixed
    return fmt.write_footer(footer)


def _is_small(source: Any) -> bool:
    return isinstance(source, pa.BufferReader) and source.size() <= _SMALL_BYTES


def _with_rows(metadata: Any) -> list[int]:
    return [index for index in range(metadata.num_row_groups) if metadata.row_group(index).num_rows]


@contextmanager
def naming(location: str) -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except (OSError, pa.ArrowException, LookupError) as error:
        raise OSError(f"{location} cannot be read: {describe(error)}") from error


@contextmanager
def _decoding(opened: Opened, index: int) -> Iterator[None]:
    """pyarrow has the same errors for damage as for pages that their writer reads well, as some of DuckDB's are."""
    try:
        yield
    except TooLarge as error:
        raise Unsupported(opened.location, str(error)) from error
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        # This raises if the store fails, or if the pages are not even where the footer says.
        for chunk in map(opened.metadata.row_group(index).column, range(opened.metadata.num_columns)):
            deque(pages(opened.source, chunk), maxlen=0)
        reason = f"pyarrow {pa.__version__} {UNDECODABLE}: {describe(error)}"
        raise Unsupported(opened.location, reason) from error


def _require_same_instants(ours: Any, theirs: Any, unit: str) -> None:
    """Nanoseconds overflow outside 1677 to 2262, and microseconds cut digits. Reading in both shows either."""
    if ours.null_count < len(ours):
        pair = (ours, theirs) if unit == "ns" else (theirs, ours)
        nanos, micros = (numbers(leaf.drop_null(), np.int64) for leaf in pair)
        # The product wraps around exactly as the decoder's did.
        if not np.array_equal(*((nanos // 1000, micros) if unit == "ns" else (nanos, micros * 1000))):
            raise PrecisionLoss
