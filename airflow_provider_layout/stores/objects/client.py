"""What every object store asks of an SDK."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import ARCHIVES, Entry, File

THREADS = 32
"""How many requests a client gets at once from one caller."""


@dataclass(frozen=True)
class Page:
    objects: list[Entry]
    """Each with its storage class as its `access`."""
    prefixes: list[str]
    next_token: str | None = None


@dataclass(frozen=True)
class Head:
    file: File
    metadata: dict[str, str]
    storage_class: str | None = None
    """None where the store names none, as S3 does for STANDARD."""
    encryption: str | None = None
    kms_key: str | None = None
    response: Any = None
    """The SDK's own answer, from which the client takes whatever else a copy should keep."""

    @property
    def class_of_copy(self) -> str:
        """In an archive, the copy of a restored object could not be read, or moved on."""
        return "STANDARD" if self.storage_class is None or self.storage_class in ARCHIVES else self.storage_class

    def is_stored_like(self, other: Head) -> bool:
        return (
            self.class_of_copy == other.class_of_copy
            and self.encryption == other.encryption
            and self.kms_key == other.kms_key
        )


class ObjectClient(ABC):
    """Single requests to one bucket, with no retries but the SDK's own.

    Keys are whole keys, and so are the names of the files that it returns. One that ends in a slash marks a directory.
    """

    root: str
    """Scheme and bucket."""

    @abstractmethod
    def list(self, prefix: str, *, flat: bool, size: int | None, token: str | None) -> Page:
        """The objects under a prefix, and unless `flat`, the prefixes one level down instead of their objects."""

    @abstractmethod
    def head(self, key: str) -> Head: ...

    @abstractmethod
    def get(self, key: str, limit: int | None) -> bytes: ...

    @abstractmethod
    def arrow_access(self) -> ArrowAccess | str:
        """How pyarrow reaches the bucket as this client does, or why it cannot."""
