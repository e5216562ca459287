"""Answers that Amazon gives and SeaweedFS does not, which the relay injects."""

import re

import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.stores.hadoop import open_store
from airflow_provider_layout.stores.objects import errors
from tests.cluster.stores.support import error, files, fill
from tests.support import make_table

DIRECTORY_BUCKET = "s3a://fast--usw2-az1--x-s3"


@pytest.fixture
def location(relayed, relay, name):
    return f"{relayed}/replies/{name}"


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(errors, "_LONGEST_PAUSE_SECONDS", 0.01)


def answer(relay, kind, times, status, body):
    answers = [(status, body)] * times
    relay.fault = lambda asked, *_: answers.pop() if asked == kind and answers else None
    return answers


@pytest.mark.parametrize("kind", ["PUT IF NEW", "COPY"])
def test_a_conflict_is_tried_again_and_not_taken_for_an_existing_object(spark, location, relay, kind):
    left = answer(relay, kind, 3, 409, error("ConditionalRequestConflict"))

    fill(spark, location, ["a"]).move(f"{location}/a", f"{location}/b")

    assert (left, files(spark, location)) == ([], ["b"])


def test_a_conflict_that_does_not_end_is_an_error_and_no_existing_object(spark, location, relay, monkeypatch):
    monkeypatch.setattr(errors, "PATIENCE_SECONDS", 0.2)
    answer(relay, "PUT IF NEW", 1000, 409, error("ConditionalRequestConflict"))

    with pytest.raises(OSError, match="409") as failure:
        fill(spark, location, ["a"])

    assert not isinstance(failure.value, FileExistsError)


def test_throttling_is_waited_out_for_longer_than_the_sdk_does(spark, s3, s3_relay, relay):
    # A client of its own, since the SDK stays slow after it was throttled.
    for setting, value in {"endpoint": s3_relay.endpoint, "attempts.maximum": "0"}.items():
        spark._jsc.hadoopConfiguration().set(f"fs.s3a.bucket.throttled.{setting}", value)
    location = s3.create_bucket("throttled") + "/t"
    left = answer(relay, "PUT IF NEW", 2, 503, error("SlowDown"))

    fill(spark, location, ["a"])

    assert (left, files(spark, location)) == ([], ["a"])


@pytest.mark.parametrize(("code", "requests", "kept"), [("SlowDown", 9, []), ("AccessDenied", 1, ["a"])])
def test_a_key_that_fails_in_a_bulk_delete_is_tried_for_as_long_as_that_can_help(
    spark, location, relay, code, requests, kept
):
    store, key = fill(spark, location, ["a"]), f"{location.split('/', 3)[3]}/a"
    failure = f"<DeleteResult><Error><Key>{key}</Key><Code>{code}</Code></Error></DeleteResult>"
    answer(relay, "BULK DELETE", 8, 200, failure.encode())

    if kept:
        with pytest.raises(OSError, match=code):
            store.delete(f"{location}/a")
    else:
        store.delete(f"{location}/a")

    assert (relay.requests["BULK DELETE"], files(spark, location)) == (requests, kept)


@pytest.mark.parametrize("refuses_condition", [False, True])
def test_an_sdk_with_no_conditional_bulk_delete_deletes_each_file_on_condition(
    spark, location, relay, refuses_condition
):
    store = fill(spark, location, ["old/same", "old/replaced"])
    store._key(location)[0].client.deletes_by_etag = False
    old = store.files(f"{location}/old")
    store.copy_ahead(list(old.values()), f"{location}/old", f"{location}/new")

    def fault(kind, path, _):
        if kind == "DELETE" and refuses_condition and "If-Match" in last(path):
            return 501, error("NotImplemented")
        return kind == "DELETE" and path.endswith("replaced") and (412, error("PreconditionFailed"))

    def last(wanted):
        return [headers for _, path, headers in relay.seen if path == wanted][-1]

    relay.fault = fault
    moving = [old["same"]] if refuses_condition else list(old.values())
    store.move_all(moving, f"{location}/old", f"{location}/new")

    conditions = {path.rpartition("/")[2]: sent["If-Match"] for _, path, sent in relay.seen if "If-Match" in sent}
    assert conditions == {file.name: file.etag for file in moving}
    assert files(spark, f"{location}/old") == ["replaced"]


@pytest.mark.parametrize("may_ask", [True, False])
def test_pyarrow_is_given_the_buckets_region_and_not_the_one_where_s3a_asks_first(
    spark, layout, name, location, relay, may_ask
):
    def is_bucket(kind, path):
        return kind == "HEAD" and path.strip("/") == "relayed"

    make_table(spark, name, partitions=0, clause=f"LOCATION '{location}'")
    relay.fault = lambda kind, path, _: is_bucket(kind, path) and not may_ask and (403, b"")
    relay.edit = lambda kind, path, headers, _: (
        is_bucket(kind, path) and headers.update({"x-amz-bucket-region": "eu-north-1"})
    )

    report = layout.compact(name)

    signed = [sent["Authorization"] for _, _, sent in relay.seen if "aws-sdk-cpp" in sent["User-Agent"]]
    assert {re.search(r"/\d{8}/([^/]+)/", text)[1] for text in signed} == {"eu-north-1"}
    assert [rewrite.path for rewrite in report.rewrites] == ["pyarrow"]


def test_a_directory_bucket_is_refused_with_no_request_as_table_and_as_work_dir(spark, layout, location, relay):
    spark._jsc.hadoopConfiguration().set(f"fs.s3a.bucket.{DIRECTORY_BUCKET[6:]}.endpoint", relay.endpoint)
    # No client is made for it. One that was would fail on this, before it could send anything.
    spark._jsc.hadoopConfiguration().set(f"fs.s3a.bucket.{DIRECTORY_BUCKET[6:]}.s3.client.factory.impl", "none")
    spark.range(0, 4, 1, 2).write.parquet(location)

    for operation in (layout.compact, layout.inspect):
        with pytest.raises(Refused, match="directory bucket"):
            operation(f"{DIRECTORY_BUCKET}/t")
    with pytest.raises(Refused, match="work_dir"):
        Layout(spark, work_dir=f"{DIRECTORY_BUCKET}/work").compact(location)

    assert not open_store(spark, location).holds(f"{DIRECTORY_BUCKET}/t/p=1")
    assert [path for _, path, _ in relay.seen if "--x-s3" in path] == []
