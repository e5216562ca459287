"""How many rows of a row group to decode at a time.

pyarrow reads a number of rows, whatever they hold. A footer has only totals, and a few bytes of a page can stand for
any number of long values. So unless a row group would fit whole, its pages are measured first.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet.arrow import page_sizes
from airflow_provider_layout.formats.parquet.arrow.page_sizes import Page
from airflow_provider_layout.model.reports import format_size

PIECE_BYTES = 32 * 2**20
PIECE_ROWS = 32_768
"""Few enough to stay in the processor's cache between decoding and comparing."""
MAX_PAGE_BYTES = 256 * 2**20
"""Of one page of each column together, which a reader holds uncompressed."""
UNEVEN_BYTES = 96 * 2**20
"""Up to this much may turn out to be in a single piece."""

_VALUE_BYTES = 16  # With its levels, and the room that a growing buffer leaves.
_SHORT_LABEL_BYTES = 48
_MEASURED_AT_ONCE = 2**18
_STEP_BYTES = 2**18
_LOOSE_BYTES = 2 * 2**20


class TooLarge(Exception):
    """A part of a file that cannot be divided does not fit in a task's memory."""

    def __init__(self, what: str, size: float) -> None:
        super().__init__(f"{what} would take {format_size(int(size))} of memory, which is too much for one task")


class _Column(NamedTuple):
    position: int
    schema: Any
    width: int
    """What each value takes, besides the content of a byte array."""
    repeated: bool
    variable: bool


class _Profile(NamedTuple):
    """The bytes that come before some of a column's rows. In between, rows count as even."""

    rows: Any
    before: Any
    largest_page: int


class Batches:
    """For some columns of the files of one schema. Those that are `numbered` are not spelled out."""

    def __init__(self, schema: Any, indexes: Sequence[int], numbered: Collection[int] = ()) -> None:
        self._numbered = set(numbered)
        columns = [
            _Column(
                index,
                column,
                _VALUE_BYTES + (column.length if column.physical_type == "FIXED_LEN_BYTE_ARRAY" else 0),
                bool(column.max_repetition_level),
                column.physical_type == "BYTE_ARRAY",
            )
            for index, column in zip(indexes, map(schema.column, indexes), strict=True)
        ]
        self._uneven = [column for column in columns if column.repeated or column.variable]
        self._even = [column for column in columns if not column.repeated and not column.variable]
        self._even_bytes = sum(column.width for column in self._even)

    def sizes(self, source: Any, group: Any) -> Iterator[int]:
        """The rows of each piece, without end."""
        rows = group.num_rows
        if group.total_byte_size > MAX_PAGE_BYTES:
            # Even values too may all be in one page.
            large = [each for each in self._even if group.column(each.position).total_uncompressed_size > UNEVEN_BYTES]
            if large:
                return _measured(source, group, self._uneven + large, self._even_bytes)
        even, uneven = self._bounds(source, group)
        if uneven > UNEVEN_BYTES:
            return _measured(source, group, self._uneven, self._even_bytes)
        # The bounds of many columns are seldom near, but add up.
        if 0 < rows <= PIECE_ROWS and even + uneven <= min(UNEVEN_BYTES, len(self._uneven) * _LOOSE_BYTES):
            return itertools.repeat(rows)
        return itertools.repeat(max(1, min(PIECE_ROWS, rows, int(PIECE_BYTES * rows / max(even + uneven, 1)))))

    def most_bytes(self, source: Any, group: Any) -> float:
        """That a row group can decode to."""
        return sum(self._bounds(source, group))

    def _bounds(self, source: Any, group: Any) -> tuple[float, float]:
        """Of what is spread evenly over the rows, and of what may be in a few."""
        even, uneven = self._even_bytes * group.num_rows, 0
        for column in self._uneven:
            chunk = group.column(column.position)
            values, encoded = chunk.num_values, chunk.total_uncompressed_size
            longest = self._longest(source, chunk, column) if column.variable else 0
            if longest is None:
                return even, math.inf
            bounded = values * (column.width + longest)
            even, uneven = (even, uneven + bounded + encoded) if column.repeated else (even + bounded, uneven + encoded)
        return even, uneven

    def _longest(self, source: Any, chunk: Any, column: _Column) -> int | None:
        """No value that takes a few bytes of its page is longer than this. None if only measuring would tell."""
        encodings, size = chunk.encodings, int(chunk.total_uncompressed_size)
        if not {"RLE_DICTIONARY", "PLAIN_DICTIONARY", "DELTA_BYTE_ARRAY"}.intersection(encodings):
            return 0
        if "DELTA_BYTE_ARRAY" not in encodings:
            if column.position in self._numbered:
                return 0
            if chunk.has_dictionary_page:  # The other pages are not much smaller than they are stored.
                others = chunk.total_compressed_size - (chunk.data_page_offset - chunk.dictionary_page_offset)
                size -= int(0.8 * others) if 0 < others < size else 0
        harmless = (UNEVEN_BYTES // (2 * len(self._uneven)) if column.repeated else PIECE_BYTES) // max(
            chunk.num_values, 1
        )
        if size <= harmless:
            return size
        if "DELTA_BYTE_ARRAY" in encodings:
            return None
        first = next(page_sizes.pages(source, chunk))
        if first.type != fmt.DICTIONARY_PAGE:
            return 0
        if first.size > UNEVEN_BYTES:
            return None
        return first.size if first.size <= harmless else int(page_sizes.label_lengths(first).max(initial=0))


