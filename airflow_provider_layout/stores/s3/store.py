"""S3: what sets it apart from other object stores, and the faults of servers that imitate it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from airflow_provider_layout.model.table import File
from airflow_provider_layout.stores.objects.client import Head
from airflow_provider_layout.stores.objects.errors import ConditionFailed
from airflow_provider_layout.stores.objects.store import ObjectStore
from airflow_provider_layout.stores.roots import is_directory_bucket
from airflow_provider_layout.stores.s3 import uploads
from airflow_provider_layout.stores.s3.bucket import Bucket
from airflow_provider_layout.stores.s3.client import Client

_SAMPLE_BYTES = 64


class S3Store(ObjectStore[Bucket]):
    def __init__(self, root: str, connect: Callable[[str], Client]) -> None:
        super().__init__(root, lambda bucket: Bucket(connect(bucket)))
        self._uploads = uploads.Uploads(lambda location: self._key(self.respelled(location)))

    def holds(self, location: str) -> bool:
        return super().holds(location) and not is_directory_bucket(location)

    def move_like(self, source: str, target: str, like: str, mtime_ns: int) -> None:
        """Policies go by tags and keys, so those are its access here, with the storage class. No time can be set."""
        (origin, source_key), (bucket, key), (other, like_key) = map(self._key, (source, target, like))
        head, model, tags = origin.head(source_key), other.head(like_key), other.tags(like_key)
        model = model if tags or not head.is_stored_like(model) else head
        try:
            with _checking_encryption(model, origin, source_key, bucket, key):
                bucket.copy_like(origin, head, key, model, tags)
        except ConditionFailed as error:
            raise FileExistsError(f"{target} exists") from error
        origin.delete({source_key: None})

    def prepare_moves(self, files: Sequence[File], source: str, target: str) -> None:
        large = [file.name for file in files if file.size >= uploads.MIN_BYTES]
        self.each(lambda name: self._uploads.start(name, source, target), large)

    def cancel_moves(self, source: str) -> None:
        self._uploads.abort_all(source)

    def obstacle(self, directory: str, other: str) -> str | None:
        if any(self._key(location)[0].client.encryption.startswith("CSE") for location in (directory, other)):
            return "client-side encryption hides the sizes of files"
        return None

    def _finish_prepared(self, file: File, target: str) -> bool:
        return self._uploads.complete(file, target)

    def _copy(self, source: Bucket, file: File, head: Head, target: str) -> None:
        bucket, key = self._key(target)
        with _checking_encryption(head, source, file.name, bucket, key):
            try:
                bucket.copy(source, head, key, file.etag)
            except ConditionFailed as error:
                if self._find(target):
                    raise FileExistsError(str(error)) from error
                # SeaweedFS fails the condition for any object that was uploaded in parts. A look afterwards also tells.
                if source.head(file.name).file == file:
                    bucket.copy(source, head, key, None)
                    if source.head(file.name).file == file:
                        return
                    bucket.delete({key: None})
                raise FileNotFoundError(str(error)) from error


@contextlib.contextmanager
def _checking_encryption(like: Head, source: Bucket, source_key: str, bucket: Bucket, key: str) -> Iterator[None]:
    """Around a copy."""
    is_doubtful = bucket.may_garble(like)
    start = source.get(source_key, _SAMPLE_BYTES) if is_doubtful else None
    yield
    if is_doubtful and bucket.get(key, _SAMPLE_BYTES) != start:
        bucket.delete({key: None})
        raise OSError(f"the server garbles a copy that has the KMS key of {like.file.name}")
