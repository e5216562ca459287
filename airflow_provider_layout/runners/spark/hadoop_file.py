"""Reads parts of a file on the driver, in any store that Spark reaches."""

from __future__ import annotations

import contextlib

from airflow_provider_layout.spark.jvm import Jvm


class HadoopFile:
    """With the calls of a pyarrow file that reading a footer takes."""

    def __init__(self, jvm: Jvm, location: str) -> None:
        self._path = jvm.type("org.apache.hadoop.fs.Path")(location)
        self._files = self._path.getFileSystem(jvm.hadoop_conf)
        self._io = jvm.type("org.apache.commons.io.IOUtils")
        self._size = int(self._files.getFileStatus(self._path).getLen())

    def size(self) -> int:
        return self._size

    def read_at(self, length: int, offset: int) -> bytes:
        with contextlib.closing(self._files.open(self._path)) as stream:
            stream.seek(offset)
            return bytes(self._io.toByteArray(stream, length))
