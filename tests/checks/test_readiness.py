"""Whether partitions are ready to be read."""

import os
import shutil
import time

import pytest

from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.model.table import REBUCKETING
from tests.checks.support import kinds
from tests.support import data_files, make_table, root_of


def test_a_directory_is_ready_once_it_is_registered_and_holds_rows(spark, layout, name):
    assert kinds(layout.check_partitions(name, "p=7")) == ["no_table"]
    root = make_table(spark, name)
    spark.table(name).drop("p").limit(0).write.parquet(str(root / "p=7"))
    assert kinds(layout.check_partitions(name, ["p=0", "p=7"])) == ["not_registered"]
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (p = 7) PARTITION (p = 8)")
    assert kinds(layout.check_partitions(name, ["p=7", "p=8"])) == ["no_data"] * 2

    shutil.copy(data_files(root / "p=0")[0], root / "p=7")
    report = layout.check_partitions(name, [{"P": "07"}])

    assert (report.ok, [(state.partition, state.files) for state in report.partitions]) == (True, [("p=7", 2)])


def test_a_partition_is_not_ready_during_a_swap_or_a_rebucket(spark, layout, name):
    (make_table(spark, name) / "p=1/LAYOUT-SWAP-IN-PROGRESS-c1.parquet").write_text("A swap is under way.")
    assert [kinds(layout.check_partitions(name, spec)) for spec in ("p=0", "p=1")] == [[], ["swapping"]]
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('{REBUCKETING}' = 'c2')")
    assert kinds(layout.check_partitions(name, "p=0")) == ["rebucketing"]


def test_the_advised_compaction_leaves_one_small_file(spark, layout, name):
    directory = make_table(spark, name, files=1) / "p=0"
    # No compaction takes it for worth rewriting beside a tiny file, unless it is told to.
    spark.range(0, 2000, 1, 1).selectExpr("id", "sha2(string(id), 256)", "0").write.insertInto(name)
    large = max(data_files(directory), key=lambda path: path.stat().st_size)
    large.rename(directory / "part-20240101-000000-abcdef-1-0.c000.snappy.parquet")
    assert layout.compact(name, partitions="p=0").change_id is None

    [finding] = layout.check_partitions(name, "p=0", max_small_files=1).findings

    assert finding.command.endswith("--partitions p=0 --min-input-files 2")
    layout.compact(name, partitions="p=0", min_input_files=2)
    assert layout.check_partitions(name, "p=0", max_small_files=1).ok


def test_each_further_condition_holds_it_back_until_it_is_met(spark, layout, name):
    directory = make_table(spark, name, files=3) / "p=0"

    def check(max_small_files=2):
        return kinds(
            layout.check_partitions(name, "p=0", success_file="_SUCCESS", min_age="1h", max_small_files=max_small_files)
        )

    assert check() == ["no_success_file", "too_recent", "small_files"]
    (directory / "_SUCCESS").touch()
    for path in data_files(directory)[1:]:
        os.utime(path, (0, time.time() - 3700))
    assert check() == ["too_recent", "small_files"]
    os.utime(data_files(directory)[0], (0, time.time() - 3700))
    assert (check(), check(max_small_files=3)) == (["small_files"], [])


@pytest.mark.parametrize("using", ["USING parquet", "STORED AS TEXTFILE"])
def test_values_are_data_and_a_partial_spec_means_all_that_match(spark, layout, name, using, tmp_path):
    odd = "it's a/b=${x} \\ 100% [*]"
    spark.sql(f"CREATE TABLE {name} (id INT, d DATE, s STRING) {using} PARTITIONED BY (d, s)")
    rows = spark.sql("SELECT 1, date'2024-01-01', :odd UNION ALL SELECT 2, null, 'x'", {"odd": "-"})
    rows.replace("-", odd).write.insertInto(name)
    specs = [{"d": "2024-01-01", "s": odd}, {"d": None}]
    assert layout.check_partitions(name, specs).partitions_ready == 2

    spark.sql(f"ALTER TABLE {name} ADD PARTITION (d = '2024-01-01', s = 'y') LOCATION '{tmp_path}/custom'")
    report = layout.check_partitions(name, "d=2024-01-01")
    assert (kinds(report), report.partitions_ready, report.partitions_unready) == (["no_data"], 1, 1)
    (tmp_path / "custom").mkdir(exist_ok=True)
    shutil.copy(data_files(root_of(spark, name))[0], tmp_path / "custom")
    assert layout.check_partitions(name, "d=2024-01-01").ok


