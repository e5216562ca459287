"""Objects as Python's own files, for pyarrow."""

from __future__ import annotations

import io
import os
import tempfile
from typing import TYPE_CHECKING

from airflow_provider_layout.stores.objects.errors import patiently
from airflow_provider_layout.stores.objects.versioned import VersionedClient

if TYPE_CHECKING:
    from typing_extensions import Buffer

_MEMORY_BYTES = 32 * 2**20


class Reader(io.RawIOBase):
    """All its reads are of the version that it opened."""

    def __init__(self, client: VersionedClient, key: str) -> None:
        self._client, self._file = client, patiently(lambda: client.head(key)).file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file.size}[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        end = self._file.size if size is None or size < 0 else min(self._position + size, self._file.size)
        if not (span := range(self._position, end)):
            return b""
        content = patiently(lambda: self._client.read(self._file, span))
        if len(content) != len(span):
            raise OSError(f"{self._client.root}/{self._file.name} gave {len(content)} bytes for {len(span)}")
        self._position = end
        return content


class Writer:
    """Gathers a file, on local disk if it is large, and uploads it when it is closed.

    It is no `IOBase`, which would also upload an abandoned file when it is collected, over that of a later attempt.
    """

    def __init__(self, client: VersionedClient, key: str) -> None:
        self._client, self._key = client, key
        self._content = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115

    @property
    def closed(self) -> bool:
        return self._content.closed

    def write(self, content: Buffer) -> int:
        return self._content.write(content)

    def flush(self) -> None:
        """Nothing shows before the end."""

    def close(self) -> None:
        def upload() -> None:
            self._content.seek(0)
            self._client.upload(self._key, self._content, size)

        if not self.closed:
            with self._content:
                size = self._content.tell()
                patiently(upload)
