"""S3 through boto3. The judge is the Java SDK's view of each object, or what the relay saw."""

import base64
import hashlib
import html
import random
import re

import boto3
import pytest

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.stores.aws import Aws
from airflow_provider_layout.stores.direct import open_direct_store
from airflow_provider_layout.stores.objects import errors
from airflow_provider_layout.stores.s3 import copying
from tests.cluster.stores.support import direct_store, error, files
from tests.cluster.stores.test_s3_keeping import KEY, TAGS, Objects
from tests.cluster.stores.test_s3_replies import answer
from tests.stores.contract import contents, fill

pytestmark = pytest.mark.usefixtures("environment")


@pytest.fixture
def location(bucket, relay, name):
    """Only boto3 and pyarrow go through the relay."""
    return f"{bucket}/direct/{name}"


@pytest.fixture
def store(location, monkeypatch):
    monkeypatch.setattr(errors, "_LONGEST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0.001)
    return direct_store(location)


def test_tags_and_storage_class_carry_over_to_new_files_and_come_back_from_the_backup(spark, direct, location):
    spark.range(0, 4, 1, 2).write.parquet(location)
    objects, old = Objects(spark, location), files(spark, location)
    for file in old:
        objects.put(file, objects.content(file), "STANDARD_IA")

    report = direct.compact(location)

    assert [objects.keeping(file) for file in files(spark, location)] == [("STANDARD_IA", TAGS)]
    direct.restore(location, report.change_id)
    assert {file: objects.keeping(file) for file in files(spark, location)} == dict.fromkeys(old, ("STANDARD_IA", TAGS))


def test_the_kms_key_carries_over_to_a_new_file_and_through_a_move(spark, store, location, relay):
    relay.server = "AmazonS3"  # SeaweedFS keeps a copy's key, but not its bytes, so only as Amazon is it trusted.
    objects = Objects(spark, location)
    objects.put("old", b"rows", "STANDARD", tagged=False, key=KEY)
    store.create(f"{location}/scratch/new", b"rows")

    store.files(location)  # The first listing shows which server it is.
    store.move_like(f"{location}/scratch/new", f"{location}/staged", f"{location}/old", 0)
    store.move(f"{location}/staged", f"{location}/new")

    assert objects.key("new") == ("aws:kms", KEY)


def test_the_encryption_in_sparks_settings_is_written_with_and_pyarrow_is_kept_out(spark, location):
    store = direct_store(location, {"fs.s3a.encryption.algorithm": "SSE-KMS", "fs.s3a.encryption.key": KEY})

    store.create(f"{location}/a", b"rows")

    assert Objects(spark, location).key("a") == ("aws:kms", KEY)
    assert store.arrow_access(location) == "pyarrow cannot write with SSE-KMS"


def test_a_copy_in_parts_keeps_its_bytes_tags_and_class_and_replaces_nothing(
    spark, store, location, relay, monkeypatch
):
    monkeypatch.setattr(copying, "_MAX_COPY_BYTES", 5 * 2**20)
    monkeypatch.setattr(copying, "_PART_BYTES", 5 * 2**20)
    objects = Objects(spark, location)
    objects.put("a", content := random.Random(0).randbytes(5 * 2**20 + 7), "STANDARD_IA")

    store.move(f"{location}/a", f"{location}/b")

    assert (files(spark, location), objects.keeping("b")) == (["b"], ("STANDARD_IA", TAGS))
    assert objects.content("b") == content
    assert [sent["If-None-Match"] for kind, path, sent in relay.seen if kind == "POST" and "uploadId" in path] == ["*"]


def test_a_move_is_conditional_throughout_and_its_delete_has_the_digest_that_all_servers_know(store, location, relay):
    fill(store, location, {"old/part": b"rows"})
    [file], bodies = store.files(f"{location}/old").values(), {}
    relay.fault = lambda kind, _, body: bodies.update({kind: body})

    store.move_all([file], f"{location}/old", f"{location}/new")

    sent, deletion = {kind: headers for kind, _, headers in relay.seen}, bodies["BULK DELETE"]
    assert (sent["COPY"]["If-None-Match"], sent["COPY"]["x-amz-copy-source-if-match"]) == ("*", file.etag)
    assert f"<ETag>{file.etag}</ETag>" in html.unescape(deletion.decode())
    assert base64.b64decode(sent["BULK DELETE"]["Content-MD5"]) == hashlib.md5(deletion).digest()


@pytest.mark.parametrize("kind", ["PUT IF NEW", "COPY"])
@pytest.mark.parametrize(("status", "code"), [(409, "ConditionalRequestConflict"), (503, "SlowDown")])
def test_conflicts_and_throttling_are_waited_out(store, location, relay, kind, status, code):
    left = answer(relay, kind, 5, status, error(code))

    store.create(f"{location}/a", b"rows")
    store.move(f"{location}/a", f"{location}/b")

    assert (left, contents(store, location)) == ([], {"b": b"rows"})


@pytest.mark.parametrize("kind", ["PUT IF NEW", "COPY"])
def test_a_write_whose_reply_was_lost_is_not_taken_for_anothers(store, location, relay, kind):
    def lose_reply(asked, *_):
        if asked == kind:
            relay.edit = None
            raise ConnectionAbortedError

    relay.edit = lose_reply
    store.create(f"{location}/a", b"rows")
    store.move(f"{location}/a", f"{location}/b")

    assert (relay.requests[kind], contents(store, location)) == (2, {"b": b"rows"})


def test_a_write_that_is_sent_again_does_not_take_anothers_equal_bytes_for_its_own(store, location, relay):
    store.create(f"{location}/a", b"rows")
    answer(relay, "PUT IF NEW", 1, 500, error("InternalError"))

    with pytest.raises(FileExistsError):
        store.create(f"{location}/a", b"rows")


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (403, error("AccessDenied"), "AccessDenied"),
        (404, error("NoSuchBucket"), "NoSuchBucket"),
        (200, b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "cut short"),
        (200, b"<html></html>", "cut short"),
    ],
)
def test_a_listing_that_fails_does_not_pass_for_a_missing_directory(store, location, relay, status, body, message):
    answer(relay, "LIST", 1, status, body)

    with pytest.raises(OSError, match=message):
        store.files(location)


