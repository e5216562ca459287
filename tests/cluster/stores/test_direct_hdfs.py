"""HDFS with no JVM. Hadoop's own client sets each table up, and is the judge."""

import random
import subprocess
import sys
import threading
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.stores.hdfs import connection, streams
from airflow_provider_layout.stores.hdfs import store as hdfs_store
from dev.servers.processes import HOST, free_port
from tests.cluster.stores.support import direct_store, files, hadoop, statuses, work_dir
from tests.cluster.stores.test_hdfs import CODE, append, blocks
from tests.stores.contract import contents, fill

pytestmark = pytest.mark.usefixtures("environment")


@pytest.fixture
def location(spark, hdfs, name):
    fs, path = hadoop(spark, location := f"{hdfs.uri}/direct/{name}")
    fs.mkdirs(path)
    return location


def test_files_merge_only_with_those_of_the_same_access_and_replication_and_keep_both(spark, direct, location):
    fs, directory = hadoop(spark, location)
    permission = spark._jvm.org.apache.hadoop.fs.permission

    def grant(path, mode, acl):
        fs.setOwner(path, "etl", "finance")
        fs.setPermission(path, permission.FsPermission(mode))
        fs.modifyAclEntries(path, permission.AclEntry.parseAclSpec(acl, True))

    def access(path):
        status = fs.getFileStatus(path)
        return fs.getAclStatus(path).toString(), status.getPermission().toString(), status.getReplication()

    spark.range(0, 6, 1, 6).write.mode("append").parquet(location)
    ways = [("user:auditor:r--", 1), ("user:intern:r--", 1), ("user:intern:r--", 2)]
    for status, (acl, replication) in zip(statuses(spark, location), ways * 2, strict=True):
        grant(status.getPath(), "640", acl)
        fs.setReplication(status.getPath(), replication)
    grant(directory, "750", "user:auditor:r-x,default:group:staff:r-x")
    newest = {access(s.getPath()): 0 for s in statuses(spark, location)}
    for status in statuses(spark, location):
        newest[access(status.getPath())] = max(newest[access(status.getPath())], status.getModificationTime())

    direct.compact(location)

    assert sorted((access(s.getPath()), s.getModificationTime()) for s in statuses(spark, location)) == sorted(
        newest.items()
    )
    backups = [status.getPath() for status in statuses(spark, f"{work_dir(location)}/backup")]
    assert (len(newest), len(backups), access(backups[0].getParent())) == (3, 6, access(directory))


@pytest.mark.parametrize("coded", ["", "t", "t/p=0", "_layout"], ids=["all", "table", "partition", "work directory"])
def test_an_erasure_code_needs_spark_before_anything_changes_and_is_still_inspected(spark, direct, location, coded):
    fs, directory = hadoop(spark, f"{location}/{coded}")
    fs.mkdirs(directory)
    fs.enableErasureCodingPolicy(CODE)
    fs.setErasureCodingPolicy(directory, CODE)
    append(spark, f"{location}/t/p=0")
    old = files(spark, table := f"{location}/t"), blocks(spark, table)

    with pytest.raises(Refused, match="erasure code"):
        direct.compact(table)

    assert (files(spark, table), blocks(spark, table)) == old
    assert direct.inspect(table).tables[0].files == 2


def test_the_backup_of_coded_files_is_left_for_spark_to_restore(spark, layout, direct, location):
    fs, partition = hadoop(spark, f"{location}/p=0")
    fs.mkdirs(partition)
    fs.enableErasureCodingPolicy(CODE)
    fs.setErasureCodingPolicy(partition, CODE)
    append(spark, f"{location}/p=0")
    change = layout.compact(location).change_id

    with pytest.raises(Refused, match="erasure code"):
        direct.restore(location, change)

    assert blocks(spark, location) == [CODE]


