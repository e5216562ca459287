"""One bucket: pages and retries over a client's single requests, and the mark that tells copies apart."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning.footers import digest
from airflow_provider_layout.stores.objects.client import Head, ObjectClient, Page
from airflow_provider_layout.stores.objects.errors import patiently

LINEAGE = "layout-lineage"


def lineage(head: Head) -> str:
    """Equal for an object and all copies that were made of it here, and for nothing else, however alike."""
    return head.metadata.get(LINEAGE) or digest(head.file.name, head.file.etag, head.file.mtime_ns // 10**9)


def is_copy(head: Head) -> bool:
    return LINEAGE in head.metadata


class ObjectBucket(ABC):
    """Keys are whole keys, and so are the names of the files that it returns."""

    def __init__(self, client: ObjectClient) -> None:
        self.client = client

    @property
    def lists_flat(self) -> bool:
        """Whether it can be trusted to list several levels at once."""
        return True

    def pages(self, prefix: str, *, flat: bool = False, size: int | None = None) -> Iterator[Page]:
        token = None
        while True:
            page = patiently(partial(self.client.list, prefix, flat=flat, size=size, token=token))
            yield page
            if (token := page.next_token) is None:
                return

    def list(self, prefix: str, *, flat: bool = False) -> Page:
        """All the pages as one."""
        pages = tuple(self.pages(prefix, flat=flat))
        prefixes = dict.fromkeys(name for page in pages for name in page.prefixes)
        return Page([entry for page in pages for entry in page.objects], [*prefixes])

    def head(self, key: str) -> Head:
        return patiently(lambda: self.client.head(key))

    def get(self, key: str, limit: int | None) -> bytes:
        return patiently(lambda: self.client.get(key, limit))

    @abstractmethod
    def get_listed(self, file: File) -> tuple[Head | None, bytes] | None:
        """An object, with its head if that comes along. None if it is no longer this file, or the client has no way."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> None:
        """Raises `ConditionFailed` if the key is taken."""

    @abstractmethod
    def touch(self, key: str) -> None: ...

    @abstractmethod
    def delete(self, etags: Mapping[str, str | None]) -> None:
        """A key that has an ETag is spared if it holds something else now, where the store can."""

    @abstractmethod
    def delete_tree(self, prefix: str, files: Sequence[File]) -> None:
        """Takes all that a listing has shown under the prefix."""
