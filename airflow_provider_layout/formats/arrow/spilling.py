"""Keeps record batches on local disk for the length of a task."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa


class Spill:
    """Written first, and then read once. Its file has no name, so not even a task that is killed leaves it behind."""

    def __init__(self, schema: Any) -> None:
        directory = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None
        descriptor, path = tempfile.mkstemp(dir=directory)
        try:
            self._sink, self._source = pa.OSFile(path, "wb"), pa.OSFile(path)
        finally:
            os.close(descriptor)
            os.unlink(path)
        self._writer = pa.ipc.new_stream(self._sink, schema)

    def write(self, piece: Any) -> None:
        self._writer.write_batch(piece)

    def read(self) -> Iterator[Any]:
        self._writer.close()
        self._sink.close()
        return self._pieces()

    def _pieces(self) -> Iterator[Any]:
        with self._source:
            yield from pa.ipc.open_stream(self._source)
