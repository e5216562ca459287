"""Takes a column's pages out of a file without decoding them, if they are sound and mean the same in any file.

Those are version 1 pages of plain values.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from airflow_provider_layout.formats.arrow.filesystems import read_range
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import thrift
from airflow_provider_layout.formats.parquet.arrow.footers import codec_of
from airflow_provider_layout.formats.parquet.arrow.splice.checksums import DATA_HEADER, Page, sound_pages

_HEADER_BYTES = 40
_PAGE_BOUND_BYTES = 64  # Where parquet-mr cuts them.
_LEVEL_ENCODINGS = {"RLE": fmt.RLE, "BIT_PACKED": fmt.BIT_PACKED}
_ENCODINGS = frozenset({"PLAIN", *_LEVEL_ENCODINGS})
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
_NUMBERS = {"INT32": "<i", "INT64": "<q", "FLOAT": "<f", "DOUBLE": "<d"}


class Column:
    """A column whose pages can be copied, and how its values are ordered."""

    def __init__(self, index: int, schema: Any, path: Sequence[str]) -> None:
        self.index, self.path, self.name, self.type = index, path, schema.path, schema.physical_type
        self.schema = schema
        self._number = struct.Struct(_NUMBERS[self.type]) if self.type in _NUMBERS else None
        widths = {"BYTE_ARRAY": 0, "INT96": 12, "FIXED_LEN_BYTE_ARRAY": schema.length}
        self.width: int = self._number.size if self._number else widths[self.type]

    @staticmethod
    def is_known(schema: Any) -> bool:
        """Whether the order of a column's values is one of those below. INT96 has none, and so no bounds."""
        logical = schema.logical_type.type
        if schema.physical_type in _NUMBERS:
            signed = logical == "INT" and not schema.converted_type.startswith("UINT")
            return signed or logical in ("NONE", "DECIMAL", "DATE", "TIME", "TIMESTAMP")
        known = {"BYTE_ARRAY": ("NONE", "STRING"), "FIXED_LEN_BYTE_ARRAY": ("DECIMAL",), "INT96": ("NONE",)}
        return logical in known.get(schema.physical_type, ())

    def bounds(self, statistics: Any) -> tuple[Any, Any] | None:
        """The least and the greatest value that pyarrow found in a footer, in a form that Python orders rightly."""
        if self.type == "INT96" or statistics is None or not statistics.has_min_max:
            return None
        low, high = statistics.min_raw, statistics.max_raw
        if self.type == "FIXED_LEN_BYTE_ARRAY":
            low, high = (int.from_bytes(bound, "big", signed=True) for bound in (low, high))
        return (low, high) if low <= high else None  # Not so if either is NaN.

    def pack(self, low: Any, high: Any) -> tuple[bytes, bytes]:
        if self.type in ("FLOAT", "DOUBLE"):  # Bounds must take in both zeros.
            low, high = low or -0.0, high or 0.0
        if self._number:
            return self._number.pack(low), self._number.pack(high)
        if self.type == "FIXED_LEN_BYTE_ARRAY":
            return low.to_bytes(self.width, "big", signed=True), high.to_bytes(self.width, "big", signed=True)
        return low, high


class Run(NamedTuple):
    """The pages of one column in one row group. What its file does not say is None."""

    data: memoryview
    values: int
    """As many as there are rows, unless the column is in a list or a map."""
    uncompressed_size: int
    pages: list[Page]
    page_rows: list[int]
    nulls: int | None
    bounds: tuple[Any, Any] | None
    page_bounds: list[tuple[int, bytes, bytes]] | None
    """Each page's nulls, and its least and greatest value, which are empty if it has only nulls."""
    level_encodings: list[int]


