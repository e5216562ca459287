"""Tags, the storage class and the encryption key. The judge is the SDK's own view of each object."""

import random
import re
from functools import partial

import pytest

from airflow_provider_layout import LayoutError
from airflow_provider_layout.stores.hadoop import open_store
from airflow_provider_layout.stores.s3 import copying
from tests.cluster.stores.support import error, files, hadoop, work_dir
from tests.support import make_table, read

TAGS = {"class": "personal data", "team": "a+b=c/d"}
KEY = "finance"


@pytest.fixture
def location(request, name):
    return f"{request.getfixturevalue('relayed' if 'relay' in request.fixturenames else 'bucket')}/keeping/{name}"


class Objects:
    def __init__(self, spark, location):
        self._sdk = spark._jvm.software.amazon.awssdk
        self._client = hadoop(spark, location)[0].getS3AInternals().getAmazonS3Client("test")
        self._bucket, self._prefix = location.split("/", 3)[2:]

    def _request(self, kind, name):
        builder = getattr(self._sdk.services.s3.model, f"{kind}Request").builder()
        return builder.bucket(self._bucket).key(f"{self._prefix}/{name}")

    def content(self, name):
        return bytes(self._client.getObjectAsBytes(self._request("GetObject", name).build()).asByteArray())

    def put(self, name, content, storage_class, tagged=True, key=None):
        request = self._request("PutObject", name).storageClass(storage_class)
        request = request.tagging("class=personal%20data&team=a%2Bb%3Dc%2Fd") if tagged else request
        request = request.serverSideEncryption("aws:kms").ssekmsKeyId(key) if key else request
        self._client.putObject(request.build(), self._sdk.core.sync.RequestBody.fromBytes(content))

    def key(self, name):
        head = self._client.headObject(self._request("HeadObject", name).build())
        return head.serverSideEncryptionAsString(), head.ssekmsKeyId()

    def keeping(self, name):
        tags = self._client.getObjectTagging(self._request("GetObjectTagging", name).build()).tagSet()
        head = self._client.headObject(self._request("HeadObject", name).build())
        return head.storageClassAsString() or "STANDARD", {tag.key(): tag.value() for tag in tags}


def list_as(relay, classes):
    """Make listings show these storage classes, by the ends of keys."""

    def replace(match):
        wanted = next((name for end, name in classes.items() if match[1].decode().endswith(end)), "STANDARD")
        return re.sub(rb"<StorageClass>\w*<", f"<StorageClass>{wanted}<".encode(), match[0])

    pattern = re.compile(rb"<Contents>.*?<Key>(.*?)</Key>.*?</Contents>", re.DOTALL)
    relay.edit = lambda kind, _, __, body: kind == "LIST" and pattern.sub(replace, body)


def test_tags_and_storage_class_carry_over_to_new_files_and_come_back_from_the_backup(spark, layout, name, location):
    make_table(spark, name, partitions=0, clause=f"LOCATION '{location}'")
    objects, old, rows = Objects(spark, location), files(spark, location), read(spark, name)
    for file in old:
        objects.put(file, objects.content(file), "STANDARD_IA")

    report = layout.compact(name)

    assert ([objects.keeping(file) for file in files(spark, location)], read(spark, name)) == (
        [("STANDARD_IA", TAGS)],
        rows,
    )
    layout.restore(name, report.change_id)
    assert {file: objects.keeping(file) for file in files(spark, location)} == dict.fromkeys(old, ("STANDARD_IA", TAGS))


def test_files_of_different_storage_classes_do_not_merge(spark, layout, name, location, relay):
    make_table(spark, name, partitions=0, files=3, clause=f"LOCATION '{location}'")
    cold = files(spark, location)[0]
    list_as(relay, {cold: "GLACIER_IR"})

    layout.compact(name)

    assert (cold in files(spark, location), len(files(spark, location))) == (True, 2)


def test_the_kms_key_carries_over_to_a_new_file_and_through_each_move(spark, location, relay):
    relay.server = "AmazonS3"  # SeaweedFS keeps a copy's key, but not its bytes, so only as Amazon is it trusted.
    objects, store = Objects(spark, location), open_store(spark, location)
    objects.put("old", b"rows", "STANDARD", tagged=False, key=KEY)
    objects.put("scratch/new", b"rows", "STANDARD", tagged=False)

    store.files(location)  # The first listing shows which server it is.
    store.move_like(f"{location}/scratch/new", f"{location}/staged", f"{location}/old", 0)
    store.move(f"{location}/staged", f"{location}/new")
    for source, target in [(location, f"{location}/backup"), (f"{location}/backup", location)]:
        store.move_all([store.files(source)["old"]], source, target)

    assert {file: objects.key(file) for file in files(spark, location)} == dict.fromkeys(
        ["new", "old"], ("aws:kms", KEY)
    )


