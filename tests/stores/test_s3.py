"""What the S3 store does whichever client it has."""

import subprocess
import sys
from unittest import mock

import pytest

from airflow_provider_layout.stores import aws
from airflow_provider_layout.stores.s3 import S3Store, bucket, copying, uploads
from airflow_provider_layout.stores.s3.errors import error_for
from tests.stores.contract import contents, fill, listed
from tests.stores.memory_s3 import MemoryClient

ROOT = "s3://lake/t"


@pytest.fixture
def client():
    return MemoryClient("s3://lake")


@pytest.fixture
def store(client):
    store = S3Store(client.root, lambda _: client)
    store.create(f"{ROOT}/old/a", b"0123456789")
    return store


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(copying, "_MAX_COPY_BYTES", 4)
    monkeypatch.setattr(copying, "_PART_BYTES", 4)


def test_it_imports_no_library_of_the_jvm():
    code = "import sys, airflow_provider_layout.stores.s3; print({'pyspark', 'py4j'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_move_that_was_cut_short_after_its_copy_is_finished(store, client):
    with mock.patch.object(client, "delete_many", side_effect=OSError("cut")), pytest.raises(OSError, match="cut"):
        store.move(f"{ROOT}/old/a", f"{ROOT}/b")

    store.move(f"{ROOT}/old/a", f"{ROOT}/b")

    assert contents(store, ROOT) == {"b": b"0123456789"}


@pytest.mark.parametrize("in_bulk", [True, False])
def test_a_file_that_was_written_again_since_its_copy_is_not_deleted(store, client, in_bulk):
    client.deletes_by_etag, files = in_bulk, listed(store, f"{ROOT}/old")
    store.copy_ahead(files, f"{ROOT}/old", f"{ROOT}/new")
    client.put("t/old/a", b"theirs", only_if_new=False)

    store.move_all(files, f"{ROOT}/old", f"{ROOT}/new")

    assert contents(store, ROOT) == {"old/a": b"theirs", "new/a": b"0123456789"}


@pytest.mark.usefixtures("small_parts")
def test_a_copy_in_parts_keeps_the_bytes_and_tags(store, client):
    client.put("t/old/a", b"0123456789", only_if_new=False, tags={"team": "a"})

    store.move(f"{ROOT}/old/a", f"{ROOT}/b")

    assert (contents(store, ROOT), client.tags("t/b")) == ({"b": b"0123456789"}, {"team": "a"})


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("failing", ["copy_part", "complete_upload"])
def test_a_copy_in_parts_that_fails_leaves_its_source_and_no_upload(store, client, failing):
    with mock.patch.object(client, failing, side_effect=PermissionError), pytest.raises(PermissionError):
        store.move(f"{ROOT}/old/a", f"{ROOT}/b")

    assert (contents(store, ROOT), client.uploads) == ({"old/a": b"0123456789"}, {})


def test_uploads_are_aborted_under_another_scheme_and_among_foreign_objects(store, client, monkeypatch):
    monkeypatch.setattr(uploads, "MIN_BYTES", 1)
    store.prepare_moves(list(store.files(f"{ROOT}/old").values()), f"{ROOT}/old", f"{ROOT}/new")
    for name in ("", "notes", "0" * 32):
        client.put(f"t/old.uploads/{name}", b"", only_if_new=False)
    assert client.uploads

    S3Store("s3a://lake", lambda _: client).cancel_moves("s3a://lake/t/old")

    assert client.uploads == {}


def test_a_missing_bucket_is_not_taken_for_a_missing_file():
    assert type(error_for(ROOT, 404, "NoSuchKey", "")) is FileNotFoundError
    assert type(error_for(ROOT, 404, "NoSuchBucket", "")) is OSError


def test_more_keys_than_one_request_takes_are_all_deleted(store, client, monkeypatch):
    monkeypatch.setattr(bucket, "_KEYS_PER_DELETE", 2)
    fill(store, ROOT, {f"old/{number}": b"rows" for number in range(10)})

    store.delete_tree(f"{ROOT}/old")

    assert client.objects == {}


@pytest.mark.parametrize(
    "value", ["2026-03-01T02:03:04.567Z", "2026-03-01T02:03:04Z", "Sun, 01 Mar 2026 02:03:04 GMT", 1772330584.5, "17"]
)
def test_times_are_read_as_botocore_reads_them(value):
    assert aws._parse_time(value) == pytest.importorskip("botocore.utils").parse_timestamp(value)