class RowGroup:
    """A row group of an open file."""

    def __init__(self, source: Any, metadata: Any, index: int, codec: str) -> None:
        self._source, self._end, self._index, self._codec = source, source.size(), index, codec
        self._group = metadata.row_group(index)
        self.rows: int = self._group.num_rows
        self.uncompressed_size: int = self._group.total_byte_size

    def plain_sizes(self, columns: list[Column]) -> dict[Column, tuple[int, int]]:
        """The stored and uncompressed sizes of the columns that look fit to copy, by the footer and by one header."""
        plain = {column: chunk for column in columns if (chunk := self._plain(column))}
        first = next(iter(plain.values()), None)
        if first is None or not DATA_HEADER.match(self._source.read_at(_HEADER_BYTES, first.data_page_offset)):
            return {}
        return {column: (chunk.total_compressed_size, chunk.total_uncompressed_size) for column, chunk in plain.items()}

    def take(self, column: Column) -> Run | None:
        """None for pages that must be decoded, which also tells whether they are corrupt."""
        if not (chunk := self._plain(column)):
            return None
        size, uncompressed_size = chunk.total_compressed_size, chunk.total_uncompressed_size
        data = read_range(self._source, chunk.data_page_offset, size)
        pages = sound_pages(data, chunk, column.schema)
        if not pages or any(page.type != fmt.DATA_PAGE or page.encoding != fmt.PLAIN for page in pages):
            return None
        page_rows = self._page_rows(column, pages, chunk.data_page_offset)
        if not page_rows or (raw := self._raw_statistics(column)) is None:
            return None
        statistics = chunk.statistics
        # parquet-mr writes -1 for a count that it does not know.
        counted = (
            statistics is not None and statistics.has_null_count and 0 <= statistics.null_count <= chunk.num_values
        )
        nulls = statistics.null_count if counted else None
        # Writers with a page index are recent enough to order values rightly. After a NaN, parquet-mr omits the index,
        # and writers that count NaNs leave them out of the bounds.
        with_nan = fmt.Statistics.NANS in raw and fmt.value(raw, fmt.Statistics.NANS)
        bounds = column.bounds(statistics) if counted and chunk.has_column_index and not with_nan else None
        page_bounds: list[tuple[int, bytes, bytes]] | None = None
        if nulls == chunk.num_values:
            page_bounds = [(page.values, b"", b"") for page in pages]
        elif bounds and nulls is not None:
            # Reading the page index takes long, and one page needs none, unless the index has its bounds cut short.
            low, high = column.pack(*bounds)
            as_footer = len(pages) == 1 and max(len(low), len(high)) <= _PAGE_BOUND_BYTES
            page_bounds = [(nulls, low, high)] if as_footer else self._indexed(column, pages, nulls)
        levels = [_LEVEL_ENCODINGS[name] for name in chunk.encodings if name != "PLAIN"]
        return Run(data, chunk.num_values, uncompressed_size, pages, page_rows, nulls, bounds, page_bounds, levels)

    def _plain(self, column: Column) -> Any:
        chunk = self._group.column(column.index)
        plain = not chunk.has_dictionary_page and _ENCODINGS.issuperset(chunk.encodings) and not chunk.file_path
        has_rows = (
            chunk.num_values >= self.rows if column.schema.max_repetition_level else chunk.num_values == self.rows
        )
        whole = has_rows and 0 < chunk.total_compressed_size < self._end - chunk.data_page_offset
        return (
            chunk if plain and whole and (chunk.physical_type, codec_of(chunk)) == (column.type, self._codec) else None
        )

    def _page_rows(self, column: Column, pages: list[Page], offset: int) -> list[int] | None:
        if not column.schema.max_repetition_level:
            return [page.values for page in pages]
        if len(pages) == 1:
            return [self.rows]
        try:  # Only an offset index counts the rows of such a page, and promises that it begins with one.
            chunk = self._chunks[column.index]
            size, at = fmt.value(chunk, fmt.Chunk.OFFSET_INDEX_SIZE), fmt.value(chunk, fmt.Chunk.OFFSET_INDEX)
            offsets, _, first_rows = zip(*fmt.read_offset_index(self._source.read_at(size, at)), strict=True)
        except _MALFORMED:
            return None
        rows = [after - before for before, after in itertools.pairwise([*first_rows, self.rows])]
        starts = tuple(itertools.accumulate((page.size for page in pages[:-1]), initial=offset))
        is_sound = offsets == starts and not first_rows[0]
        return rows if is_sound and all(0 < n <= page.values for n, page in zip(rows, pages, strict=True)) else None

    def _raw_statistics(self, column: Column) -> thrift.Struct | None:
        """Those of a column of fixed width. None if a bound has another, for which pyarrow might end the process."""
        if not column.width:
            return {}
        try:
            meta = fmt.value(self._chunks[column.index], fmt.Chunk.META)
            raw: thrift.Struct = fmt.value(meta, fmt.Meta.STATISTICS) if fmt.Meta.STATISTICS in meta else {}
            return raw if all(len(fmt.value(raw, field)) == column.width for field in fmt.BOUNDS & raw.keys()) else None
        except _MALFORMED:
            return None

    def _indexed(self, column: Column, pages: list[Page], nulls: int) -> list[tuple[int, bytes, bytes]] | None:
        """What the file's page index says, unless that is at odds with the pages or the footer."""
        try:
            chunk = self._chunks[column.index]
            size, offset = fmt.value(chunk, fmt.Chunk.COLUMN_INDEX_SIZE), fmt.value(chunk, fmt.Chunk.COLUMN_INDEX)
            index = thrift.loads(self._source.read_at(size, offset))
            fields = fmt.ColumnIndex.NULL_PAGES, fmt.ColumnIndex.NULLS, fmt.ColumnIndex.MINS, fmt.ColumnIndex.MAXES
            entries = list(zip(pages, *(fmt.items(index, field) for field in fields), strict=True))
            sound = sum(count for _, _, count, _, _ in entries) == nulls and all(
                only_nulls == (count == page.values)
                and (only_nulls or not column.width or len(low) == len(high) == column.width)
                for page, only_nulls, count, low, high in entries
            )
        except _MALFORMED:
            return None
        return [(count, low, high) for _, _, count, low, high in entries] if sound else None

    @cached_property
    def _chunks(self) -> list[thrift.Struct]:
        """For what pyarrow does not tell, such as where a page index is."""
        return fmt.parsed_chunks(fmt.read_tail(self._source))[self._index]
