import json
import os
import time

import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout, LayoutError
from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.planning import compaction
from airflow_provider_layout.planning.files import bucket_id
from tests.support import ORC_FOR_SPARK, Steps, at, data_files, fail, make_table, read, root_of, snapshot, work_dir

pytestmark = pytest.mark.core


@pytest.mark.parametrize(
    ("using", "partitions", "external", "path"),
    [
        ("parquet", 2, False, "pyarrow"),
        ("parquet", 0, True, "pyarrow"),
        ("orc", 0, True, "pyarrow"),
        (ORC_FOR_SPARK, 2, True, "spark"),
        ("hive OPTIONS (fileFormat 'parquet')", 2, False, "pyarrow"),
        ("hive OPTIONS (fileFormat 'orc')", 0, False, "pyarrow"),
    ],
)
def test_small_files_become_one_and_a_second_run_changes_nothing(
    spark, layout, name, tmp_path, using, partitions, external, path
):
    clause = f"LOCATION '{tmp_path}/t'" if external else ""
    root = make_table(spark, name, using=using, partitions=partitions, clause=clause)
    before = read(spark, name)

    report = layout.compact(name)

    assert spark.table(name).count() == before.total(), "the caller's session still had the old listing"
    assert read(spark, name) == before
    assert len(data_files(root)) == max(partitions, 1) == report.files_after
    assert (report.files_before, report.rows_rewritten) == (3 * max(partitions, 1), before.total())
    assert report.bytes_after == sum(file.stat().st_size for file in data_files(root))
    assert [rewrite.path for rewrite in report.rewrites] == [path]
    assert layout.history(name).changes[0].report == json.loads(json.dumps(report.to_dict()))
    files = snapshot(root)
    assert layout.compact(name).change_id is None
    assert snapshot(root) == files


def test_a_directory_is_compacted_with_its_work_directory_beside_the_root(spark, layout, tmp_path):
    root = tmp_path / "events"
    spark.range(0, 24, 1, 3).selectExpr("id", "id % 2 AS a", "id % 4 AS b").write.partitionBy("a", "b").parquet(
        str(root)
    )
    before = read(spark, root)

    assert layout.compact((root / "a=0").as_uri().replace("%3D", "=")).partitions_compacted == 2
    assert layout.compact(str(root), where="b > 2").partitions_compacted == 1

    assert read(spark, root) == before
    assert len(data_files(root)) == 3 + 3
    assert not list(root.rglob("_layout"))
    assert len(list((work_dir(root) / "backup").iterdir())) == 2


@pytest.mark.parametrize("using", ["parquet", "orc"])
def test_sorted_buckets_stay_in_their_buckets_and_in_order(spark, layout, name, using):
    spark.sql(f"CREATE TABLE {name} (k INT, s STRING) USING {using} CLUSTERED BY (k) SORTED BY (s) INTO 4 BUCKETS")
    rows = spark.range(0, 90, 1, 3).selectExpr("int(id % 9)", "elt(int(id % 5) + 1, 'b', NULL, 'É', 'B', string(id))")
    rows.write.insertInto(name)
    before = read(spark, name)

    layout.compact(name)

    assert read(spark, name) == before
    files = data_files(root_of(spark, name))
    assert len({bucket_id(file.name) for file in files}) == len(files) > 1
    for file in files:
        frame = spark.read.format(using).load(str(file))
        assert frame.where(f"pmod(hash(k), 4) != {bucket_id(file.name)}").isEmpty()
        assert frame.select("s").collect() == frame.select("s").orderBy("s").collect()


def test_large_files_are_not_touched_and_outputs_keep_to_the_target(spark, layout, name):
    spark.sql(f"CREATE TABLE {name} (h STRING) USING parquet")
    spark.range(0, 3000, 1, 1).selectExpr("md5(string(id))").write.insertInto(name)
    large = snapshot(root := root_of(spark, name))
    spark.range(0, 6000, 1, 12).selectExpr("md5(string(-id))").write.insertInto(name)

    layout.compact(name, target_file_size="80KB")

    assert {file: stat for file, stat in large.items() if "SUCCESS" not in file}.items() <= snapshot(root).items()
    new = [file for file in data_files(root) if file.name not in large]
    assert len(new) == 3
    assert all(40 * 1024 < file.stat().st_size < 80 * 1024 for file in new)
    assert all(pq.read_metadata(file).num_row_groups == 1 for file in new)


