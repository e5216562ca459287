"""S3 through boto3."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, IncompleteReadError, ResponseStreamingError
from botocore.utils import get_environ_proxies

from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import Entry, File
from airflow_provider_layout.stores.aws import Aws
from airflow_provider_layout.stores.objects.client import THREADS, Head, Page
from airflow_provider_layout.stores.objects.errors import Busy
from airflow_provider_layout.stores.s3.client import Client, Copy
from airflow_provider_layout.stores.s3.credentials import keys_to_use
from airflow_provider_layout.stores.s3.errors import error_for
from airflow_provider_layout.stores.s3.settings import BucketSettings

_REQUEST = "layout-request"
_IF_NONE_MATCH = "If-None-Match"
_COPY_SECONDS = 200  # S3A's timeout. A server may say nothing until it has copied 5 GB.
_KEPT_HEADERS = ("CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "ContentType")


class BotoClient(Client):
    def __init__(self, root: str, settings: BucketSettings, aws: Aws) -> None:
        self.root = root
        self.name = root.partition("://")[2]
        self._settings = settings
        self._aws = aws
        with _os_errors(root):
            self._keys = keys_to_use(settings, aws)
        self._sdk = self._connect(settings.read_seconds)

    @property
    def encryption(self) -> str:
        return self._settings.encryption

    def list(self, prefix: str, *, flat: bool, size: int | None, token: str | None) -> Page:
        scope = _given(Delimiter=None if flat else "/", ContinuationToken=token)
        with self._errors(prefix):
            size = size or self._settings.page_size
            page = self._sdk.list_objects_v2(Bucket=self.name, Prefix=prefix, MaxKeys=size, **scope)
        if self.server is None:
            self.server = _header(page, "server")
        objects = [
            Entry(_file(item["Key"], item["Size"], item), access=item.get("StorageClass") or "STANDARD")
            for item in page.get("Contents", ())
        ]
        prefixes = [item["Prefix"] for item in page.get("CommonPrefixes", ())]
        if page.get("IsTruncated") is False:
            return Page(objects, prefixes)
        return Page(objects, prefixes, self._require_token(prefix, page.get("NextContinuationToken")))

    def head(self, key: str) -> Head:
        with self._errors(key):
            return _head(key, self._sdk.head_object(Bucket=self.name, Key=key))

    def tags(self, key: str) -> dict[str, str]:
        with self._errors(key):
            answer = self._sdk.get_object_tagging(Bucket=self.name, Key=key)
        return {tag["Key"]: tag["Value"] for tag in answer.get("TagSet", ())}

    def get(self, key: str, limit: int | None) -> bytes:
        span = _given(Range=limit and f"bytes=0-{limit - 1}")
        with self._errors(key):
            try:
                return bytes(self._sdk.get_object(Bucket=self.name, Key=key, **span)["Body"].read())
            except ClientError as error:
                if _code(error) != "InvalidRange":
                    raise
        return b""  # An empty object has no first byte.

    def get_listed(self, file: File) -> tuple[Head, bytes] | None:
        with self._errors(file.name):
            answer = self._sdk.get_object(Bucket=self.name, Key=file.name)
            body = answer.pop("Body")
            if "ContentLength" in answer and (head := _head(file.name, answer)).file == file:
                return head, body.read()
            body.close()
        return None

    def put(self, key: str, content: bytes, *, only_if_new: bool) -> None:
        # Two callers may write the same bytes, and only one of them may be told that it was first.
        metadata = {_REQUEST: uuid.uuid4().hex} if only_if_new else {}
        with self._errors(key), self._unless_written(key, metadata):
            self._sdk.put_object(
                Bucket=self.name, Key=key, Body=content, Metadata=metadata, **self._encrypted, **_if_new(only_if_new)
            )

    def copy(self, copy: Copy) -> None:
        conditions = _source(copy) | _if_new(copy.only_if_new)
        directives = _given(MetadataDirective="REPLACE", TaggingDirective=copy.tags and "REPLACE")
        with _os_errors(copy.source_location), self._unless_copied(copy):
            self._copier.copy_object(**self._target(copy), **self._stored_like(copy), **conditions, **directives)

    def start_upload(self, copy: Copy) -> str:
        with _os_errors(copy.source_location):
            return str(self._sdk.create_multipart_upload(**self._target(copy), **self._stored_like(copy))["UploadId"])

    def copy_part(self, copy: Copy, upload: str, number: int, span: range) -> str:
        part = {"UploadId": upload, "PartNumber": number, "CopySourceRange": f"bytes={span[0]}-{span[-1]}"}
        with _os_errors(copy.source_location):
            answer = self._copier.upload_part_copy(**self._target(copy), **_source(copy), **part)
        return str(answer["CopyPartResult"]["ETag"])

    def complete_upload(self, copy: Copy, upload: str, etags: Sequence[str]) -> None:
        parts = {"Parts": [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]}
        with _os_errors(copy.source_location), self._unless_copied(copy):
            self._copier.complete_multipart_upload(
                **self._target(copy), UploadId=upload, MultipartUpload=parts, **_if_new(copy.only_if_new)
            )

    def abort_upload(self, key: str, upload: str) -> None:
        with self._errors(key):
            self._sdk.abort_multipart_upload(Bucket=self.name, Key=key, UploadId=upload)

    def delete(self, key: str, etag: str | None) -> None:
        with self._errors(key):
            self._sdk.delete_object(Bucket=self.name, Key=key, **_given(IfMatch=etag))

    def delete_many(self, etags: Mapping[str, str | None]) -> dict[str, str]:
        objects = [_given(Key=key, ETag=etag) for key, etag in etags.items()]
        with _os_errors(self.root):
            answer = self._sdk.delete_objects(Bucket=self.name, Delete={"Objects": objects, "Quiet": True})
        return {error["Key"]: error["Code"] for error in answer.get("Errors", ())}

    def arrow_access(self) -> ArrowAccess | str:
        if self.encryption:
            return f"pyarrow cannot write with {self.encryption}"
        endpoint, config = self._sdk.meta.endpoint_url, self._sdk.meta.config
        trust = self._trust if endpoint.startswith("https:") else None
        if trust is False:
            return "pyarrow cannot skip the check of a server's certificate"
        with _os_errors(self.root):
            keys = self._keys or self._aws.session.get_credentials().get_frozen_credentials()
        # Amazon's plain endpoint is of the region that was asked first, which need not be the bucket's.
        is_plain = endpoint in ("https://s3.amazonaws.com", f"https://s3.{config.region_name}.amazonaws.com")
        proxies = get_environ_proxies(endpoint) if config.proxies is None else config.proxies
        options = {
            "access_key": keys.access_key,
            "secret_key": keys.secret_key,
            "session_token": keys.token,
            "region": self._region,
            "endpoint_override": None if is_plain else endpoint,
            "force_virtual_addressing": (config.s3 or {}).get("addressing_style") == "virtual",
            **_given(proxy_options=proxies.get(endpoint.partition(":")[0])),
            **_given(tls_ca_file_path=isinstance(trust, str) and trust),
        }
        return ArrowAccess(self.root, "s3", tuple(options.items()))

    def _connect(self, read_seconds: float) -> Any:
        settings, keys = self._settings, self._keys
        config = Config(
            connect_timeout=settings.connect_seconds,
            read_timeout=read_seconds,
            retries={"mode": "standard", "total_max_attempts": settings.attempts},
            max_pool_connections=4 * THREADS,
            parameter_validation=False,
            # Many servers that speak S3 know only Content-MD5, and none of Amazon's newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            **_given(s3=_given(addressing_style=settings.addressing)),
        )
        arguments = _given(
            endpoint_url=settings.endpoint,
            region_name=settings.region,
            aws_access_key_id=keys and keys.access_key,
            aws_secret_access_key=keys and keys.secret_key,
            aws_session_token=keys and keys.token,
        )
        try:
            client = self._aws.client("s3", config=config, **arguments)
        except (BotoCoreError, ValueError) as error:  # Such as an endpoint that is no URL.
            raise OSError(f"{self.root}: {describe(error)}") from error
        for operation in ("PutObject", "DeleteObjects"):
            client.meta.events.register(f"before-sign.s3.{operation}", _add_md5)
        client.meta.events.register("before-parameter-build.s3.CopyObject", _take_condition)
        client.meta.events.register("before-call.s3.CopyObject", _add_condition)
        return client

    @cached_property
    def _copier(self) -> Any:
        # Many threads ask at once, and from Python 3.12 on each would make its own.
        return self._aws.kept(self, lambda: self._connect(max(self._settings.read_seconds, _COPY_SECONDS)))

    @cached_property
    def _region(self) -> str:
        """The bucket's own. boto3 follows a redirect, and pyarrow does not."""
        with _os_errors(self.root):
            try:
                answer = self._sdk.head_bucket(Bucket=self.name)
            except ClientError as error:  # S3 also tells a user who may list only a prefix.
                answer = error.response
        return _header(answer, "x-amz-bucket-region") or str(self._sdk.meta.region_name)

    @property
    def _trust(self) -> bool | str | None:
        """The certificates that boto3 trusts, or whether it checks any."""
        if self._aws.verify is not None:
            return self._aws.verify
        return self._aws.session._session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")

    @property
    def _encrypted(self) -> dict[str, Any]:
        method = self._settings.server_side_encryption
        return _given(ServerSideEncryption=method, SSEKMSKeyId=method and "kms" in method and self._settings.kms_key)

    def _stored_like(self, copy: Copy) -> dict[str, Any]:
        """As with S3A, a KMS key carries over, and else the client's own encryption comes before the object's."""
        like = copy.like
        own = _given(ServerSideEncryption=like.encryption, SSEKMSKeyId=like.kms_key)
        return {
            "Metadata": dict(copy.metadata),
            **(own if like.kms_key else self._encrypted or own),
            **_given(**{name: like.response.get(name) for name in (*_KEPT_HEADERS, "BucketKeyEnabled")}),
            **_given(StorageClass=like.storage_class and like.class_of_copy),
            **_given(Tagging=urlencode(copy.tags, quote_via=quote)),
        }

    def _target(self, copy: Copy) -> dict[str, Any]:
        return {"Bucket": self.name, "Key": copy.key}

    def _unless_copied(self, copy: Copy) -> contextlib.AbstractContextManager[None]:
        return self._unless_written(copy.key, copy.metadata if copy.only_if_new else {})

    @contextlib.contextmanager
    def _unless_written(self, key: str, metadata: Mapping[str, str]) -> Iterator[None]:
        """When a reply is lost, boto3 sends the request again, and it then fails on what the first one wrote."""
        try:
            yield
        except ClientError as error:
            if metadata and error.response.get("ResponseMetadata", {}).get("RetryAttempts"):
                with contextlib.suppress(FileNotFoundError):
                    if self.head(key).metadata == metadata:
                        return
            raise

    def _errors(self, key: str) -> contextlib.AbstractContextManager[None]:
        return _os_errors(f"{self.root}/{key}")


