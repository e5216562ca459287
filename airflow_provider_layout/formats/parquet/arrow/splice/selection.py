"""Decides which columns of a file group are copied page by page, and gathers the new file's row groups."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from airflow_provider_layout.formats.arrow.sizes import join
from airflow_provider_layout.formats.arrow.verification import compare_rows
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet.arrow.batches import PIECE_BYTES
from airflow_provider_layout.formats.parquet.arrow.encoding import ROW_GROUP_BYTES, SAMPLE_ROWS, encoded
from airflow_provider_layout.formats.parquet.arrow.footers import open_parquet
from airflow_provider_layout.formats.parquet.arrow.reading import Opened, Reader, Unsupported, naming
from airflow_provider_layout.formats.parquet.arrow.splice.pages import Column, RowGroup, Run
from airflow_provider_layout.model.rewriting import FileGroup

MIN_ROWS = 2 * SAMPLE_ROWS
"""Fewer do not repay the trial."""
MIN_PAGE_BYTES = 32 * 2**10
"""Uncompressed, on average. Spark's scan pays for each page: with 8 KB in each it is a tenth slower."""
MAX_GROWTH = 1.03
"""Small pages compress worse. A column's may take this much more room than if they were encoded again."""
MIN_COPIED = 0.25
"""The share of the files' bytes. Less does not repay a look at each file's pages."""
MAX_RECODED = 0.25
"""The share of the copied columns' values that may turn out to need decoding."""

_PAGE_INDEX_BYTES = 40  # For each page, with bounds of 8 bytes.


class NotWorthSplicing(Exception):
    """The files are not as the first of them promised."""


class _RowBytes(NamedTuple):
    stored: float
    uncompressed: float


@dataclass
class Rows:
    """Whole row groups of the old files: the pages of the copied columns, and the values of the others."""

    runs: dict[Column, list[Run]] = field(default_factory=dict)
    pieces: list[Any] = field(default_factory=list)
    count: int = 0
    size: int = 0