@pytest.mark.parametrize(
    ("using", "options"), [("parquet", {}), ("orc", {}), ("csv", {"header": "true"}), ("json", {})], ids=str
)
def test_a_file_with_only_a_schema_is_no_data_and_a_damaged_one_is_named(spark, layout, name, using, options):
    clause = "OPTIONS (header 'true')" if options else ""
    spark.sql(f"CREATE TABLE {name} (id BIGINT, p STRING) USING {using} {clause} PARTITIONED BY (p)")
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (p = 'empty') PARTITION (p = 'filled') PARTITION (p = 'cut')")
    root = root_of(spark, name)
    for value, rows in (("empty", 0), ("filled", 1)):
        spark.range(0, rows, 1, 1).write.save(str(root / f"p={value}"), using, "append", **options)
    assert [kinds(layout.check_partitions(name, spec)) for spec in ("p=empty", "p=filled")] == [["no_data"], []]

    if using in ("parquet", "orc"):
        (root / "p=cut/part-0").write_bytes(data_files(root / "p=filled")[0].read_bytes()[:-9])
        assert kinds(layout.check_partitions(name, "p=cut")) == ["unreadable"]


def test_two_spellings_of_a_value_are_one_partition_and_hidden_files_are_not_in_it(spark, layout, name):
    root = make_table(spark, name, files=1)
    shutil.copytree(root / "p=0", root / "p=01")
    spark.sql(f"MSCK REPAIR TABLE {name}")
    shutil.copytree(root / "p=0", root / "p=1/_temporary")
    shutil.copytree(root / "p=0", root / "p=1/below")
    (root / "p=1/empty.parquet").touch()
    assert [(state.partition, state.files) for state in layout.check_partitions(name, "p=1").partitions] == [("p=1", 3)]


def test_a_table_that_was_never_repaired_has_nothing_registered(spark, layout, name, tmp_path):
    spark.range(1).write.parquet(str(tmp_path / "p=1"))
    spark.sql(f"CREATE TABLE {name} USING parquet LOCATION '{tmp_path}'")
    [finding] = layout.check_partitions(name, "p=1").findings
    assert (finding.kind, finding.command) == ("not_registered", f"airflow-layout repair {name}")


def hourly(spark, name, path):
    """Three registered hours of one day, and one of the next."""
    spark.sql(f"CREATE TABLE {name} (id INT, dt STRING, h INT) USING parquet PARTITIONED BY (dt, h) LOCATION '{path}'")
    spark.sql(f"MSCK REPAIR TABLE {name}")
    spark.sql(f"INSERT INTO {name} VALUES (1, 'a', 0), (1, 'a', 1), (1, 'a', 2), (1, 'b', 0)")


def test_a_day_is_not_ready_with_too_few_hours_or_an_unregistered_one(spark, layout, name, tmp_path):
    hourly(spark, name, tmp_path)
    (tmp_path / "dt=a/h=9").mkdir()
    for never_registered in ("dt=a/h=x", "dt=a/h=01", "dt=c/h=0"):
        shutil.copytree(tmp_path / "dt=a/h=0", tmp_path / never_registered)
    spark.sql(f"ALTER TABLE {name} PARTITION (dt = 'a', h = 2) RENAME TO PARTITION (dt = 'a', h = 5)")

    def causes(*partitions, **more):
        return [finding.cause for finding in layout.check_partitions(name, partitions or None, **more).findings]

    assert causes("dt=a", min_partitions=3) == causes(where="dt < 'c'", min_partitions=4) == []
    assert causes("dt=a", min_partitions=24) == ["only 3 of min_partitions=24 are registered"]
    assert causes("dt=c") == causes(where="dt > 'a'") == causes("h=0") == ["dt=c/h=0 is not registered"]
    assert causes(where="dt = 'z'") == ["no registered partition matches dt = 'z'"]
    shutil.copytree(tmp_path / "dt=a/h=0", tmp_path / "dt=a/h=03")
    assert causes("dt=a") == ["dt=a/h=3 is not registered"]
    assert causes("dt=a", where="h < 2") == []
    layout.repair(name, where="h = 3")
    assert causes("dt=a", min_partitions=4) == []


def test_a_wrong_argument_is_refused(spark, layout, name):
    make_table(spark, name)
    make_table(spark, f"{name}_flat", partitions=0)
    for arguments, said in [
        ({"partitions": []}, "empty"),
        ({"partitions": {"p": ""}}, "empty"),
        ({"partitions": None}, "partitions or where"),
        ({"where": "id > 1"}, "where="),
        ({"partitions": "q=1"}, "not a partition column"),
        ({"partitions": "p=abc"}, "not a value of p"),
        ({"success_file": "../_SUCCESS"}, "not the name of a file"),
        ({"table": f"{name}_flat"}, "no partitions"),
        ({"table": "/data/events"}, "metastore"),
    ]:
        with pytest.raises(InvalidArgument, match=said):
            layout.check_partitions(**{"table": name, "partitions": "p=0"} | arguments)
