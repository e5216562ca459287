"""What rows of an ORC file take once they are decoded, by its statistics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from airflow_provider_layout.formats.orc.arrow import fields
from airflow_provider_layout.formats.orc.arrow.columns import STRINGS, Columns
from airflow_provider_layout.formats.orc.arrow.protobuf import Message, signed
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Stripe, Tail

_LENGTHS = dict.fromkeys(STRINGS, (fields.Statistics.STRING, fields.Range.SUM)) | {
    "binary": (fields.Statistics.BINARY, fields.Total.SUM)
}
_WIDTHS = {"boolean": 1, "tinyint": 1, "smallint": 2, "int": 4, "float": 4, "date": 4, "decimal": 16, "struct": 1}
_WIDTH = 8


class Size(NamedTuple):
    known: int
    is_all: bool
    """False if the rows may take more, of which the statistics do not tell."""


class _Shape(NamedTuple):
    row_bytes: int
    items: list[tuple[int, int]]
    """For each list or map, the column that counts its items, and what each takes."""
    lengths: list[int]
    """The columns whose values have any length."""


def decoded_bytes(columns: Columns, statistics: Sequence[bytes], rows: int, top: int = 0) -> Size:
    """Of one column and those below it."""
    if len(statistics) < len(columns.kinds):
        return Size(0, is_all=False)
    return _bytes(columns, _shape(columns, top), lambda number: Message(statistics[number]), rows)


def largest_row_group(tail: Tail, stripe: Stripe) -> Size | None:
    """None if the row index is missing or damaged."""
    try:
        return _largest_row_group(tail, stripe)
    except MALFORMED:
        return None


def _largest_row_group(tail: Tail, stripe: Stripe) -> Size | None:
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
        sizes.append(_bytes(tail.columns, shape, statistics.__getitem__, tail.stride))
    known = max((size.known for size in sizes), default=shape.row_bytes * tail.stride)
    return Size(known, all(size.is_all for size in sizes))


def _bytes(columns: Columns, shape: _Shape, statistics: Callable[[int], Message], rows: int) -> Size:
    size, is_all = rows * shape.row_bytes, True
    for number, width in shape.items:
        if (own := statistics(number)).integer(fields.Statistics.HAS_NULL) or fields.Statistics.VALUES not in own:
            is_all = False  # Nothing counts the nulls in a list.
        size += own.integer(fields.Statistics.VALUES) * width
    for number in shape.lengths:
        own, (field, total) = statistics(number), _LENGTHS[columns.kinds[number]]
        if (length := own.message(field).last(total)) is not None:
            size += abs(signed(length))
        elif own.integer(fields.Statistics.VALUES, 1):
            is_all = False
    return Size(size, is_all)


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