class Splice:
    """How one group is spliced. If `columns` is empty, it is not."""

    def __init__(self, like: Reader, group: FileGroup) -> None:
        self.like, self.group, self.codec = like, group, group.codec
        self.columns: list[Column] = []
        self._most_pages, self._data_bytes = 0.0, sum(item.footer.data_bytes for item in group.inputs)
        # Distinct values seldom compress fourfold, so smaller files need not be opened to know their pages are small.
        tiny = self._data_bytes < len(group.inputs) * MIN_PAGE_BYTES / 4
        # A bloom filter is built from the values, and the page index is how copied pages are verified.
        if tiny or group.rows < MIN_ROWS or group.bloom_columns or not group.page_index:
            return
        if group.differs_in_nullability:  # Their pages have other levels.
            return
        totals = itertools.accumulate((item.footer.rows for item in group.inputs), initial=0)
        first = [location for location, before in zip(group.locations, totals, strict=False) if before < SAMPLE_ROWS]
        if self._are_enough(sizes := self._plain_sizes(first)):
            try:
                self._choose(sizes, first)
            except Unsupported:  # As with a part of a variant. If a file is at fault, decoding it whole names it.
                self.columns = []

    def row_groups(self) -> Iterator[Rows]:
        olds = self._old_row_groups()
        waiting = next(olds, None)

        def fill(rows: Rows) -> Iterator[Any]:
            nonlocal waiting
            while waiting and (not rows.count or rows.size + waiting.size <= ROW_GROUP_BYTES):
                for column, runs in waiting.runs.items():
                    rows.runs.setdefault(column, []).extend(runs)
                rows.count, rows.size = rows.count + waiting.count, rows.size + waiting.size
                yield from waiting.pieces
                waiting = next(olds, None)

        while waiting:
            rows = Rows()
            rows.pieces = list(join(fill(rows), self.decoded.schema))
            yield rows

    def _plain_sizes(self, first: Sequence[str]) -> dict[Column, _RowBytes]:
        """The columns whose pages are plain in most of the first rows, and large enough in the average file."""
        paths, schema = self.like.paths, self.like.metadata.schema
        if len(set(self.like.schema.names)) < len(self.like.schema):
            return {}
        unlabelled = (index for index in range(len(paths)) if index not in self.like.labels.columns)
        columns = [Column(index, schema[index], paths[index]) for index in unlabelled if Column.is_known(schema[index])]
        seen: dict[Column, list[tuple[int, int, int]]] = {column: [] for column in columns}
        rows = 0
        for opened, index in self.like.row_groups(first):
            old = RowGroup(opened.source, opened.metadata, index, self.codec)
            with naming(opened.location):
                for column, (stored, uncompressed) in old.plain_sizes(columns).items():
                    seen[column].append((old.rows, stored + _PAGE_INDEX_BYTES, uncompressed))
            if (rows := rows + old.rows) >= SAMPLE_ROWS:
                break
        sizes, rows_per_file = {}, self.group.rows / len(self.group.inputs)
        for column, chunks in seen.items():
            plain, stored, uncompressed = map(sum, zip((0, 0, 0), *chunks, strict=True))
            if plain > (1 - MAX_RECODED) * rows and uncompressed / plain * rows_per_file >= MIN_PAGE_BYTES:
                sizes[column] = _RowBytes(stored / plain, uncompressed / plain)
        return sizes

    def _are_enough(self, sizes: dict[Column, _RowBytes]) -> bool:
        return sum(size.stored for size in sizes.values()) * self.group.rows > MIN_COPIED * self._data_bytes

    def _choose(self, sizes: dict[Column, _RowBytes], first: Sequence[str]) -> None:
        """Encode the first rows, and copy the columns that this neither gives a dictionary nor makes smaller."""
        like = self.like
        self.template = fmt.read_footer(encoded(pa.Table.from_batches([], like.schema), like, self.group))
        orders = fmt.items(self.template, fmt.File.COLUMN_ORDERS)
        reader = like.select(column.index for column in sizes)
        sample = _first_rows(reader, first)
        trial = open_parquet(pa.BufferReader(encoded(sample, reader, self.group))).metadata.row_group(0)
        chosen = {}
        for position, (column, size) in enumerate(sizes.items()):
            chunk = trial.column(position)
            as_small = size.stored * trial.num_rows <= MAX_GROWTH * chunk.total_compressed_size
            if as_small and not chunk.has_dictionary_page and orders[column.index] == fmt.TYPE_DEFINED_ORDER:
                chosen[column] = size
        self.columns = list(chosen) if self._are_enough(chosen) else []
        # Twice as many as were bargained for: a file may have many small row groups, or small pages.
        self._most_pages = 2 * sum(size.uncompressed for size in chosen.values()) * self.group.rows / MIN_PAGE_BYTES
        if not (copied := {column.index for column in self.columns}):
            return
        self.copied, self.decoded = like.select(copied), like.select(set(range(len(like.paths))) - copied)
        self.first_rows = sample if len(chosen) == len(sizes) else _first_rows(self.copied, first)

    def _old_row_groups(self) -> Iterator[Rows]:
        pages_left = self._most_pages
        recoded_left = MAX_RECODED * self.group.rows * len(self.columns)
        for groups in self.like.together(self.group.locations):
            rows = Rows({column: [] for column in self.columns})
            for opened, index in groups:
                old = RowGroup(opened.source, opened.metadata, index, self.codec)
                if old.uncompressed_size > ROW_GROUP_BYTES:
                    raise NotWorthSplicing
                with naming(opened.location):
                    runs = {column: run for column in self.columns if (run := old.take(column))}
                odd = [column for column in self.columns if column not in runs]
                if (recoded_left := recoded_left - len(odd) * old.rows) < 0:
                    raise NotWorthSplicing
                runs |= self._recoded(opened, index, odd) if odd else {}
                for column, run in runs.items():
                    rows.runs[column].append(run)
                    rows.size, pages_left = rows.size + run.uncompressed_size, pages_left - len(run.pages)
                # Nulls take next to no room in a page, and would let a row group have any number of rows.
                rows.count, rows.size = rows.count + old.rows, rows.size + 4 * old.rows
                if pages_left < 0 or rows.size > ROW_GROUP_BYTES:
                    raise NotWorthSplicing
            if self.decoded.schema:
                rows.pieces, size = _at_most(self.decoded, groups, ROW_GROUP_BYTES - rows.size)
                rows.size += size
            yield rows

    def _recoded(self, opened: Opened, index: int, columns: list[Column]) -> dict[Column, Run]:
        """Plain pages for the odd file that has others, such as a last one whose few rows fit a dictionary."""
        _, source, _, metadata = made_plain(self.like.select(c.index for c in columns), opened, index, self.group)
        new, runs = RowGroup(source, metadata, 0, self.codec), {}
        for position, column in enumerate(columns):
            run = new.take(Column(position, schema := metadata.schema[position], column.path))
            if run is None or sum(run.page_rows) != metadata.num_rows or _levels(schema) != _levels(column.schema):
                raise NotWorthSplicing
            runs[column] = run
        return runs


def made_plain(reader: Reader, opened: Opened, index: int, group: FileGroup) -> Opened:
    """A verified file in memory, with the reader's columns of one row group and no dictionary."""
    pieces, _ = _at_most(reader, [(opened, index)], PIECE_BYTES)
    data = encoded(pa.Table.from_batches(pieces), reader, group, use_dictionary=False)
    compare_rows(reader.decoded(data), iter(pieces))
    file = open_parquet(source := pa.BufferReader(data))
    return Opened(opened.location, source, file, file.metadata)


def _levels(column: Any) -> tuple[int, int]:
    return column.max_definition_level, column.max_repetition_level


def _first_rows(reader: Reader, locations: Sequence[str]) -> Any:
    held, rows, size = [], 0, 0
    for piece in reader.pieces(locations):
        held.append(piece)
        rows, size = rows + piece.num_rows, size + reader.size_of(piece)
        if rows >= SAMPLE_ROWS or size >= PIECE_BYTES:
            break
    return pa.Table.from_batches(held, reader.schema).slice(0, SAMPLE_ROWS)


def _at_most(reader: Reader, groups: Sequence[tuple[Opened, int]], max_bytes: int) -> tuple[list[Any], int]:
    """All the pieces and their size. An old row group cannot be cut, since its copied pages cannot."""
    held, size = [], 0
    for piece in reader.read_together(groups):
        held.append(piece)
        if (size := size + reader.size_of(piece)) > max_bytes:
            raise NotWorthSplicing
    return held, size
