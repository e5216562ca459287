"""The timestamps that pyarrow would not read or write as they are stored."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from airflow_provider_layout.formats.arrow.nesting import leaves
from airflow_provider_layout.formats.arrow.numpy_views import numbers
from airflow_provider_layout.formats.orc.arrow.columns import TIMESTAMPS, Columns
from airflow_provider_layout.formats.orc.arrow.fields import Statistics, TimestampRange
from airflow_provider_layout.formats.orc.arrow.protobuf import Message, signed
from airflow_provider_layout.model.errors import NeedsSpark

FAR_YEARS = "they have timestamps outside the years 1678 to 2261, which pyarrow cannot hold"

_NANOS = 10**9
_MAX_SECONDS = 2**63 // _NANOS - 2
_NEW_YEAR_2015 = 1_420_070_400


def shows_far_years(columns: Columns, statistics: Sequence[bytes]) -> bool:
    """Whether a file's statistics give them away before its rows are read."""
    for number in columns.timestamps if len(statistics) >= len(columns.kinds) else ():
        times = Message(statistics[number]).message(Statistics.TIMESTAMP)
        for end in (TimestampRange.MINIMUM_UTC, TimestampRange.MAXIMUM_UTC):
            if abs(signed(times.integer(end))) > 1000 * _MAX_SECONDS:
                return True
    return False


def require_near(pieces: Iterable[Any], columns: Columns) -> None:
    """The pieces have the stored seconds in place of each timestamp."""
    for piece in pieces:
        for seconds in _values(piece, columns):
            if max(abs(int(end) + _NEW_YEAR_2015) for end in (seconds.min(), seconds.max())) > _MAX_SECONDS:
                raise NeedsSpark(FAR_YEARS)


def require_writable(piece: Any, columns: Columns) -> None:
    """pyarrow's writer would store negative nanoseconds, which ORC's other writers never do."""
    for nanos in _values(piece, columns):
        if nanos.min() < 0 and (nanos[nanos < 0] % _NANOS).any():
            raise NeedsSpark("they have fractions of a second before 1970, which pyarrow would store otherwise")


def _values(piece: Any, columns: Columns) -> Iterator[Any]:
    """Those of each timestamp column that has any, without its nulls."""
    for position in {_position(number, columns) for number in columns.timestamps}:
        kinds = (
            columns.kinds[n] for n in sorted(columns.below(columns.children[0][position])) if not columns.children[n]
        )
        for kind, leaf in zip(kinds, leaves(piece.column(position)), strict=True):
            if kind in TIMESTAMPS and leaf.null_count < len(leaf):
                yield numbers(pc.drop_null(leaf) if leaf.null_count else leaf, np.int64)


def _position(number: int, columns: Columns) -> int:
    """That of the top-level column which a column is part of."""
    return bisect.bisect_right(columns.children[0], number) - 1
