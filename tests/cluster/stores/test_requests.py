"""What each file costs with no JVM: the requests for a table, less those for one with half as many files."""

import io
import random
from collections import Counter
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.model.table import parent
from airflow_provider_layout.runners.local import fetched, pool
from airflow_provider_layout.stores.hdfs.connection import Connection
from tests.cluster.stores.support import direct_store
from tests.stores.contract import contents, fill

pytestmark = pytest.mark.usefixtures("environment")

FILES = 10


def parquet(values):
    pq.write_table(pa.table({"id": values}), stream := io.BytesIO())
    return stream.getvalue()


def make(location, count):
    store = direct_store(location)
    for directory in (parent(location), location):
        store.make_directory(directory, store.root)
    fill(store, location, {f"{number}.parquet": parquet([number]) for number in range(count)})
    return store


def ids(store, location):
    tables = (pq.read_table(io.BytesIO(content)) for content in contents(store, location).values())
    return sorted(id for table in tables for id in table["id"].to_pylist())


def for_each_file(location, requests, **options):
    """Leaves out what comes less often than for every other file, such as the lease's heartbeat."""
    counts = []
    for count in (FILES, 2 * FILES):
        store = make(table := f"{location}/{count}", count)
        requests.clear()
        Layout().compact(table, **options)
        counts.append(Counter(requests))
        assert ids(store, table) == list(range(count))
    return {kind: each for kind, count in (counts[1] - counts[0]).items() if (each := round(count / FILES))}


@pytest.fixture
def on_s3(bucket, relay, name):
    return f"{bucket}/requests/{name}"


@pytest.fixture
def on_hdfs(hdfs, name):
    return f"{hdfs.uri}/{name}"


@pytest.fixture
def hdfs_calls(monkeypatch):
    """Those about the table's own files. How often a record's close is looked at depends on the DataNode."""
    calls, original = Counter(), Connection.call

    def call(connection, function, *arguments):
        if function.__name__ == "read_range" or (arguments and str(arguments[0]).endswith(".parquet")):
            calls.update([function.__name__])
        return original(connection, function, *arguments)

    monkeypatch.setattr(Connection, "call", call)
    return calls


@pytest.mark.parametrize("in_workers", [False, True])
def test_on_s3_a_small_file_is_read_once_and_copied_once(on_s3, relay, monkeypatch, in_workers):
    monkeypatch.setattr(pool.Pool, "_pays", lambda *_: in_workers)

    assert for_each_file(on_s3, relay.requests) == {"GET": 1, "COPY": 1}


def test_on_hdfs_a_small_file_is_looked_at_read_and_renamed_once(on_hdfs, hdfs_calls):
    assert for_each_file(on_hdfs, hdfs_calls) == {"get_acl_status": 1, "read": 1, "read_range": 1, "rename": 1}


def test_a_dry_run_reads_only_the_ends_of_files(on_s3, relay):
    make(on_s3, 3)
    relay.seen.clear()

    Layout().compact(on_s3, dry_run=True)

    assert ["Range" in sent for kind, path, sent in relay.seen if kind == "GET" and ".parquet" in path] == [True] * 3


def test_files_beyond_the_memory_for_them_are_read_from_the_store(on_s3, relay, monkeypatch):
    monkeypatch.setattr(fetched, "_TOTAL_BYTES", 2 * len(parquet([0])))
    store = make(on_s3, 5)
    relay.seen.clear()

    Layout().compact(on_s3)

    whole = [path for kind, path, sent in relay.seen if kind == "GET" and ".parquet" in path and "Range" not in sent]
    assert (len(whole), len(store.files(on_s3)), ids(store, on_s3)) == (2, 1, [0, 1, 2, 3, 4])


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("place", ["on_s3", "on_hdfs"])
def test_a_file_that_is_replaced_around_its_fetch_keeps_its_new_rows(request, place, when):
    store = make(location := request.getfixturevalue(place), 3)
    fetch = type(store).fetch

    def replace():
        store.delete(f"{location}/0.parquet")
        store.create(f"{location}/0.parquet", parquet([9]))

    def disturbed(*arguments):
        found = fetch(*arguments) if when == "after" else None
        if arguments[1]:
            replace()
        return found or fetch(*arguments)

    with mock.patch.object(type(store), "fetch", disturbed):
        report = Layout().compact(location)

    assert (len(report.skipped), ids(store, location)) == (1, [1, 2, 9])


def test_on_hdfs_the_checksum_of_what_was_read_tells_a_backup_that_has_changed(on_hdfs):
    store = make(table := f"{on_hdfs}/t", 2)
    [(_, file), _] = files = [(f"{table}/{name}", file) for name, file in store.files(table).items()]
    store.make_directory(backup := f"{on_hdfs}/backup", on_hdfs)
    before = store.checksum(f"{table}/{file.name}")
    store.fetch(files)
    store.move_all([file], table, backup)

    taken = store.checksum(moved := f"{backup}/{file.name}")
    store.delete(moved)
    store.create(moved, b"damaged")

    assert taken == before != store.checksum(moved)


def test_on_s3_a_large_new_file_is_only_completed_behind_the_fence(on_s3, relay):
    store, rng = direct_store(on_s3), random.Random(0)
    blobs = [rng.randbytes(2**20) for _ in range(9)]
    fill(store, on_s3, {f"{number}.parquet": parquet(blobs[number::3]) for number in range(3)})
    relay.seen.clear()

    Layout().compact(on_s3)

    fence = next(i for i, (kind, path, _) in enumerate(relay.seen) if kind == "COPY" and "LAYOUT-SWAP" in path)
    [new] = store.files(on_s3)
    behind = [(kind, sent["If-None-Match"]) for kind, path, sent in relay.seen[fence:] if new in path.split("?")[0]]
    assert [request for request in behind if request[0] != "HEAD"] == [("POST", "*")]
    assert ids(store, on_s3) == sorted(blobs)
