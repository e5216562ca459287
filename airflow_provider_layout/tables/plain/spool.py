"""What a run must know of every file of a table, kept on the driver's disk."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_BYTES_IN_MEMORY = 256 * 1024


class Spool(Generic[T]):
    """Items by directory, in a temporary file that has no name and goes with the spool."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets: dict[str, list[int]] = {}
        weakref.finalize(self, self._file.close)

    def add(self, directory: str, items: Iterable[T]) -> None:
        if items := list(items):
            self._offsets.setdefault(directory, []).append(self._file.seek(0, os.SEEK_END))
            pickle.dump(items, self._file, pickle.HIGHEST_PROTOCOL)

    def get(self, directory: str) -> list[T]:
        items = []
        for offset in self._offsets.get(directory, ()):
            self._file.seek(offset)
            items += pickle.load(self._file)
        return items

    @property
    def directories(self) -> Iterable[str]:
        return self._offsets.keys()

    def __contains__(self, directory: str) -> bool:
        return directory in self._offsets

    def __iter__(self) -> Iterator[T]:
        return (item for directory in self._offsets for item in self.get(directory))

    def __bool__(self) -> bool:
        return bool(self._offsets)
