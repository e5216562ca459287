"""Checksums of rows in their order, which do not depend on how the rows are cut into record batches."""

from __future__ import annotations

import zlib
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_provider_layout.formats.arrow.numpy_views import numbers

_Path = tuple[int, ...]


class Digest:
    """For each column, and each level of a nested one: a CRC-32 of its values, its lengths and its nulls' places."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._counts: dict[_Path, int] = defaultdict(int)
        self._checksums: dict[tuple[_Path, str], int] = {}

    @property
    def rows(self) -> int:
        return self._counts.get((0,), 0)

    def add(self, piece: Any) -> None:
        self.names = self.names or piece.schema.names
        for index, column in enumerate(piece.columns):
            self._add((index,), column)

    def differing_column(self, other: Digest) -> str | None:
        checksums = [path for (path, _), _ in self._checksums.items() ^ other._checksums.items()]
        paths = checksums + [path for path, _ in self._counts.items() ^ other._counts.items()]
        return self.names[min(paths)[0]] if paths else None

    def _add(self, path: _Path, array: Any) -> None:
        if not len(array):
            return
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        kind, before = array.type, self._counts[path]
        self._counts[path] += len(array)
        if pa.types.is_null(kind):
            return
        if array.null_count:
            # What lies under a null is left to chance.
            self._update(path, "nulls", np.flatnonzero(_bits(array, 0) == 0) + before)
            if not len(array := array.drop_null()):
                return
        if pa.types.is_struct(kind):
            for index in range(kind.num_fields):
                self._add((*path, index), array.field(index))
        elif pa.types.is_fixed_size_list(kind):
            self._add((*path, 0), array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size))
        elif pa.types.is_nested(kind) or kind.num_buffers == 3:
            self._add_by_offsets(path, array)
        elif pa.types.is_boolean(kind):
            self._update(path, "values", _bits(array, 1))
        else:
            width = kind.bit_width // 8
            self._update(path, "values", array.buffers()[1].slice(array.offset * width, len(array) * width))

    def _add_by_offsets(self, path: _Path, array: Any) -> None:
        kind = array.type
        is_large = pa.types.is_large_list(kind) or kind in (pa.large_string(), pa.large_binary())
        offsets = numbers(array, np.int64 if is_large else np.int32, len(array) + 1)
        self._update(path, "lengths", offsets[1:] - offsets[:-1])
        start, size = int(offsets[0]), int(offsets[-1] - offsets[0])
        if pa.types.is_nested(kind):
            self._add((*path, 0), array.values.slice(start, size))
        elif size:
            self._update(path, "values", array.buffers()[2].slice(start, size))

    def _update(self, path: _Path, part: str, data: Any) -> None:
        self._checksums[path, part] = zlib.crc32(data, self._checksums.get((path, part), 0))


def _bits(array: Any, buffer: int) -> Any:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:]