def test_files_of_several_blocks_are_compacted(spark, direct, location, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_CALL_BYTES", 2**19 + 1)
    store, rng = direct_store(location, {"dfs.blocksize": "1m"}), random.Random(0)
    blobs = [rng.randbytes(2**16) for _ in range(80)]
    for half in range(2):
        pq.write_table(pa.table({"blob": blobs[half::2]}), tmp_path / "part")
        store.create(f"{location}/{half}.parquet", (tmp_path / "part").read_bytes())
    assert {status.getBlockSize() for status in statuses(spark, location)} == {2**20}

    direct.compact(location)

    found = sorted(bytes(row.blob) for row in spark.read.parquet(location).collect())
    assert (len(files(spark, location)), found == sorted(blobs)) == (1, True)


def test_a_rename_whose_reply_was_lost_counts_as_done(location):
    store = direct_store(location)
    rename = store._client.rename

    with mock.patch.object(store._client, "rename", lambda *arguments: [rename(*arguments) for _ in range(2)]):
        fill(store, location, {"old/a": b"rows", "new/b": b"other"})
        passed_over = store.move_all([*store.files(f"{location}/old").values()], f"{location}/old", f"{location}/new")

    assert (passed_over, contents(store, location)) == ([], {"new/a": b"rows", "new/b": b"other"})


def test_closing_a_file_does_not_wait_for_the_library_once_its_block_is_reported(spark, location):
    store, (fs, path), awake = direct_store(location), hadoop(spark, f"{location}/a"), threading.Event()
    writer = streams.Writer(store._connection, path.toUri().getPath())
    writer.write(b"rows")
    file = writer._file
    writer._file = mock.Mock(close=lambda: (file.close(), awake.wait(60), writer.__dict__.update(has_slept=True)))

    with mock.patch.object(streams, "_PAUSES", [0.01] * 3000):
        writer.close()

    assert (hasattr(writer, "has_slept"), fs.isFileClosed(path), store.read(f"{location}/a")) == (False, True, b"rows")
    awake.set()


def test_a_lease_is_not_ended_while_the_last_block_is_being_written(spark, location):
    store, (fs, path) = direct_store(location), hadoop(spark, f"{location}/a")
    writer = streams.Writer(store._connection, path.toUri().getPath())
    writer.write(b"rows")
    writer._file.hsync()

    assert (writer._is_complete(), fs.isFileClosed(path)) == (False, False)
    writer.close()


def test_a_process_ends_well_if_the_library_would_wake_while_python_shuts_down(location):
    program = f"""
import time
from airflow_provider_layout.stores.direct import Aws, open_direct_store

store = open_direct_store({location!r}, {{}}, Aws())
for number in range(8):
    store.create(f"{location}/{{number}}", b"rows")
slow_to_go = type("Slow", (), {{"__del__": lambda self, sleep=time.sleep: sleep(0.7)}})()
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_another_user_is_denied_and_cannot_give_rows_to_its_own_group(spark, location, monkeypatch):
    fs, directory = hadoop(spark, location)
    mode = spark._jvm.org.apache.hadoop.fs.permission.FsPermission
    fs.setPermission(directory, mode("777"))
    fill(direct_store(location), location, {"closed/a": b"rows", "model": b"rows"})
    fs.setOwner(model := hadoop(spark, f"{location}/model")[1], "etl", "finance")
    fs.setPermission(model, mode("640"))
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    monkeypatch.setattr(connection, "_connections", {})
    store = direct_store(location)
    store.create(f"{location}/new", b"rows")

    with pytest.raises(PermissionError, match="Permission denied: user=guest"):
        store.files(f"{location}/closed")
    with pytest.raises(PermissionError, match="finance"):
        store.copy_access(f"{location}/new", like=f"{location}/model")


def test_a_name_service_is_reached_past_a_name_node_that_is_down(hdfs, location):
    settings = {
        "dfs.ha.namenodes.localhost": "down,up",
        "dfs.namenode.rpc-address.localhost.down": f"{HOST}:{free_port()}",
        "dfs.namenode.rpc-address.localhost.up": hdfs.uri.removeprefix("hdfs://"),
    }
    by_service = location.replace(hdfs.uri, "hdfs://localhost")

    direct_store(by_service, settings).create(f"{by_service}/a", b"rows")

    assert contents(direct_store(location), location) == {"a": b"rows"}


def test_checksums_end_where_they_would_read_too_much(location, monkeypatch):
    monkeypatch.setattr(hdfs_store, "_CHECKSUM_BYTES", 10)
    store = direct_store(location)
    store.create(f"{location}/a", b"123456789")

    assert [store.checksum(f"{location}/a") for _ in range(2)] == ["crc32:cbf43926", None]
