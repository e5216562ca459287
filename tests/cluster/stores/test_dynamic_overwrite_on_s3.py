"""Spark's own dynamic overwrite, held by the relay between its delete of a partition and its rename."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.stores.support import direct_store, files, writes_to
from tests.support import Steps, make_table


@pytest.mark.parametrize(
    ("using", "fences_up", "options"),
    [("parquet", False, {}), ("csv", True, {"read_options": {"header": False}, "settle_time": 0})],
    ids=["before the fence", "between the rounds of fences"],
)
def test_no_fence_makes_its_rename_fail(spark, direct, name, relayed, relay, using, fences_up, options):
    location = f"{relayed}/dynamic/{name}"
    make_table(spark, name, using=using, partitions=1, clause=f"LOCATION '{location}'")
    old = files(spark, f"{location}/p=0")[0]
    deleting, deleted, released = threading.Event(), threading.Event(), threading.Event()
    writer, jobs = spark.newSession(), []
    writer.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")

    def hold(kind, path, body):
        if kind == "BULK DELETE" and old.encode() in body:
            deleting.set()
        elif deleting.is_set() and not deleted.is_set() and ".spark-staging" in path:
            deleted.set()
            released.wait(60)

    def step(_, call):
        has_fenced = any(call.startswith("copy") and "LAYOUT-SWAP" in call for call in run.calls[:-1])
        if not jobs and call.startswith("put") and "/fences/" in call and has_fenced == fences_up:
            jobs.append(threads.submit(writer.sql, f"INSERT OVERWRITE {name} VALUES (99, 'new', 0)"))
            assert deleted.wait(60)
            store = direct_store(location)
            for emptied in store.list_if_there(f"{location}/p=0"):  # SeaweedFS still lists these, unlike S3.
                store.delete(f"{location}/p=0/{emptied.name}/")
        elif jobs and "decision" in call:
            released.set()
            jobs[0].exception()

    relay.fault = hold
    with ThreadPoolExecutor() as threads, Steps(step, **writes_to(location)) as run:
        report = direct.compact(location, **options)

    jobs[0].result()
    spark.catalog.refreshTable(name)
    assert [row.id for row in spark.table(name).collect()] == [99]
    assert ["being written" in note.reason for note in report.skipped] == [True]
