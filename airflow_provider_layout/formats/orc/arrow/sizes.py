"""What rows of an ORC file take once they are decoded, by its statistics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from airflow_provider_layout.formats.orc.arrow import fields
from airflow_provider_layout.formats.orc.arrow.columns import STRINGS, Columns
from airflow_provider_layout.formats.orc.arrow.protobuf import Message, signed
from airflow_provider_layout.formats.orc.arrow.tail import Stripe, Tail

_LENGTHS = dict.fromkeys(STRINGS, (fields.Statistics.STRING, fields.Range.SUM)) | {
    "binary": (fields.Statistics.BINARY, fields.Total.SUM)
}
_WIDTHS = {"boolean": 1, "tinyint": 1, "smallint": 2, "int": 4, "float": 4, "date": 4, "decimal": 16, "struct": 1}
_WIDTH = 8


class _Shape(NamedTuple):
    row_bytes: int
    items: list[tuple[int, int]]
    """For each list or map, the column that counts its items, and what each takes."""
    lengths: list[int]
    """The columns whose values have any length."""


def decoded_bytes(columns: Columns, statistics: Sequence[bytes], rows: int, top: int = 0) -> int | None:
    """Of one column and those below it. None if the statistics do not tell."""
    if len(statistics) < len(columns.kinds):
        return None
    return _bytes(columns, _shape(columns, top), lambda number: Message(statistics[number]), rows)


def largest_row_group(tail: Tail, stripe: Stripe) -> int | None:
    """Its decoded bytes. None if the row index does not tell."""
    shape = _shape(tail.columns, 0)
    wanted = {*shape.lengths, *(number for number, _ in shape.items)}
    indexes = {
        column: tail.row_index(offset, stream)
        for offset, stream in tail.streams(stripe)
        if stream.integer(fields.Stream.KIND) == fields.StreamKind.ROW_INDEX
        and (column := stream.integer(fields.Stream.COLUMN)) in wanted
    }
    if not tail.stride or indexes.keys() != wanted:
        return None
    sizes = []
    for entries in zip(*indexes.values(), strict=False):
        statistics = dict(zip(indexes, (entry.message(fields.RowIndex.STATISTICS) for entry in entries), strict=True))
        if (size := _bytes(tail.columns, shape, statistics.__getitem__, tail.stride)) is None:
            return None
        sizes.append(size)
    return max(sizes, default=shape.row_bytes * tail.stride)


def _bytes(columns: Columns, shape: _Shape, statistics: Callable[[int], Message], rows: int) -> int | None:
    size = rows * shape.row_bytes
    for number, width in shape.items:
        if (own := statistics(number)).integer(fields.Statistics.HAS_NULL) or fields.Statistics.VALUES not in own:
            return None  # Nothing counts the nulls in a list.
        size += own.integer(fields.Statistics.VALUES) * width
    for number in shape.lengths:
        own, (field, total) = statistics(number), _LENGTHS[columns.kinds[number]]
        if (length := own.message(field).last(total)) is not None:
            size += abs(signed(length))
        elif own.integer(fields.Statistics.VALUES, 1):
            return None
    return size


@lru_cache(maxsize=32)
def _shape(columns: Columns, top: int) -> _Shape:
    def width(number: int) -> int:
        kind = columns.kinds[number]
        return _WIDTHS.get(kind, _WIDTH) + (sum(map(width, columns.children[number])) if kind == "struct" else 0)

    below = list(columns.below(top))
    collections = (columns.children[number] for number in below if columns.kinds[number] in ("array", "map"))
    return _Shape(
        width(top),
        [(children[0], sum(map(width, children))) for children in collections],
        [number for number in below if columns.kinds[number] in _LENGTHS],
    )
