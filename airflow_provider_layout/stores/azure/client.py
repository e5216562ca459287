"""A container through Azure's Blob service, which accounts of both kinds have. An object's version is its ETag.

With a hierarchical namespace each directory is a blob without a slash at its end, marked by `hdi_isfolder`. On other
accounts Hadoop writes such blobs itself. Here they all pass for keys that end in a slash, as on other stores.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from typing import IO, Any

import requests
from azure.core import MatchConditions
from azure.core.exceptions import AzureError, HttpResponseError
from azure.storage.blob import BlobPrefix, BlobServiceClient, StandardBlobTier, generate_blob_sas

from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import ARCHIVES, ENCODED, Entry, File
from airflow_provider_layout.stores.azure.acls import admits_by_acl
from airflow_provider_layout.stores.azure.credentials import credential_of
from airflow_provider_layout.stores.azure.settings import AzureSettings
from airflow_provider_layout.stores.objects.bucket import LINEAGE
from airflow_provider_layout.stores.objects.client import Head, Page
from airflow_provider_layout.stores.objects.errors import BY_STATUS, Archived, ConditionFailed
from airflow_provider_layout.stores.objects.sessions import pooled, without_signatures
from airflow_provider_layout.stores.objects.versioned import REQUEST, VersionedClient

_QUIET = logging.Logger(__name__, logging.WARNING)  # The library would log each request, at the level of a task's log.
# The limits of Copy Blob From URL and of Put Blob From URL. Other copies show too soon, or outlive their source.
_MOST_TO_COPY, _MOST_TO_PUT = 256 * 2**20, 5000 * 2**20
_COPY_SECONDS = 1800
_NAMES = {name: name.replace("-", "_") for name in (LINEAGE, REQUEST)}
"""Of metadata, as Azure allows them."""
_BY_CODE: dict[str, type[OSError]] = {
    "BlobAlreadyExists": ConditionFailed,
    "DirectoryIsNotEmpty": ConditionFailed,
    "OperationNotSupportedOnDirectory": ConditionFailed,  # Some accounts delete none here, and so an empty one stays.
    "BlobArchived": Archived,
    "ContainerNotFound": OSError,  # A wrong address, which must never pass for a missing partition.
    "LeaseIdMissing": PermissionError,
}


class AzureClient(VersionedClient):
    def __init__(self, access: ArrowAccess) -> None:
        self.root, self._access, self._settings = access.root, access, AzureSettings.of(access)
        self._name = self.root.partition("://")[2].partition("@")[0]
        self._credential = credential_of(self._settings)
        retries = {"retry_total": 4, "initial_backoff": 1, "increment_base": 2, "random_jitter_range": 1}
        self._options: dict[str, Any] = {"session": pooled(requests.Session()), "logger": _QUIET, **retries}
        with self._errors(""):
            service = BlobServiceClient(self._settings.endpoint, self._credential, **self._options)
        self._container = service.get_container_client(self._name)

    def list(self, prefix: str, *, flat: bool, size: int | None, token: str | None) -> Page:
        listing: Any = self._container.list_blobs if flat else self._container.walk_blobs
        with self._errors(prefix):
            asked = listing(prefix or None, include=["metadata"], results_per_page=self._settings.keys_per_page(size))
            pages = asked.by_page(token)
            items = list(next(pages))
        objects, prefixes = [], []
        for item in items:
            if isinstance(item, BlobPrefix):
                prefixes.append(item.name)
            elif _is_directory(item) and not flat:
                prefixes.append(item.name + "/")
            else:
                objects.append(Entry(_file(item), access=_access(item)))
        if prefix.endswith("/") and not (items or token or pages.continuation_token):
            objects = [Entry(_file(directory))] if (directory := self._directory(prefix)) else []
        return Page(objects, [*dict.fromkeys(prefixes)], pages.continuation_token or None)

    def head(self, key: str) -> Head:
        blob = self._directory(key) or self._properties(key)
        if (file := _file(blob)).name != key:
            raise FileNotFoundError(f"{self.root}/{key} is a directory")
        if blob.tag_count:
            with contextlib.suppress(PermissionError), self._errors(key):
                blob.tags = self._blob(key).get_blob_tags()
        ours = {theirs: name for name, theirs in _NAMES.items()}
        metadata = {ours.get(name.lower(), name): value for name, value in blob.metadata.items()}
        tier = None if blob.blob_tier_inferred else blob.blob_tier
        return Head(file, metadata, tier, kms_key=blob.encryption_scope, response=blob)

    def get(self, key: str, limit: int | None) -> bytes:
        return self._download(key, range(limit) if limit else None)

    def read(self, file: File, span: range | None) -> bytes:
        return self._download(file.name, span, **_if_version(str(file.etag)))

    def write(self, key: str, content: bytes, version: str | None, metadata: Mapping[str, str]) -> None:
        condition = {"overwrite": True, **_if_version(version)} if version else {"overwrite": False}
        with self._errors(key):
            self._blob(key).upload_blob(content, metadata=_metadata(metadata), **condition)

    def upload(self, key: str, content: IO[bytes], size: int) -> None:
        with self._errors(key):
            self._blob(key).upload_blob(content, length=size, overwrite=True, max_concurrency=4)

    def copy(self, source: AzureClient, head: Head, key: str, like: Head, metadata: Mapping[str, str]) -> None:
        file, location = head.file, f"{source.root}/{head.file.name}"
        if head.storage_class in ARCHIVES:
            raise Archived(f"{location} is archived, and must be rehydrated first")
        if file.size > _MOST_TO_PUT:
            raise OSError(f"{location} has more than 5000 MiB, the most that Azure copies in one conditional request")
        is_tiered = like.storage_class and like.storage_class not in ARCHIVES
        with source._errors(file.name):
            url, token = source._readable(file.name)
            options = {
                "metadata": _metadata(metadata),
                "match_condition": MatchConditions.IfMissing,
                "source_etag": file.etag,
                "source_match_condition": MatchConditions.IfNotModified,
                "source_authorization": token,
                "standard_blob_tier": StandardBlobTier(like.storage_class) if is_tiered else None,
                "encryption_scope": like.kms_key,
                "tags": like.response.tags,
                "read_timeout": _COPY_SECONDS,
            }
            if file.size > _MOST_TO_COPY or head.response.blob_type != "BlockBlob":
                self._blob(key).upload_blob_from_url(url, **options)
            elif self._blob(key).start_copy_from_url(url, requires_sync=True, **options)["copy_status"] != "success":
                raise OSError(f"the copy of {location} did not end with its request")

    def delete(self, key: str, version: str) -> None:
        directory = self._directory(key)
        with self._errors(key):
            self._blob(directory.name if directory else key).delete_blob(**_if_version(version))

    def obstacle(self) -> str | None:
        if self._settings.is_flat:
            return None
        try:
            from azure.storage.filedatalake import DataLakeDirectoryClient
        except ImportError:
            return f"the ACL of {self.root} cannot be read without all the Python packages of the extra `azure`"
        endpoint = self._settings.endpoint.replace(".blob.", ".dfs.", 1)
        with self._errors(""):
            try:
                client = DataLakeDirectoryClient(endpoint, self._name, "/", self._credential, **self._options)
                root = client.get_access_control()
            except HttpResponseError as error:
                if error.status_code == 400 or _code(error) == "EndpointUnsupportedAccountFeatures":
                    return None  # Only a hierarchical namespace has ACLs.
                if error.status_code in (403, 404):
                    return (
                        f"the ACL of {self.root} cannot be read (status {error.status_code}), and "
                        "fs.azure.account.hns.enabled does not say that the account has no hierarchical namespace"
                    )
                raise
        if admits_by_acl(root["acl"], root["owner"], root["group"]):
            return f"ACLs give access to {self.root}, and a file that is moved there would lose its owner and its ACL"
        return None

    def arrow_access(self) -> ArrowAccess:
        return self._access

    def _blob(self, key: str) -> Any:
        return self._container.get_blob_client(key)

    def _properties(self, key: str) -> Any:
        with self._errors(key):
            try:
                return self._blob(key).get_blob_properties()
            except HttpResponseError as error:
                if error.status_code == 400 and key.endswith("/"):  # No such name in a hierarchical namespace.
                    raise FileNotFoundError(f"there is no {self.root}/{key}") from None
                raise

    def _directory(self, key: str) -> Any:
        """The blob that a key with a slash at its end stands for, if there is one."""
        with contextlib.suppress(FileNotFoundError):
            if key.endswith("/") and _is_directory(blob := self._properties(key[:-1])):
                return blob
        return None

    def _download(self, key: str, span: range | None, **condition: Any) -> bytes:
        part = {"offset": span.start, "length": len(span)} if span else {}
        with self._errors(key):
            try:
                return bytes(self._blob(key).download_blob(**part, **condition).readall())
            except HttpResponseError as error:
                if error.status_code != 416:
                    raise
        return b""  # An empty object has no first byte.

    def _readable(self, key: str) -> tuple[str, str | None]:
        """A URL, and a token if it needs one. The service reads a copy's source as any other caller would."""
        settings, url = self._settings, self._blob(key).url
        if settings.key:
            expiry = datetime.now(timezone.utc) + timedelta(hours=1)
            signature = generate_blob_sas(
                settings.account, self._name, key, account_key=settings.key, permission="r", expiry=expiry
            )
            return f"{url}?{signature}", None
        if settings.sas:
            return f"{url}?{self._credential.signature}", None
        return url, self._credential.for_source()

    @contextlib.contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        """The library's errors can hold a signed URL, so they are not kept as causes."""
        try:
            yield
        except (AzureError, ValueError) as error:
            status, code = getattr(error, "status_code", None) or 0, _code(error)
            kind = _BY_CODE.get(code) or BY_STATUS.get(status, OSError)
            message = f"{code} (status {status})" if code else without_signatures(describe(error))
            raise kind(f"{self.root}/{key}: {message}") from None


def _code(error: Exception) -> str:
    code = getattr(error, "error_code", None) or ""
    return str(getattr(code, "value", code))


def _if_version(version: str) -> dict[str, Any]:
    return {"etag": version, "match_condition": MatchConditions.IfNotModified}


def _metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    return {_NAMES.get(name, name): value for name, value in metadata.items()}


def _is_directory(blob: Any) -> bool:
    marks = [value.lower() for name, value in (blob.metadata or {}).items() if name.lower() == "hdi_isfolder"]
    return marks == ["true"] and not blob.size


def _file(blob: Any) -> File:
    """A listing gives an ETag without its quotes."""
    name = blob.name.rstrip("/") + "/" if _is_directory(blob) else blob.name
    return File(name, blob.size, int(blob.last_modified.timestamp()) * 10**9, '"' + blob.etag.strip('"') + '"')


def _access(blob: Any) -> str:
    if blob.content_settings.content_encoding not in (None, "", "identity"):
        return ENCODED
    return str(getattr(blob.blob_tier, "value", blob.blob_tier) or "")