def batches(file: Any, index: int, columns: Sequence[int], sizes: Iterator[int]) -> Iterator[Any]:
    """A row group's rows, in record batches of these sizes."""
    for piece in file.iter_batches(next(sizes), [index], columns, use_threads=False):
        yield piece
        file.set_batch_size(next(sizes))


def _measured(source: Any, group: Any, columns: Sequence[_Column], even_bytes: int) -> Iterator[int]:
    profiles = [_profile(source, group, column, PIECE_BYTES / len(columns)) for column in columns]
    if (pages := sum(profile.largest_page for profile in profiles)) > MAX_PAGE_BYTES:
        raise TooLarge("one page of each of its columns", pages)
    rows = np.unique(np.concatenate([[0, group.num_rows], *(profile.rows for profile in profiles)]))
    before = rows * float(even_bytes + 1) + sum(np.interp(rows, profile.rows, profile.before) for profile in profiles)
    # These figures are generous, and what is decoded is checked again.
    if (largest := (np.diff(before) / np.diff(rows)).max()) > UNEVEN_BYTES:
        raise TooLarge("one of its rows", largest)
    row = 0
    while True:
        end = int(np.interp(np.interp(row, rows, before) + PIECE_BYTES, before, rows))
        yield (count := max(1, min(end - row, PIECE_ROWS)))
        row += count


def _profile(source: Any, group: Any, column: _Column, small: float) -> _Profile:
    """A page that decodes to no more than `small` is not looked into, if its rows are known."""
    chunk = group.column(column.position)
    indexed = iter(page_sizes.indexed_rows(source, chunk, group.num_rows) if column.repeated else ())
    rows, before, labels = [], [], np.zeros(0, np.int32)
    row, total, largest, dictionary = 0, 0.0, 0, 0
    for page in page_sizes.pages(source, chunk):
        if page.size > MAX_PAGE_BYTES:
            raise TooLarge("one of its pages", page.size)
        if page.type == fmt.DICTIONARY_PAGE:
            dictionary, labels = page.size, page_sizes.label_lengths(page) if column.variable else labels
            continue
        largest = max(largest, page.size)
        for count, starts, size in _rows(page, column, labels, next(indexed, None), small):
            if len(starts):
                # Enough to tell any large row from its neighbours.
                steps = np.flatnonzero(np.diff((total + starts) // _STEP_BYTES))
                marks = np.unique(np.concatenate([[0, len(starts) - 1], steps, steps + 1]))
                rows.append(row + marks)
                before.append(total + starts[marks])
            row, total = row + count, total + size
    return _Profile(np.concatenate([*rows, [row]]), np.concatenate([*before, [total]]), largest + dictionary)


def _rows(page: Page, column: _Column, labels: Any, rows: int | None, small: float) -> Iterator[tuple[int, Any, float]]:
    """For each stretch of a page: how many rows start in it, the bytes before the first or each, and all its bytes.

    What the page itself holds counts as evenly spread: the error is less than the page, which is in memory anyway.
    """
    each = column.width + (page.size / max(page.values, 1) if column.variable else 0)
    longest = int(labels.max(initial=0)) if page.encoding in (fmt.PLAIN_DICTIONARY, fmt.RLE_DICTIONARY) else 0
    shared = column.variable and page.encoding == fmt.DELTA_BYTE_ARRAY
    if longest <= _SHORT_LABEL_BYTES:
        each, longest = each + longest, 0
    if not (column.repeated or longest or shared):
        yield page.values, np.zeros(1), each * page.values
        return
    if rows and not shared and (most := (each + longest) * page.values) <= small:
        yield rows, np.zeros(1), most
        return
    repetition, definition, values = page.sections(column.schema)
    repeats = page_sizes.levels(repetition, column.schema.max_repetition_level, page.values)
    if longest or shared:
        depths = page_sizes.levels(definition, column.schema.max_definition_level, page.values)
        lengths = (
            page_sizes.prefix_lengths(values, page.values)
            if shared
            else page_sizes.looked_up(values, labels, page.values)
        )
    for first in range(0, page.values, _MEASURED_AT_ONCE):
        count = min(page.values - first, _MEASURED_AT_ONCE)
        starts = np.flatnonzero(repeats(count) == 0)
        if longest or shared:
            present, sizes = np.flatnonzero(depths(count) == column.schema.max_definition_level), np.zeros(count + 1)
            sizes[present + 1] = lengths(len(present))
            sums = np.cumsum(sizes)
            yield len(starts), starts * each + sums[starts], count * each + sums[-1]
        else:
            yield len(starts), starts * each, count * each
