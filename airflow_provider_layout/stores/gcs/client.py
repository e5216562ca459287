"""Google Cloud Storage through Google's library. An object's version is its generation."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator, Mapping
from typing import IO, Any

from google.api_core.exceptions import GoogleAPICallError, GoogleAPIError, RequestRangeNotSatisfiable
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY
from urllib3.exceptions import HTTPError

from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import ENCODED, Entry, File
from airflow_provider_layout.stores.gcs.credentials import credentials_of
from airflow_provider_layout.stores.gcs.settings import GcsSettings
from airflow_provider_layout.stores.objects.client import Head, Page
from airflow_provider_layout.stores.objects.errors import BY_STATUS
from airflow_provider_layout.stores.objects.sessions import pooled, without_signatures
from airflow_provider_layout.stores.objects.versioned import VersionedClient

_LISTED = "items(name,size,generation,timeCreated,storageClass,contentEncoding),prefixes,nextPageToken"
_KEPT = ("cache_control", "content_disposition", "content_encoding", "content_language", "content_type", "custom_time")
_CHUNK_BYTES = 32 * 2**20
_COPY_SECONDS = 200


class GcsClient(VersionedClient):
    def __init__(self, access: ArrowAccess) -> None:
        self.root, self._access, self._settings = access.root, access, GcsSettings.of(access)
        credentials = credentials_of(self._settings)
        session = pooled(AuthorizedSession(credentials))
        options = {"api_endpoint": self._settings.endpoint or None}
        with self._errors(""):
            client = storage.Client(project=None, credentials=credentials, _http=session, client_options=options)
        self._bucket = client.bucket(self.root.removeprefix("gs://"))

    def list(self, prefix: str, *, flat: bool, size: int | None, token: str | None) -> Page:
        scope = {"delimiter": None if flat else "/", "page_size": self._settings.keys_per_page(size)}
        try:
            with self._errors(prefix):
                listing = self._bucket.list_blobs(prefix=prefix, page_token=token, fields=_LISTED, **scope)
                page = next(listing.pages)
        except FileNotFoundError as error:  # A wrong address, which must never pass for a missing partition.
            raise OSError(f"the bucket {self.root} does not exist") from error
        objects = [Entry(_file(blob), access=_access(blob)) for blob in page]
        return Page(objects, list(page.prefixes), listing.next_page_token or None)

    def head(self, key: str) -> Head:
        blob = self._bucket.blob(key)
        with self._errors(key):
            blob.reload()
        # An object names the version of its key, and a request must not.
        kms_key = blob.kms_key_name and blob.kms_key_name.partition("/cryptoKeyVersions/")[0]
        return Head(_file(blob), dict(blob.metadata or {}), blob.storage_class, kms_key=kms_key, response=blob)

    def get(self, key: str, limit: int | None) -> bytes:
        return self._download(key, None, range(limit) if limit else None)

    def read(self, file: File, span: range | None) -> bytes:
        return self._download(file.name, int(str(file.etag)), span)

    def write(self, key: str, content: bytes, version: str | None, metadata: Mapping[str, str]) -> None:
        blob = self._bucket.blob(key)
        blob.metadata = dict(metadata)
        with self._errors(key):
            blob.upload_from_file(io.BytesIO(content), size=len(content), if_generation_match=int(version or 0))

    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        with self._errors(key):
            self._bucket.blob(key, chunk_size=_CHUNK_BYTES).upload_from_file(content, size=size, retry=DEFAULT_RETRY)

    def copy(self, source: GcsClient, head: Head, key: str, like: Head, metadata: Mapping[str, str]) -> None:
        copy = self._bucket.blob(key, kms_key_name=like.kms_key)
        copy.metadata, copy.storage_class = dict(metadata), like.storage_class
        for name in _KEPT:
            if value := getattr(head.response, name):
                setattr(copy, name, value)
        # The source is the live object, on a condition. Its generation alone would also find one that has been deleted.
        original = source._bucket.blob(head.file.name)
        conditions = {"if_generation_match": 0, "if_source_generation_match": int(str(head.file.etag))}
        with source._errors(head.file.name):
            token = None
            while token := copy.rewrite(original, token=token, timeout=_COPY_SECONDS, **conditions)[0]:
                pass

    def delete(self, key: str, version: str) -> None:
        """By a condition, and not by naming the generation, which would also take it out of the bucket's history."""
        with self._errors(key):
            self._bucket.blob(key).delete(if_generation_match=int(version))

    def arrow_access(self) -> ArrowAccess:
        return self._access

    def _download(self, key: str, generation: int | None, span: range | None) -> bytes:
        part = {"start": span[0], "end": span[-1], "checksum": None} if span else {}
        with self._errors(key), contextlib.suppress(RequestRangeNotSatisfiable):
            return bytes(self._bucket.blob(key, generation=generation).download_as_bytes(raw_download=True, **part))
        return b""  # An empty object has no first byte.

    @contextlib.contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except GoogleAPICallError as error:
            raise _kind(error)(f"{self.root}/{key}: {_message(error)}") from None
        except (GoogleAPIError, GoogleAuthError, DataCorruption, InvalidResponse, HTTPError, ValueError) as error:
            raise OSError(f"{self.root}/{key}: {without_signatures(describe(error))}") from None


def _kind(error: Any) -> type[OSError]:
    """An organisation's policy, such as one that asks for a KMS key, refuses with the status of a failed condition."""
    is_policy = "orgPolicyConstraintFailed" in getattr(error.response, "text", "")
    return PermissionError if is_policy else BY_STATUS.get(error.code or 0, OSError)


def _message(error: Any) -> str:
    """Without the request's URL, which for an upload lets anyone finish it."""
    with contextlib.suppress(AttributeError, ValueError, LookupError, TypeError):
        return f"{error.response.json()['error']['message']} (status {int(error.code)})"
    return f"{type(error).__name__} (status {error.code and int(error.code)})"


def _file(blob: Any) -> File:
    return File(blob.name, blob.size or 0, round(blob.time_created.timestamp() * 1000) * 10**6, str(blob.generation))


def _access(blob: Any) -> str:
    return ENCODED if blob.content_encoding not in (None, "", "identity") else blob.storage_class or "STANDARD"
