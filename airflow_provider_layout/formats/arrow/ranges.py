"""Cuts sorted rows into ranges of their keys."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any


def cut(pieces: Iterable[Any], keys: Sequence[str], rows: int, ranges: int) -> Iterator[tuple[int, Any]]:
    """Record batches, each with the number of its range. Equal keys stay together, so there may be fewer ranges.

    With no `keys`, the ranges have equal numbers of rows.
    """
    number, done, last = 0, 0, None
    for piece in pieces:
        while piece.num_rows:
            share = -(-rows * (number + 1) // ranges) - done
            if share > 0 or number >= ranges - 1:  # The last takes any rows that the footers did not tell of.
                count = min(share, piece.num_rows) if share > 0 else piece.num_rows
            else:
                count = _repeats(piece.select(keys), last) if keys else 0
            if count:
                yield number, piece[:count]
                last, piece, done = piece.select(keys)[count - 1 : count], piece[count:], done + count
            else:
                number += 1


def _repeats(keys: Any, last: Any) -> int:
    """How many of the first rows equal `last`."""
    return bisect_left(range(keys.num_rows), True, key=lambda row: not keys[row : row + 1].equals(last))
