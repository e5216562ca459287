"""What the S3 store asks of an SDK."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from airflow_provider_layout.model.table import File
from airflow_provider_layout.stores.objects.client import Head, ObjectClient


@dataclass(frozen=True, kw_only=True)
class Copy:
    """A copy into the bucket of the client that sends it."""

    source: Client
    source_key: str
    key: str
    like: Head
    """The object whose encryption, key and `class_of_copy` it gets."""
    metadata: Mapping[str, str]
    tags: Mapping[str, str] = field(default_factory=dict)
    """With none, S3 gives a whole copy its source's, and a copy in parts none."""
    source_etag: str | None = None
    """The ETag that the source must have."""
    only_if_new: bool = False

    @property
    def source_location(self) -> str:
        return f"{self.source.root}/{self.source_key}"


class Client(ObjectClient):
    """It raises what `errors.error_for` gives.

    The times of files are in whole seconds, since S3 gives a HEAD no more, and their ETags keep their quotes.
    """

    name: str
    """The bucket, as a request names it."""
    server: str | None = None
    """The `Server` header, from the first listing on."""
    deletes_by_etag = True
    """Whether `delete_many` can send conditions."""

    @property
    @abstractmethod
    def encryption(self) -> str:
        """The method that the client is set to write with, such as `SSE-KMS` or `CSE-KMS`. Empty if it has none."""

    @abstractmethod
    def tags(self, key: str) -> dict[str, str]: ...

    def get_listed(self, file: File) -> tuple[Head, bytes] | None:
        """An object with what `head` would say of it. None if it is no longer this file, or the client has no way."""
        return None

    @abstractmethod
    def put(self, key: str, content: bytes, *, only_if_new: bool) -> None: ...

    @abstractmethod
    def delete(self, key: str, etag: str | None) -> None: ...

    @abstractmethod
    def copy(self, copy: Copy) -> None: ...

    @abstractmethod
    def start_upload(self, copy: Copy) -> str:
        """Returns the id of the upload."""

    @abstractmethod
    def copy_part(self, copy: Copy, upload: str, number: int, span: range) -> str:
        """Copies these bytes of the source, and returns the part's ETag."""

    @abstractmethod
    def complete_upload(self, copy: Copy, upload: str, etags: Sequence[str]) -> None:
        """Takes the ETags of the parts, which are numbered from 1."""

    @abstractmethod
    def abort_upload(self, key: str, upload: str) -> None: ...

    @abstractmethod
    def delete_many(self, etags: Mapping[str, str | None]) -> dict[str, str]:
        """Deletes each key, on condition of its ETag if it has one. Returns S3's code for each key that failed."""

    def _require_token(self, prefix: str, token: str | None) -> str:
        """For a page that is not the last, and must not pass for it."""
        if not token:
            raise OSError(f"the listing of {self.root}/{prefix} was cut short, with no token to go on from")
        return token
