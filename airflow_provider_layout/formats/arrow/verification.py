"""Compares the rows that are read back from new files with those that were meant for them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from airflow_provider_layout.formats.arrow.digests import Digest
from airflow_provider_layout.formats.arrow.nesting import converted, retyped

KEEP_BYTES = 160 * 2**20
"""What a writer holds at once anyway. Comparing rows is quicker than taking their digest twice."""
_LARGE_ROW_BYTES = 8 * 2**20  # The writer copies such a row several times, and needs the room.


class VerificationFailed(Exception):
    """The new file does not hold what the old ones hold."""


class Kept:
    """What was written: the rows for as long as they fit in memory, and else their digest."""

    def __init__(self) -> None:
        self._pieces: list[Any] = []
        self.size = 0
        self._digest: Digest | None = None

    def add(self, piece: Any, size: int) -> None:
        self._pieces.append(piece)
        self.size += size
        if self._digest or self.size > KEEP_BYTES or size > piece.num_rows * _LARGE_ROW_BYTES:
            self._digest = self._digest or Digest()
            for each in self._pieces:
                self._digest.add(each)
            self._pieces.clear()

    def compare(self, written: Iterator[Any]) -> None:
        if not self._digest:
            compare_rows(written, iter(self._pieces))
            return
        found = Digest()
        for piece in written:
            found.add(piece)
        if found.rows != self._digest.rows:
            raise VerificationFailed(f"it has {found.rows:,} rows, and the old files {self._digest.rows:,}")
        if (name := self._digest.differing_column(found)) is not None:
            raise VerificationFailed(f"column {name} differs")


def compare_rows(written: Iterator[Any], expected: Iterator[Any]) -> None:
    ours = theirs = with_floats = None
    row = 0
    while True:
        ours, theirs = _refilled(ours, written), _refilled(theirs, expected)
        if ours is None or theirs is None:
            if ours is not theirs:
                raise VerificationFailed(f"it has {'fewer' if ours is None else 'more'} rows than the old files")
            return
        count = min(ours.num_rows, theirs.num_rows)
        one, other = ours[:count], theirs[:count]
        if with_floats is None:
            with_floats = [index for index, kind in enumerate(one.schema.types) if retyped(kind, _as_bits) != kind]
        # One call compares all columns, but to it NaN differs from itself and 0.0 equals -0.0.
        for index in with_floats if one.equals(other) else range(one.num_columns):
            if not _identical(one.column(index), other.column(index)):
                name = one.schema.names[index]
                raise VerificationFailed(f"column {name} differs within {count:,} rows of row {row:,}")
        ours, theirs, row = ours[count:], theirs[count:], row + count


def _refilled(piece: Any, pieces: Iterator[Any]) -> Any:
    return piece if piece is not None and piece.num_rows else next((p for p in pieces if p.num_rows), None)


def _identical(one: Any, other: Any) -> bool:
    """Equal bit for bit, so that NaN equals itself and 0.0 does not equal -0.0."""
    plain = retyped(one.type, lambda kind: kind.value_type if pa.types.is_dictionary(kind) else _as_bits(kind))
    return bool(converted(one, plain).equals(converted(other, plain)))


def _as_bits(kind: Any) -> Any:
    return pa.type_for_alias(f"int{kind.bit_width}") if pa.types.is_floating(kind) else kind
