"""Measures decoded rows, and cuts or joins them by size."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_layout.formats.arrow.nesting import flat_types, leaves

_JOINED_BYTES = 2**20
_COLUMN_BYTES = 2**15  # With this much in each, copying a batch costs more than joining saves.
_LEVEL_BYTES = 4  # What a writer needs for any value, be it one bit or a null.


class Sizer:
    """For record batches or arrays of these types. A row counts as no less than `row_bytes`."""

    def __init__(self, types: Iterable[Any], row_bytes: int = _LEVEL_BYTES) -> None:
        self._row_bytes = row_bytes
        self._expands = any(
            pa.types.is_dictionary(flat) or (kind.num_fields and _is_narrow(flat))
            for kind in types
            for flat in flat_types(kind)
        )

    def __call__(self, piece: Any) -> int:
        """What holding a record batch takes, or will take when it is written."""
        # The exact figure is slow to work out, and differs only for a slice, which any one column gives away.
        rough = piece.get_total_buffer_size()
        whole = rough < _JOINED_BYTES or (first := piece.column(0)).nbytes > 0.9 * first.get_total_buffer_size()
        size = int(rough if whole else piece.nbytes)
        return max(size, self.exact(piece) if self._expands else self._row_bytes * len(piece))

    def exact(self, rows: Any) -> int:
        """Without what a slice shares with others."""
        size = rows.nbytes
        for column in (rows.columns if isinstance(rows, pa.RecordBatch) else [rows]) if self._expands else ():
            size += sum(map(_expansion, leaves(column)))
        return int(max(size, self._row_bytes * len(rows)))

    def halved(self, rows: Any, max_bytes: int) -> Iterator[Any]:
        """Slices, each of one row or within `max_bytes`."""
        surely_fits = not self._expands and max(rows.get_total_buffer_size(), self._row_bytes * len(rows)) <= max_bytes
        if len(rows) > 1 and not surely_fits and self.exact(rows) > max_bytes:
            yield from self.halved(rows.slice(0, len(rows) // 2), max_bytes)
            yield from self.halved(rows.slice(len(rows) // 2), max_bytes)
        elif len(rows):
            yield rows


def join(pieces: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Whatever comes next pays for each batch, so those of tiny files are joined."""
    least = min(_COLUMN_BYTES * max(len(schema), 8), 16 * _JOINED_BYTES)
    for is_large, run in itertools.groupby(pieces, lambda piece: piece.get_total_buffer_size() >= least):
        if is_large:
            yield from run
            continue
        for table in regroup(run, schema, max(least, _JOINED_BYTES)):
            yield from table.combine_chunks().to_batches()


def regroup(pieces: Iterable[Any], schema: Any, max_bytes: int) -> Iterator[Any]:
    """The same rows, as tables of about `max_bytes`."""
    held, size, size_of = [], 0, Sizer(schema.types)
    for piece in pieces:
        held.append(piece)
        size += size_of(piece)
        if size >= max_bytes:
            yield _drain(held, schema)
            size = 0
    if held:
        yield _drain(held, schema)


def _drain(held: list[Any], schema: Any) -> Any:
    # A generator must keep no reference to what it has yielded, or two tables would be in memory at once.
    table = pa.Table.from_batches(held, schema)
    held.clear()
    return table


def _is_narrow(kind: Any) -> bool:
    return bool(pa.types.is_null(kind) or (pa.types.is_primitive(kind) and kind.bit_width < 8 * _LEVEL_BYTES))


def _expansion(leaf: Any) -> int:
    if pa.types.is_dictionary(leaf.type):
        # A writer whose dictionary is full spells the labels out, and so does the comparison.
        labels = leaf.dictionary
        return int((pc.sum(pc.binary_length(labels).take(leaf.indices)).as_py() or 0) - labels.nbytes)
    return _LEVEL_BYTES * len(leaf) if _is_narrow(leaf.type) else 0
