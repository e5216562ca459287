"""A store on which every write, copy and delete names the version that it expects: Google's and Azure's.

A file's `etag` is its version, which no other write to that key gives it again.
"""

from __future__ import annotations

import contextlib
import uuid
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import IO, Any

from airflow_provider_layout.model.table import File
from airflow_provider_layout.stores.objects.bucket import LINEAGE, ObjectBucket, lineage
from airflow_provider_layout.stores.objects.client import THREADS, Head, ObjectClient
from airflow_provider_layout.stores.objects.errors import ConditionFailed, patiently
from airflow_provider_layout.stores.objects.store import ObjectStore

REQUEST = "layout-request"


class VersionedClient(ObjectClient):
    """A condition that does not hold raises `ConditionFailed`, or `FileNotFoundError` if the object is gone."""

    @abstractmethod
    def read(self, file: File, span: range | None) -> bytes:
        """Of this very version. The span is not empty, and lies within it."""

    @abstractmethod
    def write(self, key: str, content: bytes, version: str | None, metadata: Mapping[str, str]) -> None:
        """In place of that version. With none, the key must be free."""

    @abstractmethod
    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        """A file of any size, which appears whole, in place of whatever has its key."""

    @abstractmethod
    def copy(self, source: Any, head: Head, key: str, like: Head, metadata: Mapping[str, str]) -> None:
        """From another client of this class, to a key that is free. The copy is stored as `like` is.

        It appears whole, and only if `head` is still the source's version: deleting that stops a paused run's copy.
        """

    @abstractmethod
    def delete(self, key: str, version: str) -> None: ...

    def obstacle(self) -> str | None:
        """Why files in this bucket must not be moved."""
        return None


class VersionedBucket(ObjectBucket):
    client: VersionedClient

    @cached_property
    def obstacle(self) -> str | None:
        return patiently(self.client.obstacle)

    def get_listed(self, file: File) -> tuple[None, bytes] | None:
        with contextlib.suppress(ConditionFailed, FileNotFoundError):
            return None, patiently(lambda: self.client.read(file, None))
        return None

    def create(self, key: str, content: bytes) -> None:
        self._once(key, {}, partial(self.client.write, key, content, None))

    def touch(self, key: str) -> None:
        """It never brings back what has been deleted meanwhile."""
        head = self.head(key)
        content = patiently(lambda: self.client.read(head.file, None))
        self._once(key, head.metadata, partial(self.client.write, key, content, head.file.etag))

    def copy(self, source: VersionedBucket, head: Head, key: str, like: Head) -> None:
        metadata = {**head.metadata, LINEAGE: lineage(head)}
        self._once(key, metadata, partial(self.client.copy, source.client, head, key, like))

    def delete(self, etags: Mapping[str, str | None]) -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            tuple((pool.map if len(etags) > 1 else map)(self._delete, etags, etags.values()))

    def delete_tree(self, prefix: str, files: Sequence[File]) -> None:
        """Where directories are real, one can go only once all below it has gone."""
        self.delete({file.name: file.etag for file in files if not file.name.endswith("/")})
        directories = {prefix, *(file.name for file in files if file.name.endswith("/"))}
        for depth in sorted({name.count("/") for name in directories}, reverse=True):
            self.delete({name: None for name in directories if name and name.count("/") == depth})

    def _delete(self, key: str, version: str | None) -> None:
        """Always of one version, so that a request that is sent again spares what has been written since."""
        with contextlib.suppress(ConditionFailed, FileNotFoundError):
            patiently(partial(self.client.delete, key, version or str(self.head(key).file.etag)))

    def _once(self, key: str, metadata: Mapping[str, str], write: Callable[[Mapping[str, str]], None]) -> None:
        """When a reply is lost, an SDK sends the request again, and it then fails on what the first one wrote."""
        request = uuid.uuid4().hex
        try:
            patiently(lambda: write({**metadata, REQUEST: request}))
        except ConditionFailed:
            with contextlib.suppress(FileNotFoundError):
                if self.head(key).metadata.get(REQUEST) == request:
                    return
            raise


class VersionedStore(ObjectStore[VersionedBucket]):
    def __init__(self, root: str, connect: Callable[[str], VersionedClient]) -> None:
        super().__init__(root, lambda bucket: VersionedBucket(connect(bucket)))

    def holds(self, location: str) -> bool:
        """On Azure, the containers of one account."""
        return super().holds(location) and _account(location) == _account(self.root)

    def move_like(self, source: str, target: str, like: str, mtime_ns: int) -> None:
        bucket, key = self._key(source)
        head = bucket.head(key)
        self._copy_like(bucket, head, target, self._head(like))
        bucket.delete({key: head.file.etag})

    def obstacle(self, directory: str, other: str) -> str | None:
        return self._key(directory)[0].obstacle or self._key(other)[0].obstacle

    def creates_atomically(self, directory: str) -> bool:
        """Also tries the conditions of a copy and of a delete, which some servers that imitate these stores ignore."""
        if not super().creates_atomically(directory):
            return False
        bucket, probe = self._prefix(f"{directory}/.probe-{uuid.uuid4().hex}")

        def is_refused(head: Head, name: str) -> bool:
            try:
                bucket.copy(bucket, head, probe + name, head)
            except (ConditionFailed, FileNotFoundError):
                return True
            return False

        try:
            for name in "ab":
                bucket.create(probe + name, b"probe")
            old = bucket.head(probe + "a")
            if not is_refused(old, "b"):
                return False
            bucket.touch(probe + "a")
            bucket.delete({probe + "a": old.file.etag})
            return self.stat(f"{bucket.client.root}/{probe}a") is not None and is_refused(old, "c")
        finally:
            self.delete_tree(f"{bucket.client.root}/{probe[:-1]}")

    def _copy(self, source: VersionedBucket, file: File, head: Head, target: str) -> None:
        if head.file.etag != file.etag:
            raise FileNotFoundError(f"{source.client.root}/{file.name} has been written again")
        self._copy_like(source, head, target, head)

    def _copy_like(self, source: VersionedBucket, head: Head, target: str, like: Head) -> None:
        bucket, key = self._key(target)
        try:
            bucket.copy(source, head, key, like)
        except ConditionFailed as error:
            raise (FileExistsError if self._find(target) else FileNotFoundError)(str(error)) from error


def _account(location: str) -> str:
    return location.split("/", 3)[2].partition("@")[2]