def test_partitions_and_where_limit_the_work_and_the_listing(spark, layout, name):
    root = make_table(spark, name, partitions=4)

    with Steps(methods=["list", "files"]) as steps:
        report = layout.compact(name, partitions=[{"P": "01"}, {"p": 2}], where="p != 2")

    assert [item.partition for item in report.compacted] == ["p=1"]
    assert not [call for call in steps.calls if call.endswith(("p=0", "p=2", "p=3"))]
    assert [len(data_files(root / f"p={p}")) for p in range(4)] == [3, 1, 3, 3]
    assert "No partition matches where='p > 9'" in layout.compact(name, where="p > 9").warnings[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"where": "id = 1"}, "`id` cannot be resolved"),
        ({"where": "p = 1; DROP TABLE t"}, "Syntax error"),
        ({"where": "p IN (SELECT 1)"}, "subquery"),
        ({"where": "reflect('java.lang.String', 'valueOf', p) = '1'"}, "not determined by the partition"),
        ({"where": "p"}, "neither true nor false"),
        ({"partitions": [{"q": 1}]}, "q is not a partition column"),
        ({"partitions": [{"p": "abc"}]}, "'abc' is not a value of p"),
        ({"cluster_by": ["nope"]}, "cluster_by names nope"),
    ],
)
def test_a_wrong_choice_is_refused_with_its_cause(spark, layout, arguments, cause):
    spark.sql("CREATE TABLE IF NOT EXISTS choices (id INT, p INT) USING parquet PARTITIONED BY (p)")
    with pytest.raises(InvalidArgument, match=cause):
        layout.compact("choices", **arguments)


def test_a_dry_run_shows_the_plan_and_writes_nothing(spark, layout, name, tmp_path):
    make_table(spark, name, clause=f"LOCATION '{tmp_path}/t'")
    files = snapshot(tmp_path)

    report = layout.compact(name, dry_run="True")

    assert (report.files_before, report.files_after, report.change_id) == (6, 2, None)
    assert snapshot(tmp_path) == files
    assert not (tmp_path / "_layout").exists()


def test_min_age_spares_a_partition_and_new_files_keep_the_newest_time(spark, layout, name):
    root = make_table(spark, name)
    for age, file in enumerate(data_files(root / "p=0"), 2):
        os.utime(file, (time.time() - age * 3600,) * 2)
    newest = max(file.stat().st_mtime_ns for file in data_files(root / "p=0"))

    report = layout.compact(name, min_age="1h")

    assert [note.name for note in report.skipped] == ["p=1"]
    assert [file.stat().st_mtime_ns for file in data_files(root / "p=0")] == [newest]


def test_a_byte_budget_goes_where_it_removes_most_files(spark, layout, name):
    root = make_table(spark, name, partitions=1, rows=2000)
    spark.range(0, 6, 1, 6).selectExpr("id", "'v'", "1").write.insertInto(name)
    large = sum(file.stat().st_size for file in data_files(root / "p=0"))

    report = layout.compact(name, max_bytes=large)

    assert [item.partition for item in report.compacted] == ["p=1"]
    assert ([note.name for note in report.remaining], report.bytes_remaining) == (["p=0"], large)


def test_a_table_of_many_batches_is_planned_a_round_at_a_time(spark, layout, name, monkeypatch):
    monkeypatch.setattr(compaction, "MAX_BATCH_FILES", 10)  # One partition's files, with room to spare.
    root = make_table(spark, name, partitions=3, files=6)
    rows, size = read(spark, name), max(sum(f.stat().st_size for f in data_files(root / f"p={p}")) for p in range(3))

    first = layout.compact(name, max_bytes=2 * size)
    second = layout.compact(name)

    assert (first.files_before, first.files_after, first.partitions_remaining) == (18, 8, 1)
    assert (first.bytes_remaining, first.bytes_after) == (second.bytes_rewritten, second.bytes_before)
    assert [(band.from_size, band.files) for band in second.histogram_after] == [(0, 3)]
    assert (len(data_files(root)), read(spark, name)) == (3, rows)


def test_work_that_fails_counts_against_the_budget(spark, layout, name, monkeypatch):
    monkeypatch.setattr(compaction, "MAX_BATCH_PARTITIONS", 1)
    make_table(spark, name, partitions=3)
    monkeypatch.setattr("airflow_provider_layout.tables.plain.rewriting.name_outputs", lambda *_: fail())
    with pytest.raises(LayoutError) as raised:
        layout.compact(name, max_duration="1ms")
    assert (raised.value.report.partitions_failed, raised.value.report.partitions_remaining) == (1, 2)


