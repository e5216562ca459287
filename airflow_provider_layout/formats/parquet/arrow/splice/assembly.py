"""Lays column chunks out as a Parquet file, with its page index and its footer."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import thrift
from airflow_provider_layout.formats.parquet.arrow.splice.pages import Column, Run
from airflow_provider_layout.formats.parquet.thrift import BINARY, BOOL, I32, I64, LIST, STRUCT, Struct


class Chunk(NamedTuple):
    """A column chunk that has no place yet: its offsets count from its own start."""

    data: list[Any]
    meta: Struct
    pages: list[tuple[int, int, int]]
    """Each data page's offset, size and first row."""
    column_index: bytes | None


def spliced(column: Column, runs: Sequence[Run], codec: str) -> Chunk:
    """The runs' pages, one after another."""
    sizes, values = zip(*((page.size, page.values) for run in runs for page in run.pages), strict=True)
    rows = [count for run in runs for count in run.page_rows]
    meta: Struct = {
        fmt.Meta.TYPE: (I32, fmt.TYPES[column.type]),
        fmt.Meta.ENCODINGS: (LIST, (I32, sorted({fmt.PLAIN}.union(*(run.level_encodings for run in runs))))),
        fmt.Meta.PATH: (LIST, (BINARY, [name.encode() for name in column.path])),
        fmt.Meta.CODEC: (I32, fmt.CODECS[codec]),
        fmt.Meta.VALUES: (I64, sum(values)),
        fmt.Meta.UNCOMPRESSED_SIZE: (I64, sum(run.uncompressed_size for run in runs)),
        fmt.Meta.SIZE: (I64, sum(sizes)),
        fmt.Meta.DATA_OFFSET: (I64, 0),
    }
    if statistics := _statistics(column, runs):
        meta[fmt.Meta.STATISTICS] = STRUCT, statistics
    offsets, first_rows = itertools.accumulate(sizes, initial=0), itertools.accumulate(rows, initial=0)
    pages = list(zip(offsets, sizes, first_rows, strict=False))
    return Chunk([run.data for run in runs], meta, pages, _column_index(runs, values))


def lifted(file: memoryview) -> Iterator[Chunk]:
    """The chunks of a file of one row group that pyarrow wrote."""
    (chunks,) = fmt.chunks(fmt.read_footer(file))
    return (lifted_chunk(entry, lambda offset, size: file[offset : offset + size]) for entry in chunks)


def lifted_chunk(entry: Struct, read: Callable[[int, int], memoryview]) -> Chunk:
    """One that has an offset index. `read` takes an offset and a size in its file."""

    def part(offset: int, size: int) -> memoryview:
        return read(fmt.value(entry, offset), fmt.value(entry, size))

    meta = fmt.value(entry, fmt.Chunk.META)
    start = fmt.get(meta, fmt.Meta.DICTIONARY_OFFSET) or fmt.value(meta, fmt.Meta.DATA_OFFSET)
    pages = fmt.read_offset_index(part(fmt.Chunk.OFFSET_INDEX, fmt.Chunk.OFFSET_INDEX_SIZE))
    return Chunk(
        [read(start, fmt.value(meta, fmt.Meta.SIZE))],
        _moved(meta, -start),
        [(offset - start, size, row) for offset, size, row in pages],
        bytes(part(fmt.Chunk.COLUMN_INDEX, fmt.Chunk.COLUMN_INDEX_SIZE)) if fmt.Chunk.COLUMN_INDEX in entry else None,
    )