@contextlib.contextmanager
def _os_errors(location: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        raise error_for(location, status, _code(error), f"{describe(error)} (status {status})") from error
    except (IncompleteReadError, ResponseStreamingError) as error:  # boto3 tries again only until a body begins.
        raise Busy(f"{location}: {describe(error)}") from error
    except BotoCoreError as error:
        raise error_for(location, 0, None, describe(error)) from error


def _add_md5(request: Any, **_: object) -> None:
    if "Content-MD5" not in request.headers:
        body = request.body or b""
        digest = hashlib.md5(body if isinstance(body, bytes) else body.getvalue(), usedforsecurity=False).digest()
        request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _take_condition(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    """The boto3 that Airflow 3.1 pins has no such argument for a copy, so it is sent as a header."""
    context[_IF_NONE_MATCH] = params.pop("IfNoneMatch", None)


def _add_condition(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    if context[_IF_NONE_MATCH]:
        params["headers"][_IF_NONE_MATCH] = context[_IF_NONE_MATCH]


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value}


def _if_new(only_if_new: bool) -> dict[str, Any]:
    return _given(IfNoneMatch=only_if_new and "*")


def _source(copy: Copy) -> dict[str, Any]:
    return _given(CopySource={"Bucket": copy.source.name, "Key": copy.source_key}, CopySourceIfMatch=copy.source_etag)


def _file(key: str, size: int, fields: Mapping[str, Any]) -> File:
    return File(key, size, int(fields["LastModified"].timestamp()) * 10**9, fields.get("ETag"))


def _head(key: str, answer: Mapping[str, Any]) -> Head:
    return Head(
        _file(key, answer["ContentLength"], answer),
        metadata=_metadata(answer),
        storage_class=answer.get("StorageClass"),
        encryption=answer.get("ServerSideEncryption"),
        kms_key=answer.get("SSEKMSKeyId"),
        response=answer,
    )


def _metadata(head: Mapping[str, Any]) -> dict[str, str]:
    """Amazon gives the names in lower case, and other servers as they like."""
    return {name.lower(): value for name, value in head.get("Metadata", {}).items()}


def _code(error: ClientError) -> str | None:
    return error.response.get("Error", {}).get("Code")


def _header(answer: Mapping[str, Any], name: str) -> str:
    return str(answer.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get(name, ""))