def test_a_time_budget_stops_between_batches(spark, layout, name, monkeypatch):
    monkeypatch.setattr(compaction, "MAX_BATCH_PARTITIONS", 1)
    make_table(spark, name, partitions=3)

    report = layout.compact(name, max_duration="1ms")

    assert (report.partitions_compacted, report.partitions_remaining) == (1, 2)
    assert layout.compact(name).partitions_compacted == 2


@pytest.mark.parametrize("target", ["60KB", "256MB"])
def test_cluster_by_gives_each_file_its_own_sorted_range_once(spark, layout, name, target):
    spark.sql(f"CREATE TABLE {name} (k BIGINT, h STRING) USING parquet")
    spark.range(0, 4000, 1, 4).selectExpr("xxhash64(id)", "md5(string(id))").write.insertInto(name)
    before = read(spark, name)

    layout.compact(name, cluster_by=["K"], target_file_size=target)

    assert read(spark, name) == before
    keys = sorted(pq.read_table(file)["k"].to_pylist() for file in data_files(root_of(spark, name)))
    assert len(keys) == (3 if target == "60KB" else 1)
    assert [key for file in keys for key in file] == sorted(key for file in keys for key in file)
    assert layout.compact(name, cluster_by="k", target_file_size=target).change_id is None


@pytest.mark.parametrize("using", ["parquet", "orc"])
def test_one_bad_partition_fails_the_run_after_the_others_are_done(spark, layout, name, using):
    root = make_table(spark, name, using=using, partitions=3, rows=5000)
    victim = data_files(root / "p=1")[0]
    with victim.open("r+b") as stream:
        stream.seek(4)
        stream.write(b"\xff" * (victim.stat().st_size // 2))
    victim.with_name(f".{victim.name}.crc").unlink()
    damaged = snapshot(root / "p=1")

    with pytest.raises(LayoutError, match="1 partition failed; p=1") as raised:
        layout.compact(name)

    assert [item.partition for item in raised.value.report.compacted] == ["p=0", "p=2"]
    assert victim.name in raised.value.report.failed[0].reason
    assert snapshot(root / "p=1") == damaged


@pytest.mark.parametrize("partitions", [0, 2])
def test_the_metastore_keeps_true_sizes_and_all_else(spark, layout, name, partitions):
    root = make_table(spark, name, partitions=partitions, clause="COMMENT 'c' TBLPROPERTIES ('team' = 'ops')")
    if partitions:
        spark.sql(f"ANALYZE TABLE {name} PARTITION (p) COMPUTE STATISTICS")
    spark.sql(f"ANALYZE TABLE {name} COMPUTE STATISTICS")

    def described(clause=""):
        return dict(row[:2] for row in spark.sql(f"DESCRIBE EXTENDED {name} {clause}").collect())

    def size(directory):
        return sum(file.stat().st_size for file in data_files(directory))

    before = described()
    change = layout.compact(name).change_id

    assert described() == before | {"Statistics": f"{size(root)} bytes, {12 * max(partitions, 1)} rows"}
    if partitions:
        partition = described("PARTITION (p = 1)")
        assert partition["Partition Statistics"] == f"{size(root / 'p=1')} bytes, 12 rows"
        assert "numFiles=1" in partition["Partition Parameters"]
    layout.restore(name, change)
    assert described() == before


def test_new_files_and_backups_are_as_closed_as_the_old(spark, layout, name):
    root = make_table(spark, name)
    root.chmod(0o750)
    (root / "p=0").chmod(0o700)
    for file in data_files(root):
        file.chmod(0o640)
        if os.geteuid() == 0:
            os.chown(file, 1234, 4321)
    access = {(file.stat().st_mode, file.stat().st_uid, file.stat().st_gid) for file in data_files(root)}

    layout.compact(name)

    assert {(file.stat().st_mode, file.stat().st_uid, file.stat().st_gid) for file in data_files(root)} == access
    assert work_dir(root).stat().st_mode & 0o777 == 0o750
    assert [path.stat().st_mode & 0o777 for path in work_dir(root).glob("backup/*/*/p=0")] == [0o700]


def test_a_custom_location_is_used_once_however_many_partitions_share_it(spark, layout, name, tmp_path):
    root = make_table(spark, name, partitions=1)
    (root / "p=0").rename(elsewhere := tmp_path / "else where")
    spark.sql(f"ALTER TABLE {name} PARTITION (p = 0) SET LOCATION '{elsewhere}'")
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (p = 1) LOCATION 'file://{elsewhere}/'")
    before = read(spark, name)

    report = layout.compact(name)

    assert (report.files_before, len(data_files(elsewhere))) == (3, 1)
    assert read(spark, name) == before
    assert not (root / "p=0").exists()


@pytest.mark.parametrize("using", ["parquet", "orc"])
def test_odd_names_are_names_and_never_sql_or_globs(spark, layout, name, tmp_path, using):
    values = ["a b", "it's", '"q"', "`", "a.b", "100%", "%41", "*", "[x]", "{a,b}", "a/b=c", "x' OR '1'='1", None]
    if os.fsencode("é") == "é".encode():
        values.append("țară 国")
    spark.sql(
        f"CREATE TABLE {name} (`a b.``c'` INT, `Țară` INT, `Part Key` STRING) USING {using}"
        f" PARTITIONED BY (`Part Key`) LOCATION '{tmp_path}/t a%20b'"
    )
    rows = spark.createDataFrame([(n, -n, value) for n in range(2) for value in values], "a INT, b INT, p STRING")
    rows.write.insertInto(name)
    before = read(spark, name)

    assert layout.compact(name, partitions=[{"part key": "*"}, {"Part Key": None}]).partitions_compacted == 2
    assert layout.compact(name, where="`Part Key` = '%41'").partitions_compacted == 1
    assert layout.compact(name, cluster_by=["a b.`c'"]).partitions_compacted == len(values)

    assert read(spark, name) == before
    assert len(data_files(tmp_path / "t a%20b")) == len(values)


def test_storage_that_pyarrow_cannot_open_goes_through_spark(spark, layout, tmp_path, tmp_path_factory):
    root = tmp_path / "t"
    spark.range(0, 12, 1, 3).selectExpr("id", "id % 2 AS p").write.partitionBy("p").parquet(str(root))
    before, files = read(spark, root), [file.name for file in data_files(root)]
    uri = f"viewfs://test/mount/{root.relative_to(tmp_path_factory.getbasetemp())}"

    report = layout.compact(uri)

    assert [(rewrite.path, rewrite.reason) for rewrite in report.rewrites] == [
        ("spark", "pyarrow cannot open viewfs: locations")
    ]
    assert (read(spark, root), len(data_files(root))) == (before, 2)
    layout.restore(uri, report.change_id)
    assert [file.name for file in data_files(root)] == files


def test_a_work_dir_serves_tables_of_the_same_name_and_must_lie_outside(spark, tmp_path):
    for database in "ab":
        spark.range(0, 4, 1, 2).write.parquet(str(tmp_path / database / "t"))
    layout = Layout(spark, work_dir=str(tmp_path / "work"))

    changes = [layout.compact(str(tmp_path / database / "t")).change_id for database in "ab"]

    assert [entry.change_id for entry in layout.history(str(tmp_path / "a/t")).changes] == changes[:1]
    assert not list(tmp_path.rglob("_layout"))
    with pytest.raises(LayoutError, match="inside the table"):
        Layout(spark, work_dir=str(tmp_path / "a/t/_work")).compact(str(tmp_path / "a/t"))
    with pytest.raises(LayoutError, match=r"cannot be made.*Give work_dir"):
        Layout(spark, work_dir=str(tmp_path / "no/such/place")).compact(str(tmp_path / "a/t"))


def test_rows_stay_behind_a_closed_directory_above_the_table_and_apart_by_mode(spark, tmp_path):
    spark.range(0, 8, 1, 4).write.parquet(str(root := tmp_path / "closed/t"))
    root.parent.chmod(0o700)
    for file in data_files(root)[:2]:
        file.chmod(0o600)
    scratch = []

    with at("copy_access /scratch/", lambda: scratch.extend(p.stat().st_mode for p in tmp_path.rglob("scratch"))):
        Layout(spark, work_dir=str(tmp_path / "work")).compact(str(root))

    assert [mode & 0o777 for mode in scratch] == [0o700]
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("work/*/backup/*/*")] == [0o700]
    assert sorted(file.stat().st_mode & 0o777 for file in data_files(root)) == [0o600, 0o644]