class FileWriter:
    """`template` is the footer of a file with no rows, from which the schema, the keys and the writer's name come."""

    def __init__(self, stream: Any, template: Struct) -> None:
        self._stream, self._template = stream, template
        self._position: int = stream.write(fmt.MAGIC)
        self._row_groups: list[Struct] = []
        self._column_indexes: list[tuple[Struct, bytes]] = []
        self._offset_indexes: list[tuple[Struct, bytes]] = []

    def add_row_group(self, chunks: Iterable[Chunk], rows: int) -> None:
        start = self._position
        entries = [self._add_chunk(chunk) for chunk in chunks]
        size = sum(fmt.value(fmt.value(entry, fmt.Chunk.META), fmt.Meta.UNCOMPRESSED_SIZE) for entry in entries)
        self._row_groups.append(
            {
                fmt.RowGroup.CHUNKS: (LIST, (STRUCT, entries)),
                fmt.RowGroup.UNCOMPRESSED_SIZE: (I64, size),
                fmt.RowGroup.ROWS: (I64, rows),
                fmt.RowGroup.OFFSET: (I64, start),
                fmt.RowGroup.SIZE: (I64, self._position - start),
            }
        )

    def finish(self) -> bytes:
        """Write all that follows the last row group, and return it."""
        tail = bytearray()
        for indexes, offset, size in (
            (self._column_indexes, fmt.Chunk.COLUMN_INDEX, fmt.Chunk.COLUMN_INDEX_SIZE),
            (self._offset_indexes, fmt.Chunk.OFFSET_INDEX, fmt.Chunk.OFFSET_INDEX_SIZE),
        ):
            for entry, index in indexes:
                entry[offset], entry[size] = (I64, self._position + len(tail)), (I32, len(index))
                tail += index
        rows = sum(fmt.value(group, fmt.RowGroup.ROWS) for group in self._row_groups)
        content: Struct = {fmt.File.ROWS: (I64, rows), fmt.File.ROW_GROUPS: (LIST, (STRUCT, self._row_groups))}
        tail += fmt.write_footer(self._template | content)
        self._stream.write(tail)
        return bytes(tail)

    def _add_chunk(self, chunk: Chunk) -> Struct:
        entry: Struct = {fmt.Chunk.FILE_OFFSET: (I64, 0), fmt.Chunk.META: (STRUCT, _moved(chunk.meta, self._position))}
        pages = [
            {
                fmt.PageLocation.OFFSET: (I64, self._position + offset),
                fmt.PageLocation.SIZE: (I32, size),
                fmt.PageLocation.FIRST_ROW: (I64, first_row),
            }
            for offset, size, first_row in chunk.pages
        ]
        self._offset_indexes.append((entry, thrift.dumps({fmt.OffsetIndex.PAGES: (LIST, (STRUCT, pages))})))
        if chunk.column_index:
            self._column_indexes.append((entry, chunk.column_index))
        for data in chunk.data:
            self._position += self._stream.write(data)
        return entry


def _moved(meta: Struct, by: int) -> Struct:
    offsets = meta.keys() & {fmt.Meta.DATA_OFFSET, fmt.Meta.DICTIONARY_OFFSET}
    return meta | {field: (I64, fmt.value(meta, field) + by) for field in offsets}


def _statistics(column: Column, runs: Sequence[Run]) -> Struct:
    """Only what every run says: a wrong bound would have readers skip rows."""
    statistics: Struct = {}
    nulls = [run.nulls for run in runs if run.nulls is not None]
    if len(nulls) == len(runs):
        statistics[fmt.Statistics.NULLS] = I64, sum(nulls)
    with_values = [run for run in runs if run.nulls != run.values]
    bounds = [run.bounds for run in with_values if run.bounds]
    if bounds and len(bounds) == len(with_values):
        low, high = column.pack(min(low for low, _ in bounds), max(high for _, high in bounds))
        statistics |= {fmt.Statistics.MIN: (BINARY, low), fmt.Statistics.MAX: (BINARY, high)}
        if not column.type.endswith("BYTE_ARRAY"):  # Old readers look here, and order bytes otherwise.
            statistics |= {fmt.Statistics.OLD_MIN: (BINARY, low), fmt.Statistics.OLD_MAX: (BINARY, high)}
    return statistics


def _column_index(runs: Sequence[Run], values: Sequence[int]) -> bytes | None:
    pages = [page for run in runs for page in run.page_bounds or ()]
    if len(pages) < len(values):
        return None
    nulls, lows, highs = zip(*pages, strict=True)
    return thrift.dumps(
        {
            fmt.ColumnIndex.NULL_PAGES: (
                LIST,
                (BOOL, [one == other for one, other in zip(nulls, values, strict=True)]),
            ),
            fmt.ColumnIndex.MINS: (LIST, (BINARY, lows)),
            fmt.ColumnIndex.MAXES: (LIST, (BINARY, highs)),
            fmt.ColumnIndex.ORDER: (I32, fmt.UNORDERED),
            fmt.ColumnIndex.NULLS: (LIST, (I64, nulls)),
        }
    )
