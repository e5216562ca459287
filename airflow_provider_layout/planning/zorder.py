"""The arithmetic of a Z-order, which pyarrow's rewriter and Spark's share.

A value is replaced by its rank in a sample of its column, so that skew, type and scale do not matter. The bits of a
row's ranks are then interleaved.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

SAMPLE_ROWS = 2**15
PREFIX_BYTES = 256
"""Of a string, only so much is ranked."""
_MOST_BITS = 10  # Two columns then make a million cells, which is finer than any file's pages.


class Scale(NamedTuple):
    positions: list[int]
    """Those in the sorted sample of the bounds, which are distinct."""
    codes: list[int]
    """By the number of bounds at or below a value, what it adds to its row's Z-value. A null is below all."""


def scale(ordered: Sequence[T], nulls: int, column: int, columns: int) -> Scale:
    """For one of several columns, from its sample: the values in order, and how many more were null."""
    bits, total = min(_MOST_BITS, 63 // columns), len(ordered) + nulls
    starts = [at for at, value in enumerate(ordered) if not at or value != ordered[at - 1]]
    positions, ranks = [], [(nulls // 2 << bits) // max(total, 1)]
    for start, end in itertools.pairwise([*starts, len(ordered)]):
        # The middle of its share, so that each of a few frequent values falls on its own side of a halving.
        rank = ((2 * nulls + start + end) << bits) // (2 * total)
        if rank > ranks[-1]:
            positions.append(start)
            ranks.append(rank)
    return Scale(positions, [_spread(rank, bits, columns) << (columns - 1 - column) for rank in ranks])


def _spread(rank: int, bits: int, columns: int) -> int:
    return sum((rank >> bit & 1) << bit * columns for bit in range(bits))


def unranked(name: str) -> str:
    return f"zorder_by names {name}, whose type has no minimum and maximum by which a reader could skip"
