"""Sorts rows in Spark's order, in bounded memory."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from airflow_provider_layout.formats.arrow.numpy_views import from_numpy
from airflow_provider_layout.formats.arrow.ordering import order_of
from airflow_provider_layout.formats.arrow.sizes import Sizer
from airflow_provider_layout.formats.arrow.spilling import Spill

RUN_BYTES = 128 * 2**20
"""What is sorted at once. More is sorted in runs on local disk, which are then merged."""
_MERGE_WIDTH = 32
_MOST_RUNS = 256  # Each keeps a file open.
_ROW_BYTES = 64  # What finding a row's place in the order can take.


class _Run(NamedTuple):
    pieces: Iterator[Any]
    head_bytes: int
    """The most that a merge holds of it. A row cannot be divided."""


class _Keys(NamedTuple):
    names: Sequence[str]
    descending: Container[int]


def sort(pieces: Iterable[Any], schema: Any, names: Sequence[str], descending: Container[str] = ()) -> Iterator[Any]:
    """Record batches in order. The same input always gives the same output."""
    keys = _Keys(names, {index for index, name in enumerate(names) if name in descending})
    runs: list[_Run] = []
    held, size, size_of = [], 0, Sizer(schema.types, _ROW_BYTES)
    for piece in pieces:
        held.append(piece)
        size += size_of(piece)
        if size >= RUN_BYTES:
            runs.append(_run(_sorted(held, schema, keys), schema))
            size = 0
            pa.default_memory_pool().release_unused()  # The next run's buffers may have other sizes.
            if len(runs) == _MOST_RUNS:
                runs = _fewer(runs, _MOST_RUNS // _MERGE_WIDTH, schema, keys)
    if not runs:
        yield from _sorted(held, schema, keys)
        return
    runs.append(_run(_sorted(held, schema, keys), schema, in_memory=len(runs) == 1))
    yield from _merge(_fewer(runs, _MERGE_WIDTH, schema, keys), schema, keys)


def _fewer(runs: list[_Run], most: int, schema: Any, keys: _Keys) -> list[_Run]:
    """The same rows in runs that can be merged at once, and no more than `most`."""
    while min(width := _width(runs), most) < len(runs):
        runs = [*runs[width:], _run(_merge(runs[:width], schema, keys), schema)]
    return runs


def _width(runs: Sequence[_Run]) -> int:
    """How many of the first runs can be merged at once."""
    totals = itertools.accumulate(run.head_bytes for run in runs[:_MERGE_WIDTH])
    return max(2, sum(total <= RUN_BYTES for total in totals))


def _part_bytes() -> int:
    return RUN_BYTES // (4 * _MERGE_WIDTH)


def _order(table: Any, keys: _Keys) -> Any:
    return order_of([_whole(table.column(name)) for name in keys.names], keys.descending)


def _sorted(held: list[Any], schema: Any, keys: _Keys) -> list[Any]:
    """Empties `held`, so that each column's memory is free for the next once its rows are in order."""
    table = pa.Table.from_batches(held, schema)
    held.clear()
    if not table.num_rows:
        return []
    order, columns = _order(table, keys), table.columns
    del table
    return [_taken(columns, order, schema)]


def _taken(columns: list[Any], order: Any, schema: Any) -> Any:
    """A column at a time, while its joined chunks are still in the processor's cache."""
    positions = from_numpy(order)
    for index in range(len(columns)):
        columns[index] = _whole(columns[index])
        columns[index] = columns[index].take(positions)
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _whole(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _run(pieces: Iterable[Any], schema: Any, *, in_memory: bool = False) -> _Run:
    size_of, widest, parts = Sizer(schema.types, _ROW_BYTES), 0, list[Any]()
    spill = None if in_memory else Spill(schema)
    for piece in pieces:
        for part in size_of.halved(piece, _part_bytes()):
            (spill.write if spill else parts.append)(part)
            widest = max(widest, size_of.exact(part) if part.num_rows == 1 else _part_bytes())
    return _Run(spill.read() if spill else iter(parts), widest + _part_bytes())


def _merge(runs: Sequence[_Run], schema: Any, keys: _Keys) -> Iterator[Any]:
    """Sort the heads of all runs together, and give out the rows that nothing still on disk can precede."""
    readers = [run.pieces for run in runs]
    heads: list[list[Any]] = [[] for _ in runs]
    size_of = Sizer(schema.types, _ROW_BYTES)

    def has_room(head: list[Any]) -> bool:
        return not head or (len(head) == 1 and (head[0].num_rows > 1 or size_of.exact(head[0]) <= _part_bytes()))

    while True:
        for head, reader in zip(heads, readers, strict=True):
            while has_room(head) and (piece := next(reader, None)) is not None:
                head.append(piece)
        live = [head for head in heads if head]
        if not live:
            break
        table = pa.Table.from_batches([piece for head in live for piece in head], schema)
        order = _order(table, keys)
        ends = np.cumsum([sum(piece.num_rows for piece in head) for head in live])
        is_last = np.zeros(len(order), np.bool_)
        is_last[ends - 1] = True
        safe = order[: is_last.take(order).argmax() + 1]
        yield _taken(table.columns, safe, schema)
        # The sort is stable, so what was given out is the start of each head.
        is_given = np.zeros(len(order), np.bool_)
        is_given[safe] = True
        for head, taken in zip(live, map(np.count_nonzero, np.split(is_given, ends[:-1])), strict=True):
            while head and taken >= head[0].num_rows:
                taken -= head.pop(0).num_rows
            if taken:
                head[0] = head[0].slice(taken)
    pa.default_memory_pool().release_unused()
