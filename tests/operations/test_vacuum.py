"""vacuum: what goes, what stays, and what comes back."""

import json
import os
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout, LayoutError
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from tests.support import make_table, read, root_of, work_dir

DEAD = (
    "_temporary/0/task_1/y=1/m=1/part-0.parquet",
    "_temporary/0/task_1/y=1/m=1/.part-0.parquet.crc",
    ".spark-staging-5d3c1a9e-0e8a/y=1/m=1/part-0.parquet",
    ".staging_1706696100000/task-0/part-0",
    "y=1/.hive-staging_hive_2024-01-31_10-15-00_123_456-1/-ext-10000/000000_0",
    "y=1/m=1/.gone.parquet.crc",
    "y=1/m=2/_temporary/0/",
    "y=1/m=2/_SCRATCH0.8412/part-m-00000",
)
OTHERS = (
    "_SUCCESS",
    "._SUCCESS.crc",
    "_temporary_old/notes",
    "_impala_insert_staging/",
    "__magic/job-1/a.pending",
    "+tmp/y=1/log",
    "y=1/m=1/.part-0-7.inprogress.5d3c1a9e",
    "y=1/m=1/..part-0-7.inprogress.5d3c1a9e.crc",
    "y=1/m=1/.staging_1706696100001/.part-0-0.inprogress.0e8a",
)


def leave(root, paths, days=8):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).mkdir() if path.endswith("/") else (root / path).write_text(path)
    age(root, days)


def age(root, days=8):
    for path in root.rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2, follow_symlinks=False)


def contents(root):
    return {str(p.relative_to(root)): (p.stat().st_mode, p.is_file() and p.read_bytes()) for p in root.rglob("*")}


@pytest.fixture
def root(tmp_path):
    for month in (1, 2):
        (directory := tmp_path / f"t/y=1/m={month}").mkdir(parents=True)
        pq.write_table(pa.table({"id": [month]}), directory / "a.parquet")
    return tmp_path / "t"


def test_leftovers_go_to_the_backup_and_come_back_and_nothing_else_moves(root):
    layout, table = Layout(), str(root)
    leave(root, OTHERS)
    clean = contents(root)
    leave(root, DEAD)
    (root / ".spark-staging-5d3c1a9e-0e8a").chmod(0o700)
    before = contents(root)

    (advice,) = (found for found in layout.inspect(table).tables[0].advice if found.kind == "leftovers")
    foreseen = layout.vacuum(table, dry_run=True)
    assert (contents(root), work_dir(root).exists()) == (before, False)
    report = layout.vacuum(table)

    assert contents(root) == clean
    assert sorted(report.cleared) == sorted(foreseen.cleared) == sorted(advice.files)
    assert (report.leftovers_cleared, report.files_cleared) == (7, 6)
    assert [note.name for note in report.kept] == [f"file:{root}/y=1/m=1/.staging_1706696100001"]
    assert layout.vacuum(table).change_id is None

    restored = layout.restore(table, report.change_id)
    assert (contents(root), restored.files_restored, restored.fenced_seconds) == (before, 6, 0)
    assert layout.restore(table, report.change_id).partitions_restored == 0
    layout.restore(table, restored.change_id)
    assert contents(root) == clean


def test_only_a_vacuums_intents_are_in_a_format_that_earlier_releases_refuse(root):
    shutil.copy(root / "y=1/m=1/a.parquet", root / "y=1/m=1/b.parquet")
    leave(root, DEAD[:1])
    Layout().compact(str(root))
    change_id = Layout().vacuum(str(root)).change_id

    formats = {file.name: json.loads(file.read_text())["format"] for file in (work_dir(root) / "journal").iterdir()}
    assert {name: number for name, number in formats.items() if number != 2} == {f"{change_id}.1.intent.json": 3}


@pytest.mark.parametrize("young", ["_temporary/0/task_1/y=1/m=1/part-0.parquet", "_temporary/0/task_1/y=1"])
def test_the_newest_thing_anywhere_inside_decides(root, young):
    leave(root, DEAD[:1])
    os.utime(root / young, (time.time() - 2 * 86400,) * 2)

    assert "may be alive" in Layout().vacuum(str(root)).kept[0].reason
    assert Layout().vacuum(str(root), older_than="1d").leftovers_cleared == 1


@pytest.mark.parametrize("older_than", ["23h", 0, 7, ""])
def test_an_age_that_a_live_job_could_have_is_refused(root, older_than):
    with pytest.raises(InvalidArgument, match="older_than"):
        Layout().vacuum(str(root), older_than=older_than)


def test_links_are_neither_followed_nor_moved(root, tmp_path):
    leave(tmp_path / "other", ["_temporary/0/a"])
    (root / "_temporary").symlink_to(tmp_path / "other/_temporary")
    (root / "y=2").symlink_to(tmp_path / "other")
    (root / ".spark-staging-1").mkdir()
    (root / ".spark-staging-1/link").symlink_to(root / "y=1")
    age(tmp_path)

    report = Layout().vacuum(str(root))

    assert (report.change_id, len(report.kept)) == (None, 2)


@pytest.mark.parametrize(
    ("link", "to"), [("y=1/m=3", "_temporary/0"), ("y=1/m=2/b.parquet", "_temporary/0/part-0.parquet")]
)
def test_what_a_reader_reaches_through_a_link_stays(root, link, to):
    leave(root, ["_temporary/0/part-0.parquet"])
    (root / link).symlink_to(root / to)

    report = Layout().vacuum(str(root))

    assert (report.change_id, (root / link).exists()) == (None, True)
    assert f"{link} leads into it" in report.kept[0].reason


