"""Deals rows into buckets, in bounded memory and in a time that is linear in their number."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_layout.formats.arrow.numpy_views import from_numpy, numbers
from airflow_provider_layout.formats.arrow.sizes import Sizer, regroup
from airflow_provider_layout.formats.arrow.sorting import sort
from airflow_provider_layout.formats.arrow.spilling import Spill

BUCKET = pa.field("bucket/", pa.int32())
SORTED_WHOLE_BYTES = 48 * 2**20
"""Up to this much, one sort by bucket and keys is quicker than dealing the rows out first."""
HELD_BYTES = 256 * 2**20
"""If there is more, all of it goes to local disk."""

_MOST_BINS = 64
_BYTES_PER_BIN = 2**18  # Of the rows that are dealt out at once. With less, the calls cost more than the copying.


class _Bin:
    """The rows of neighbouring buckets, in the order in which they came."""

    def __init__(self, schema: Any) -> None:
        self.held: deque[Any] = deque()
        self._schema = schema
        self._spill: Spill | None = None

    def spill(self) -> None:
        for piece in _drained(self.held):
            self._spill = self._spill or Spill(self._schema)
            self._spill.write(piece)

    def pieces(self) -> Iterator[Any]:
        return self._spill.read() if self._spill else _drained(self.held)


def routed(
    pieces: Iterable[Any],
    schema: Any,
    buckets: range,
    max_rows: int,
    sort_keys: Sequence[str],
    descending: Container[str] = (),
) -> Iterator[tuple[tuple[int, int], Any]]:
    """Record batches, each with its bucket and the number of its file there. Rows of other buckets are left out.

    The pieces have a `BUCKET` column.
    """
    current, rows = -1, 0
    for piece in _in_order(iter(pieces), schema, buckets, sort_keys, descending):
        ids = _ids(piece)
        start, end = map(int, np.searchsorted(ids, [buckets.start, buckets.stop]))
        while start < end:
            if ids[start] != current:
                current, rows = int(ids[start]), 0
            count = min(int(np.searchsorted(ids, np.int32(current), "right")) - start, max_rows - rows % max_rows)
            yield (current, rows // max_rows), piece.slice(start, count)
            start, rows = start + count, rows + count


def is_among(buckets: range) -> Callable[[Any], Any]:
    """For a piece with a `BUCKET` column, which of its rows are."""
    return lambda piece: ((ids := _ids(piece)) >= buckets.start) & (ids < buckets.stop)


def _in_order(
    pieces: Iterator[Any], schema: Any, buckets: range, sort_keys: Sequence[str], descending: Container[str]
) -> Iterator[Any]:
    first, size, size_of = deque[Any](), 0, Sizer(schema.types)
    while size <= SORTED_WHOLE_BYTES:
        if (piece := next(pieces, None)) is None:
            yield from sort(_drained(first), schema, [BUCKET.name, *sort_keys], descending)
            return
        first.append(piece)
        size += size_of(piece)
    width = -(-len(buckets) // _MOST_BINS)
    keys = [BUCKET.name, *sort_keys] if width > 1 else sort_keys
    for each in _dealt(itertools.chain(_drained(first), pieces), schema, buckets[::width], buckets.stop):
        yield from sort(each.pieces(), schema, keys, descending) if keys else each.pieces()


def _dealt(pieces: Iterable[Any], schema: Any, starts: range, stop: int) -> list[_Bin]:
    """A bin for the buckets from each of `starts` to the next."""
    bins, size, size_of = [_Bin(schema) for _ in starts], 0, Sizer(schema.types)
    for table in regroup(pieces, schema, _BYTES_PER_BIN * len(bins)):
        for piece in table.combine_chunks().to_batches():
            for each, rows in zip(bins, _rows_by_bin(_ids(piece), starts, stop), strict=True):
                if len(rows):
                    each.held.append(piece.take(from_numpy(rows)))
                    size += size_of(each.held[-1])
        if size > HELD_BYTES:
            for each in bins:
                each.spill()
    if size > HELD_BYTES:
        pa.default_memory_pool().release_unused()
    return bins


def _rows_by_bin(ids: Any, starts: range, stop: int) -> list[Any]:
    rows = np.flatnonzero((ids >= starts.start) & (ids < stop))
    bins = ((ids.take(rows) - starts.start) // starts.step).astype(np.uint8)
    rows = rows.take(bins.argsort(kind="stable"))
    ends = np.bincount(bins, minlength=len(starts)).cumsum().tolist()
    return [rows[start:end] for start, end in itertools.pairwise([0, *ends])]


def _ids(piece: Any) -> Any:
    return numbers(piece.column(BUCKET.name), np.int32) if piece.num_rows else np.zeros(0, np.int32)


def _drained(pieces: deque[Any]) -> Iterator[Any]:
    while pieces:
        yield pieces.popleft()
