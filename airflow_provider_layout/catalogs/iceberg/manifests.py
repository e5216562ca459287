"""PyIceberg's reading of manifests, whose bytes come from the product's own stores and credentials."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, NoReturn
from uuid import UUID

from pyiceberg.io import FileIO, InputFile
from pyiceberg.manifest import ManifestFile, read_manifest_list

from airflow_provider_layout.model.iceberg import ContentFile
from airflow_provider_layout.stores import Store


def read_manifests(manifest_list: str, read: Callable[[str], bytes], store: Store) -> list[ContentFile]:
    files = _ReadOnly(read)

    def live(manifest: ManifestFile) -> list[ContentFile]:
        return [
            ContentFile(
                (file := entry.data_file).file_path,
                int(file.content),
                file.file_size_in_bytes,
                file.record_count,
                manifest.partition_spec_id,
                tuple(_value(file.partition[index]) for index in range(len(file.partition))),
                entry.snapshot_id,
            )
            for entry in manifest.fetch_manifest_entry(files)
        ]

    return [file for found in store.each(live, read_manifest_list(files.new_input(manifest_list))) for file in found]


def _value(stored: object) -> object:
    return str(stored) if isinstance(stored, UUID) else stored


class _Fetched(InputFile):
    def __init__(self, location: str, content: bytes) -> None:
        super().__init__(location)
        self._content = content

    def __len__(self) -> int:
        return len(self._content)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(self._content)


class _ReadOnly(FileIO):
    def __init__(self, read: Callable[[str], bytes]) -> None:
        super().__init__()
        self._read = read

    def new_input(self, location: str) -> InputFile:
        return _Fetched(location, self._read(location))

    def new_output(self, location: str) -> NoReturn:
        raise io.UnsupportedOperation(location)

    def delete(self, location: Any) -> NoReturn:
        raise io.UnsupportedOperation(location)