def test_the_start_of_an_empty_object_is_empty(store, location, relay):
    answer(relay, "GET", 1, 416, error("InvalidRange"))

    assert store.read(f"{location}/empty", 4) == b""


def test_a_store_that_ignores_conditional_writes_is_refused_before_any_work(spark, direct, location, relay):
    spark.range(0, 4, 1, 2).write.parquet(location)
    relay.fault = lambda kind, *_: kind == "PUT IF NEW" and (200, b"")

    with pytest.raises(Refused, match="ignores the condition"):
        direct.compact(location)

    assert len(files(spark, location)) == 2


def test_pyarrow_is_given_the_buckets_own_region(spark, direct, location, relay):
    spark.range(0, 4, 1, 2).write.parquet(location)
    relay.edit = lambda kind, path, headers, _: (
        path.strip("/") == "lake" and headers.update({"x-amz-bucket-region": "eu-north-1"})
    )

    direct.compact(location)

    signed = [sent["Authorization"] for _, _, sent in relay.seen if "aws-sdk-cpp" in sent["User-Agent"]]
    assert {re.search(r"/\d{8}/([^/]+)/", text)[1] for text in signed} == {"eu-north-1"}


@pytest.mark.parametrize("source", ["Spark's settings", "a connection"])
def test_given_keys_and_endpoint_come_before_the_environments_also_for_pyarrow(
    s3, location, relay, monkeypatch, source
):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
    if source == "a connection":
        aws = Aws(lambda: boto3.Session(s3.access_key, s3.secret_key, region_name=s3.region), {"s3": s3.endpoint})
        store = open_direct_store(location, {}, aws)
    else:
        store = open_direct_store(location, s3.spark_conf, Aws())

    store.create(f"{location}/a", b"rows")

    options = dict(store.arrow_access(location).options)
    assert [options[name] for name in ("endpoint_override", "access_key", "secret_key")] == [
        *(s3.endpoint, s3.access_key, s3.secret_key)
    ]
    assert (store.read(f"{location}/a"), relay.seen) == (b"rows", [])
