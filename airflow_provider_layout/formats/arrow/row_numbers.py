"""Shows that a reordering gave out each row exactly once, which reading the new files back cannot."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_layout.formats.arrow.numpy_views import from_numpy, numbers
from airflow_provider_layout.formats.arrow.verification import VerificationFailed

_FIELD = pa.field("row/", pa.uint64())


class RowNumbers:
    """Each row carries a scrambled number through the reordering, and the numbers must add up as before."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema.append(_FIELD)
        self._rows = 0
        self._balance = 0

    def require_all_back(self) -> None:
        if self._balance % 2**64:
            raise VerificationFailed("putting its rows in order lost or doubled some")

    def added_to(self, pieces: Iterable[Any], is_due: Callable[[Any], Any] | None = None) -> Iterator[Any]:
        """`is_due` tells which of a piece's rows must come back, if not all."""
        for piece in pieces:
            values = _scrambled(np.arange(self._rows + 1, self._rows + piece.num_rows + 1, dtype=np.uint64))
            self._rows += piece.num_rows
            self._balance += int((values * is_due(piece) if is_due else values).sum())
            yield piece.append_column(_FIELD, from_numpy(values))

    def taken_from(self, piece: Any) -> Any:
        position = len(self.schema) - 1
        if piece.num_rows:
            self._balance -= int(numbers(piece.column(position), np.uint64).sum())
        return piece.remove_column(position)


def _scrambled(values: Any) -> Any:
    """So that rows which are lost and rows which are doubled do not cancel out."""
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        values *= np.uint64(factor)
        values ^= values >> np.uint64(32)
    return values