@pytest.mark.parametrize("sign", ["_temporary/t/_delta_log/0.json", "_temporary/_layout/t/backup/1/a.parquet"])
def test_a_staging_directory_that_holds_another_table_stays(root, sign):
    leave(root, [sign])

    assert "another table" in Layout().vacuum(str(root)).kept[0].reason


@pytest.mark.parametrize(
    "staged",
    [
        ".spark-staging-1/y=1/m=3/part-0.parquet",
        ".hive-staging_hive_1/-ext-10000/y=1/m=3/000000_0",
        "y=1/m=3/.hive-staging_hive_1/-ext-10000/000000_0",
    ],
)
def test_the_output_of_an_overwrite_that_died_after_its_delete_stays_until_the_partition_is_loaded(root, staged):
    leave(root, [staged])

    report = Layout().vacuum(str(root))

    assert (report.change_id, "only copy" in report.kept[0].reason) == (None, True)
    leave(root, ["y=1/m=3/a.parquet"])
    assert Layout().vacuum(str(root)).leftovers_cleared == 1


@pytest.mark.parametrize(
    ("left", "since", "reason"),
    [
        (DEAD[0], "_temporary/0/task_2/part-0.parquet", "a job has used _temporary"),
        (DEAD[5], "y=1/m=1/gone.parquet", "would make it unreadable"),
    ],
)
def test_a_restore_does_not_disturb_a_later_writer(root, left, since, reason):
    leave(root, [left])
    change_id = Layout().vacuum(str(root)).change_id
    leave(root, [since], days=0)
    before = contents(root)

    with pytest.raises(Refused, match=reason):
        Layout().restore(str(root), change_id)
    assert contents(root) == before


def test_a_restore_with_where_takes_only_those_partitions(root):
    leave(root, DEAD)
    report = Layout().restore(str(root), Layout().vacuum(str(root)).change_id, where="m = 2")

    assert report.restored == ("y=1/m=2",)


@pytest.mark.parametrize(
    ("marker", "title"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_refused_by_name(root, marker, title):
    leave(root, [marker, DEAD[0]])

    with pytest.raises(Refused, match=f"{title} table.*expire-backups"):
        Layout().vacuum(str(root))


def test_maintenance_vacuums_only_if_asked_and_only_if_there_is_work(root):
    leave(root, DEAD[:1], days=3)

    assert Layout().maintain(str(root)).steps == Layout().maintain(str(root), vacuum="7d").steps == ()
    (step,) = Layout().maintain(str(root), vacuum="2d").steps
    assert (step["operation"], step["leftovers_cleared"]) == ("vacuum", 1)


def test_a_dead_jobs_tasks_no_longer_enter_the_next_jobs_commit(spark, layout, name):
    make_table(spark, name, partitions=1, files=1)
    root, rows = root_of(spark, name), read(spark, name)
    (partition,) = root.glob("*=*")
    shutil.copytree(partition, root / "_temporary/0/task_202401311015_0000_m_000007" / partition.name)
    for copy in list((root / "_temporary").rglob("part-*")):
        copy.rename(copy.with_name("part-dead.parquet"))
    shutil.copytree(partition, held := root / ".spark-staging-1/p")
    key = partition.name.partition("=")[0]
    spark.sql(f"ALTER TABLE {name} ADD PARTITION ({key} = '9') LOCATION '{held}'")
    age(root)

    report = layout.vacuum(name)
    spark.sql(f"INSERT INTO {name} SELECT * FROM {name} WHERE false")

    assert report.cleared == (f"file:{root}/_temporary",)
    assert "is registered in it" in report.kept[0].reason
    assert len(read(spark, name)) == 2 * len(rows)


def test_a_database_loses_its_dropped_tables_work_directories_once_their_backups_are_due(spark, layout):
    spark.sql("CREATE DATABASE swept")
    roots = {}
    for table, keep in {"due": 0, "recent": "7d", "alive": 0}.items():
        make_table(spark, f"swept.{table}", partitions=1, files=2)
        roots[table] = root_of(spark, f"swept.{table}")
        Layout(spark, keep_backups=keep).compact(f"swept.{table}")
    spark.sql("CREATE VIEW swept.v AS SELECT 1 AS a")
    spark.sql("DROP TABLE swept.due")
    spark.sql("DROP TABLE swept.recent")
    leave(roots["alive"], DEAD[3:4])

    foreseen = layout.vacuum("swept", dry_run=True)
    assert work_dir(roots["due"]).exists()
    report = layout.vacuum("swept")

    assert report.work_dirs_removed == foreseen.work_dirs_removed == (f"file:{work_dir(roots['due'])}",)
    assert {table for table, root in roots.items() if work_dir(root).exists()} == {"recent", "alive"}
    assert (report.backups_expired, report.leftovers_cleared, report.warnings) == (1, 1, ())
    assert [note.name for note in report.skipped] == ["swept.v"]
    assert "kept until" in report.kept[0].reason
    layout.restore("swept.alive", report.steps[0]["change_id"])
    assert (roots["alive"] / DEAD[3]).exists()

    spark.sql("DROP TABLE swept.alive")
    assert len(layout.vacuum("swept.*").kept) == 2
    spark.sql("DROP DATABASE swept CASCADE")
    with pytest.raises(LayoutError, match="no such table or database"):
        layout.vacuum("swept")