def test_a_server_that_garbles_encrypted_copies_changes_no_file(spark, layout, name, location):
    make_table(spark, name, partitions=1, files=2, clause=f"LOCATION '{location}'")
    objects, old, rows = Objects(spark, location), files(spark, location), read(spark, name)
    for file in old:
        objects.put(file, objects.content(file), "STANDARD", tagged=False, key=KEY)

    for change in (layout.compact, partial(layout.drop_partitions, partitions="p=0", delete_data=True)):
        with pytest.raises(LayoutError) as failure:
            change(name)
        assert "garbles" in str(failure.value.report.to_dict())

    assert (files(spark, location), read(spark, name)) == (old, rows)


def test_a_user_who_may_not_read_tags_compacts_untagged_files(spark, layout, name, location, relay):
    make_table(spark, name, partitions=0, clause=f"LOCATION '{location}'")
    relay.fault = lambda kind, *_: kind == "GET TAGS" and (403, error("AccessDenied"))

    layout.compact(name)

    assert (relay.requests["GET TAGS"], len(files(spark, location))) == (1, 1)


def test_an_object_too_large_for_one_copy_keeps_its_bytes_tags_and_class_and_replaces_nothing(
    spark, location, relay, monkeypatch
):
    monkeypatch.setattr(copying, "_MAX_COPY_BYTES", 5 * 2**20)
    monkeypatch.setattr(copying, "_PART_BYTES", 5 * 2**20)
    objects, store = Objects(spark, location), open_store(spark, location)
    objects.put("model", b"rows", "STANDARD_IA")
    objects.put("a", content := random.Random(0).randbytes(5 * 2**20 + 7), "STANDARD", tagged=False)

    store.move_like(f"{location}/a", f"{location}/staged", f"{location}/model", 0)
    relay.seen.clear()
    store.move(f"{location}/staged", f"{location}/b")

    assert (files(spark, location), objects.keeping("b")) == (["b", "model"], ("STANDARD_IA", TAGS))
    assert objects.content("b") == content
    ends = [sent["If-None-Match"] for kind, path, sent in relay.seen if kind == "POST" and "uploadId" in path]
    assert ends == ["*"]


def archive(relay, names):
    """As Amazon answers for objects in Glacier."""
    list_as(relay, dict.fromkeys(names, "GLACIER"))

    def fault(kind, path, _):
        is_read = kind in ("GET", "COPY") and path.partition("?")[0].endswith(tuple(names))
        return is_read and (403, error("InvalidObjectState"))

    relay.fault = fault


def test_archived_objects_are_left_alone_and_named_while_the_rest_is_compacted(spark, layout, name, location, relay):
    make_table(spark, name, partitions=0, files=4, clause=f"LOCATION '{location}'")
    archive(relay, cold := files(spark, location)[:2])

    report = layout.compact(name)

    assert (set(cold) < set(files(spark, location)), len(files(spark, location))) == (True, 3)
    assert all(file in str(report.left_alone) for file in cold)
    assert [rewrite.path for rewrite in report.rewrites] == ["pyarrow"]


def test_a_partition_with_an_archived_object_is_not_dropped(spark, layout, name, location, relay):
    make_table(spark, name, clause=f"LOCATION '{location}'")
    old = files(spark, location)
    archive(relay, [old[0].partition("/")[2]])

    with pytest.raises(LayoutError) as failure:
        layout.drop_partitions(name, partitions="p=0", delete_data=True)

    assert "is archived" in str(failure.value.report.to_dict())
    assert (files(spark, location), spark.sql(f"SHOW PARTITIONS {name}").count()) == (old, 2)


def test_the_restore_of_a_backup_that_was_archived_fails_whole_and_leaves_no_fence(
    spark, layout, name, location, relay
):
    make_table(spark, name, files=2, clause=f"LOCATION '{location}'")
    old = files(spark, location)
    change = layout.drop_partitions(name, partitions="p=0", delete_data=True).change_id
    archive(relay, [old[0].partition("/")[2]])

    with pytest.raises(LayoutError, match="not restored"):
        layout.restore(name, change)

    assert (files(spark, location), layout.status(name).ok) == (old[2:], True)
    relay.fault = relay.edit = None
    layout.restore(name, change)
    assert files(spark, location) == old


def test_a_backup_that_was_archived_and_restored_by_s3_comes_back_readable(spark, layout, name, location, relay):
    make_table(spark, name, partitions=0, files=2, clause=f"LOCATION '{location}'")
    old, report = files(spark, location), layout.compact(name)
    backup = work_dir(location).removeprefix("s3a:/") + "/backup/"
    thawed = {"x-amz-storage-class": "GLACIER", "x-amz-restore": 'ongoing-request="false"'}

    def edit(kind, path, headers, _):
        if kind == "HEAD" and path.startswith(backup):
            headers.pop("X-Amz-Storage-Class", None)
            headers.update(thawed)

    relay.edit = edit
    layout.restore(name, report.change_id)

    assert {file: Objects(spark, location).keeping(file) for file in files(spark, location)} == dict.fromkeys(
        old, ("STANDARD", {})
    )
