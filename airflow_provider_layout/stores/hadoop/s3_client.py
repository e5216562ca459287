"""The S3 client inside Hadoop's S3A, which has the endpoint, credentials, encryption and retries that Spark was given.

S3A's own file system calls will not do: they offer no copy, a rename takes seven requests, and its copy in parts has
no conditions and loses the tags.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from py4j.protocol import Py4JJavaError

from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import Entry, File
from airflow_provider_layout.spark.jvm import Jvm
from airflow_provider_layout.stores.objects.client import Head, Page
from airflow_provider_layout.stores.s3.client import Client, Copy
from airflow_provider_layout.stores.s3.errors import error_for

_MODEL = "software.amazon.awssdk.services.s3.model."
_REGION = "x-amz-bucket-region"
_UNKNOWN_TO_ARROW = ("fs.s3a.acl.default", "fs.s3a.create.storage.class", "fs.s3a.proxy.host", "fs.s3a.accesspoint.arn")

# The fields that each request of a copy in parts takes from the request for a whole copy.
_TARGET_KEY = ("sseCustomerAlgorithm", "sseCustomerKey", "sseCustomerKeyMD5")
_OF_THE_UPLOAD = (
    *("acl", "metadata", "cacheControl", "contentDisposition", "contentEncoding", "contentType", "storageClass"),
    *("serverSideEncryption", "ssekmsKeyId", "ssekmsEncryptionContext", "bucketKeyEnabled", "tagging", *_TARGET_KEY),
)
_OF_A_PART = (
    *("sourceBucket", "sourceKey", "destinationBucket", "destinationKey", "copySourceIfMatch", *_TARGET_KEY),
    *("copySourceSSECustomerAlgorithm", "copySourceSSECustomerKey", "copySourceSSECustomerKeyMD5"),
)


class S3AClient(Client):
    def __init__(self, jvm: Jvm, root: str) -> None:
        self._jvm = jvm
        self.root = root
        with _os_errors(root):
            self._fs = jvm.type("org.apache.hadoop.fs.Path")(root + "/").getFileSystem(jvm.hadoop_conf)
            self._sdk = self._fs.getS3AInternals().getAmazonS3Client("airflow-provider-layout")
        self._requests = self._fs.getRequestFactory()
        self._conf = self._fs.getConf()
        self.name = self._fs.getBucket()
        self._page_size = self._conf.getInt("fs.s3a.paging.maximum", 1000)
        options = jvm.type("org.apache.hadoop.fs.s3a.impl.PutObjectOptions")
        self._put_options = options.defaultOptions() if "defaultOptions" in dir(options) else options.keepingDirs()
        self._if_new = self._with_header("If-None-Match", "*")
        self._deletion = jvm.type(_MODEL + "Delete").serializableBuilderClass()
        self.deletes_by_etag = "eTag" in dir(jvm.type(_MODEL + "ObjectIdentifier").builder())
        self._mapper = _json_mapper(jvm)

    @property
    def encryption(self) -> str:
        return str(self._fs.getS3EncryptionAlgorithm().getMethod())

    def list(self, prefix: str, *, flat: bool, size: int | None, token: str | None) -> Page:
        builder = self._requests.newListObjectsV2RequestBuilder(prefix, None if flat else "/", size or self._page_size)
        page = self._send(prefix, self._sdk.listObjectsV2, builder.continuationToken(token) if token else builder)
        if self.server is None:
            self.server = _header(page.sdkHttpResponse(), "Server")
        objects = [
            Entry(
                File(item["key"], item["size"], int(item["lastModified"]) * 10**9, item["eTag"]),
                access=item["storageClass"] or "STANDARD",
            )
            for item in self._plain(page.contents())
        ]
        prefixes = [item["prefix"] for item in self._plain(page.commonPrefixes())]
        if not page.isTruncated():
            return Page(objects, prefixes)
        return Page(objects, prefixes, self._require_token(prefix, page.nextContinuationToken()))

    def head(self, key: str) -> Head:
        head = self._send(key, self._sdk.headObject, self._requests.newHeadObjectRequestBuilder(key))
        return Head(
            File(key, head.contentLength(), head.lastModified().getEpochSecond() * 10**9, head.eTag()),
            # Walking a Java map ends in an exception, which PySpark takes longer to pass on than S3 takes to answer.
            metadata=self._plain(head.metadata()),
            storage_class=head.storageClassAsString(),
            encryption=head.serverSideEncryptionAsString(),
            kms_key=head.ssekmsKeyId(),
            response=head,
        )

    def tags(self, key: str) -> dict[str, str]:
        answer = self._send(key, self._sdk.getObjectTagging, self._request("GetObjectTagging").key(key))
        return {tag["key"]: tag["value"] for tag in self._plain(answer.tagSet())}

    def get(self, key: str, limit: int | None) -> bytes:
        builder = self._requests.newGetObjectRequestBuilder(key)
        builder = builder.range(f"bytes=0-{limit - 1}") if limit else builder
        return bytes(self._send(key, self._sdk.getObjectAsBytes, builder).asByteArray())

    def put(self, key: str, content: bytes, *, only_if_new: bool) -> None:
        builder = self._requests.newPutObjectRequestBuilder(key, self._put_options, len(content), False)
        body = self._jvm.type("software.amazon.awssdk.core.sync.RequestBody").fromBytes(content)
        self._send(key, lambda request: self._sdk.putObject(request, body), self._conditional(builder, only_if_new))

    def copy(self, copy: Copy) -> None:
        with _os_errors(copy.source_location):
            self._sdk.copyObject(self._conditional(self._copy_request(copy), copy.only_if_new).build())

    def start_upload(self, copy: Copy) -> str:
        with _os_errors(copy.source_location):
            builder = self._take_over(self._request("CreateMultipartUpload"), copy, _OF_THE_UPLOAD).key(copy.key)
            return str(self._sdk.createMultipartUpload(builder.build()).uploadId())

    def copy_part(self, copy: Copy, upload: str, number: int, span: range) -> str:
        with _os_errors(copy.source_location):
            builder = self._take_over(self._builder("UploadPartCopyRequest"), copy, _OF_A_PART)
            builder.uploadId(upload).partNumber(number).copySourceRange(f"bytes={span[0]}-{span[-1]}")
            return str(self._sdk.uploadPartCopy(builder.build()).copyPartResult().eTag())

    def complete_upload(self, copy: Copy, upload: str, etags: Sequence[str]) -> None:
        with _os_errors(copy.source_location):
            parts = [self._builder("CompletedPart").partNumber(n).eTag(etag).build() for n, etag in enumerate(etags, 1)]
            builder = self._take_over(self._request("CompleteMultipartUpload"), copy, _TARGET_KEY).key(copy.key)
            builder.uploadId(upload).multipartUpload(self._builder("CompletedMultipartUpload").parts(parts).build())
            self._sdk.completeMultipartUpload(self._conditional(builder, copy.only_if_new).build())

    def abort_upload(self, key: str, upload: str) -> None:
        builder = self._request("AbortMultipartUpload").key(key).uploadId(upload)
        self._send(key, self._sdk.abortMultipartUpload, builder)

    def delete(self, key: str, etag: str | None) -> None:
        builder = self._requests.newDeleteObjectRequestBuilder(key)
        builder = builder.overrideConfiguration(self._with_header("If-Match", etag)) if etag else builder
        self._send(key, self._sdk.deleteObject, builder)

    def delete_many(self, etags: Mapping[str, str | None]) -> dict[str, str]:
        # As one text, since building each would take four round trips to the JVM, behind the fence.
        wanted = [{"key": key, **({"eTag": etag} if etag else {})} for key, etag in etags.items()]
        with _os_errors(self.root):
            objects = self._mapper.readValue(json.dumps({"objects": wanted}), self._deletion).build().objects()
            answer = self._sdk.deleteObjects(self._requests.newBulkDeleteRequestBuilder(objects).build())
            return {error["key"]: error["code"] for error in self._plain(answer.errors())}

    def arrow_access(self) -> ArrowAccess | str:
        if self.encryption:
            return f"pyarrow cannot write with {self.encryption}"
        for key in _UNKNOWN_TO_ARROW:
            if self._conf.getTrimmed(key, ""):
                return f"pyarrow would not follow {key}"
        with _os_errors(self.root), contextlib.closing(self._fs.getS3AInternals().shareCredentials("pyarrow")) as chain:
            credentials = chain.resolveCredentials()
        endpoint = self._sdk.serviceClientConfiguration().endpointOverride()
        options = {
            "access_key": credentials.accessKeyId(),
            "secret_key": credentials.secretAccessKey(),
            "session_token": credentials.sessionToken() if "sessionToken" in dir(credentials) else None,
            "region": self._region,
            "endpoint_override": endpoint.get().toString() if endpoint.isPresent() else None,
            "force_virtual_addressing": not self._conf.getBoolean("fs.s3a.path.style.access", False),
        }
        return ArrowAccess(self.root, "s3", tuple(options.items()))

    @cached_property
    def _region(self) -> str:
        """The bucket's own. S3A's is only where it asks first: it follows a redirect, and pyarrow does not."""
        region = None
        try:
            region = _header(self._sdk.headBucket(self._request("HeadBucket").build()).sdkHttpResponse(), _REGION)
        except Py4JJavaError as error:  # S3 also tells a user who may list only a prefix.
            if error.java_exception.getClass().getName().startswith(_MODEL):
                region = _header(error.java_exception.awsErrorDetails().sdkHttpResponse(), _REGION)
        return region or str(self._sdk.serviceClientConfiguration().region().id())

    def _copy_request(self, copy: Copy) -> Any:
        like = copy.like
        # S3A's request takes over the encryption and its key, and is signed for SSE-C where that is set.
        builder = self._requests.newCopyObjectRequestBuilder(copy.source_key, copy.key, like.response)
        builder.sourceBucket(copy.source.name).copySourceIfMatch(copy.source_etag).metadata(dict(copy.metadata))
        if like.storage_class:
            builder.storageClass(like.class_of_copy)
        if copy.tags:
            builder.tagging(urlencode(copy.tags, quote_via=quote)).taggingDirective("REPLACE")
        return builder.bucketKeyEnabled(like.response.bucketKeyEnabled())

    def _take_over(self, builder: Any, copy: Copy, fields: tuple[str, ...]) -> Any:
        """The builder, with these fields as the request for a whole copy has them."""
        whole = self._copy_request(copy).build()
        for field in fields:
            if (value := getattr(whole, field)()) is not None:
                getattr(builder, field)(value)
        return builder

    def _send(self, key: str, method: Callable[[Any], Any], builder: Any) -> Any:
        with _os_errors(f"{self.root}/{key}"):
            return method(builder.build())

    def _builder(self, name: str) -> Any:
        return self._jvm.type(_MODEL + name).builder()

    def _request(self, name: str) -> Any:
        return self._builder(f"{name}Request").bucket(self.name)

    def _conditional(self, builder: Any, only_if_new: bool) -> Any:
        return builder.overrideConfiguration(self._if_new) if only_if_new else builder

    def _with_header(self, name: str, value: str) -> Any:
        """The SDK of Hadoop 3.4 is older than conditional writes, and has no fields for them."""
        override = self._jvm.type("software.amazon.awssdk.awscore.AwsRequestOverrideConfiguration").builder()
        return override.putHeader(name, value).build()

    def _plain(self, items: Any) -> Any:
        return json.loads(self._mapper.writeValueAsString(items))


@contextlib.contextmanager
def _os_errors(location: str) -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        cause, status, code = error.java_exception, 0, None
        if cause.getClass().getName().startswith(_MODEL):
            status, code = cause.statusCode(), cause.awsErrorDetails().errorCode()
        raise error_for(location, status, code, describe(error)) from error


def _json_mapper(jvm: Jvm) -> Any:
    """Turns the SDK's values into JSON and back, so that many cross to the JVM in one call."""
    mapper = jvm.type("com.fasterxml.jackson.databind.ObjectMapper")()
    mapper.registerModule(jvm.type("com.fasterxml.jackson.datatype.jsr310.JavaTimeModule")())
    mapper.setVisibility(
        jvm.type("com.fasterxml.jackson.annotation.PropertyAccessor").valueOf("FIELD"),
        jvm.type("com.fasterxml.jackson.annotation.JsonAutoDetect$Visibility").valueOf("ANY"),
    )
    return mapper


def _header(response: Any, name: str) -> str:
    return str(response.firstMatchingHeader(name).orElse(""))
