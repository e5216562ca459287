"""Each row's bucket, by Spark's hash or by Hive's, worked out with NumPy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from airflow_provider_layout.formats.arrow.calendars import Times
from airflow_provider_layout.formats.arrow.hashing import hashed, position_of
from airflow_provider_layout.formats.arrow.hive_hashing import hashed_by_hive
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.key_types import key_type, unhashable
from airflow_provider_layout.model.rewriting import lacks_key
from airflow_provider_layout.model.table import SPARK

_SEED = 42


class Buckets:
    """For the rows of one kind of file. `keys` are names with the table's types, and `times` is asked by name."""

    def __init__(
        self, keys: Sequence[tuple[str, str]], num_buckets: int, times: Callable[[str], Times], hashing: str = SPARK
    ) -> None:
        if reason := unhashable(tuple(text for _, text in keys)):
            raise NeedsSpark(reason)
        self._keys = [(name, kind, times(name)) for name, text in keys if (kind := key_type(text))]
        self._declared, self._count, self._hashing = keys, num_buckets, hashing

    def of(self, piece: Any) -> Any:
        """A column that the piece lacks is null."""
        return self._by_spark(piece) if self._hashing == SPARK else self._by_hive(piece)

    def _by_hive(self, piece: Any) -> Any:
        hashes = np.zeros(piece.num_rows, np.uint32)
        for name, kind in self._declared:
            hashes *= np.uint32(31)
            if (position := position_of(name, piece.schema.names)) is not None:
                hashes += hashed_by_hive(piece.column(position), kind, self._hashing)
        positive, count = (hashes & np.uint32(2**31 - 1)).view(np.int32), np.int32(self._count)
        return positive - positive // count * count

    def _by_spark(self, piece: Any) -> Any:
        """`pmod(hash(keys), n)`: each key's hash seeds the next."""
        hashes, names = np.full(piece.num_rows, _SEED, np.uint32), piece.schema.names
        for name, kind, times in self._keys:
            if (position := position_of(name, names)) is not None:
                hashes = hashed(hashes, piece.column(position), kind, times)
        # NumPy divides by one number many times as fast as it takes a remainder. The product may wrap around.
        signed, count = hashes.view(np.int32), np.int32(self._count)
        return signed - signed // count * count

    def count(self, pieces: Iterable[Any]) -> dict[int, int]:
        """The rows in each bucket that has any."""
        total: Counter[int] = Counter()
        for piece in pieces:
            rows = np.bincount(self.of(piece))
            total.update(dict(zip(np.flatnonzero(rows).tolist(), rows[rows > 0].tolist(), strict=True)))
        return dict(total)


def stored_names(keys: Sequence[tuple[str, str]], names: Sequence[str]) -> list[str]:
    """How a file with these columns spells the keys. It must have them all."""
    found = []
    for name, _ in keys:
        if (position := position_of(name, names)) is None:
            raise NeedsSpark(lacks_key(name))
        found.append(names[position])
    return found
