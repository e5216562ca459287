import pytest

from airflow_provider_layout import LayoutError
from airflow_provider_layout.engine.storage import open_store
from airflow_provider_layout.engine.storage.hadoop import HadoopStore
from tests.cluster.stores.support import files, hadoop, statuses, work_dir
from tests.support import at, make_table, read


@pytest.fixture
def location(hdfs, name):
    return f"{hdfs.uri}/warehouse/{name}"


def test_owner_group_mode_and_acl_carry_over_to_new_files_and_backups(spark, layout, name, location):
    make_table(spark, name, partitions=1, clause=f"LOCATION '{location}'")
    fs, partition = hadoop(spark, f"{location}/p=0")
    permission = spark._jvm.org.apache.hadoop.fs.permission
    for path, mode in [(partition, "750"), *((status.getPath(), "640") for status in statuses(spark, location))]:
        fs.setOwner(path, "etl", "finance")
        fs.setPermission(path, permission.FsPermission(mode))
        fs.modifyAclEntries(path, permission.AclEntry.parseAclSpec("user:auditor:r--", True))

    def access(path):
        return fs.getAclStatus(path).toString(), fs.getFileStatus(path).getPermission().toString()

    (old,) = {access(status.getPath()) for status in statuses(spark, location)}
    layout.compact(name)

    assert [access(status.getPath()) for status in statuses(spark, location)] == [old]
    backups = [status.getPath() for status in statuses(spark, f"{work_dir(location)}/backup")]
    assert [access(path) for path in backups] == [old] * 3
    assert access(backups[0].getParent()) == access(partition)


def test_a_rename_that_returns_false_is_a_failure_and_the_old_files_stay(spark, layout, name, location):
    make_table(spark, name, partitions=1, clause=f"LOCATION '{location}'")
    rows, old = read(spark, name), files(spark, location)
    fs, _ = hadoop(spark, location)

    def remove_the_backups_directory():
        fs.delete(hadoop(spark, f"{work_dir(location)}/backup")[1], True)

    with at("decision", remove_the_backups_directory, store=HadoopStore, methods=["move"]):
        try:
            report = layout.compact(name)
        except LayoutError as error:
            report = error.report

    assert (report.partitions_compacted, read(spark, name), files(spark, location)) == (0, rows, old)


def test_creating_and_moving_never_replace_a_file_or_make_a_directory(spark, location):
    store = open_store(spark, location)
    fs, path = hadoop(spark, location)
    fs.mkdirs(path)
    odd = "a; isDirectory=true; length=9}, b"
    store.create(f"{location}/{odd}", b"first")
    store.create(f"{location}/b", b"other")

    with pytest.raises(FileExistsError):
        store.create(f"{location}/{odd}", b"second")
    with pytest.raises(FileExistsError):
        store.move(f"{location}/b", f"{location}/{odd}")
    with pytest.raises(FileNotFoundError):
        store.move(f"{location}/b", f"{location}/gone/b")

    assert [(entry.name, entry.file.size, entry.is_directory) for entry in store.list(location)] == [
        (odd, 5, False),
        ("b", 5, False),
    ]
    assert store.read(f"{location}/{odd}") == b"first"
