"""All of a table's steps in one job, and the plan for many tables."""

import os
import shutil
from datetime import date, timedelta

import pytest

from airflow_provider_layout import LayoutError
from airflow_provider_layout.model.maintenance import PlanRequest
from tests.support import (
    WRITES,
    Steps,
    at,
    data_files,
    fail,
    fences,
    kill,
    lapsed_leases,
    make_table,
    read,
    root_of,
    snapshot,
    work_dir,
)


def daily(spark, name, path, ages, clause=""):
    """An external table with two files or more for each age in days."""
    spark.sql(f"CREATE TABLE {name} (id BIGINT, dt DATE) USING parquet PARTITIONED BY (dt) {clause} LOCATION '{path}'")
    spark.sql(f"MSCK REPAIR TABLE {name}")
    days = ", ".join(f"DATE '{date.today() - timedelta(age)}'" for age in ages)
    spark.range(0, 16, 1, 2).selectExpr("id", f"explode(array({days}))").write.insertInto(name)


def ages(spark, name):
    spark.catalog.refreshTable(name)
    return {(date.today() - day).days: rows for day, rows in spark.table(name).groupBy("dt").count().collect()}


@pytest.mark.core
def test_the_steps_run_in_order_and_a_second_run_brings_nothing_back(spark, layout, name, tmp_path):
    daily(spark, name, tmp_path / "t", [1, 2, 200], "CLUSTERED BY (id) INTO 4 BUCKETS")
    spark.sql(f"ALTER TABLE {name} DROP PARTITION (dt = '{date.today() - timedelta(1)}')")
    asked = {"older_than": "90d", "num_buckets": 2}
    untouched = snapshot(tmp_path)

    assert "Would give" in layout.maintain(name, **asked, dry_run=True).summary
    assert snapshot(tmp_path) == untouched
    report = layout.maintain(name, **asked)

    assert [step["operation"] for step in report.steps] == ["repair", "drop_partitions", "rebucket", "compact"]
    assert all(step["change_id"] for step in report.steps)
    assert ages(spark, name) == {1: 16, 2: 16}
    assert (report.after.files, report.after.buckets.num_buckets, report.after.partitions_unregistered) == (4, 2, 0)
    assert (tmp_path / f"t/dt={date.today() - timedelta(200)}").exists()

    with Steps(methods=(*WRITES, "list")) as idle:
        again = layout.maintain(name, **asked)
    assert again.summary == f"{name} needs no maintenance."
    assert ages(spark, name) == {1: 16, 2: 16}
    assert [note["reason"] for note in again.steps[0]["skipped"]] == ["it is past retention"]
    # The root and the two partitions, once each, and no write: not even a lease.
    listed = [call for call in idle.calls if f"{tmp_path}/t" in call]
    assert (len(listed), len(set(listed)), {call.split()[0] for call in idle.calls}) == (3, 3, {"list"})


def test_where_bounds_repair_retention_and_compaction_and_retention_may_be_in_months(spark, layout, name, tmp_path):
    [kept] = spark.sql("SELECT datediff(current_date, add_months(current_date, -13))").first()
    daily(spark, name, tmp_path / "t", [1, 2, kept, kept + 1, 900])
    for age in (3, 800):
        shutil.copytree(
            tmp_path / f"t/dt={date.today() - timedelta(1)}", tmp_path / f"t/dt={date.today() - timedelta(age)}"
        )
    asked = {"where": "dt BETWEEN current_date - 700 AND current_date - 2", "older_than": "13 months"}

    layout.maintain(name, older_than="1000d", repair="none", max_bytes=0)
    layout.maintain(name, **asked, max_duration="1h")

    assert ages(spark, name) == dict.fromkeys([1, 2, 3, kept, 900], 16)
    files = {age: len(data_files(tmp_path / f"t/dt={date.today() - timedelta(age)}")) for age in (1, 2, 3, kept, 900)}
    assert files == {1: 2, 2: 1, 3: 1, kept: 1, 900: 2}
    again = layout.maintain(name, **asked)
    assert ([step["operation"] for step in again.steps], again.before.retention) == (["repair"], "13 months")
    assert layout.inspect(name).tables[0].retention is None


def test_what_a_repair_registers_is_compacted_in_the_same_run_and_clustering_needs_no_small_files(spark, layout, name):
    root = make_table(spark, name, partitions=1)
    shutil.copytree(root / "p=0", root / "p=1")
    layout.compact(name)

    assert layout.maintain(name).after.files == 2
    assert layout.maintain(name, cluster_by="v").steps[-1]["partitions_compacted"] == 2
    assert [step["operation"] for step in layout.maintain(name, cluster_by="v").steps] == ["repair"]


def test_a_partition_that_cannot_be_listed_fails_the_run_after_the_others_are_done(spark, layout, name):
    root = make_table(spark, name)
    with Steps(lambda _, call: call.endswith(f"{root}/p=0") and fail(), methods=("list",)):  # noqa: SIM117
        with pytest.raises(LayoutError, match="p=0: it cannot be listed") as raised:
            layout.maintain(name)
    assert (raised.value.report.before.advice[0].kind, len(data_files(root / "p=1"))) == ("unlisted", 1)
    with Steps(lambda _, call: call.endswith(f"{root}/p=0") and fail(), methods=("list",)):
        assert "cannot be listed" in layout.maintain(name, max_bytes=0).warnings[0]


def test_a_link_does_not_bring_back_what_retention_dropped(spark, layout, name, tmp_path):
    spark.sql(f"CREATE TABLE {name} (id INT, dt STRING) USING parquet PARTITIONED BY (dt) LOCATION '{tmp_path}/t'")
    spark.sql(f"INSERT INTO {name} VALUES (1, '2020-01-01'), (2, '{date.today()}')")
    spark.sql(f"MSCK REPAIR TABLE {name}")
    spark.sql(f"ALTER TABLE {name} DROP PARTITION (dt = '2020-01-01')")
    (tmp_path / "t/dt=latest").symlink_to("dt=2020-01-01")

    layout.maintain(name, older_than="90d")

    assert spark.sql(f"SHOW PARTITIONS {name}").collect() == [(f"dt={date.today()}",)]


def test_files_that_were_staged_long_ago_are_deleted_from_a_table_with_no_other_work(spark, layout, name):
    root = make_table(spark, name, partitions=0, files=1)
    layout.rebucket(name, num_buckets=2, bucket_by="id", stage_only=True)
    layout.maintain(name)
    staged = list((work_dir(root) / "staged").rglob("*"))
    assert staged
    for path in staged:
        os.utime(path, (0, 0))
    assert layout.run(PlanRequest.parse({"policy": "p", "rules": {name: {}}})).assignments
    layout.maintain(name)
    assert not list((work_dir(root) / "staged").iterdir())


def test_a_step_that_is_refused_does_not_stop_the_next(spark, layout, name, tmp_path):
    daily(spark, name, tmp_path / "t", [200, 201])
    with pytest.raises(LayoutError, match=r"drop_partitions failed: .*all of them") as raised:
        layout.maintain(name, older_than="90d")
    assert (raised.value.retryable, raised.value.report.after.files) == (False, 2)
    assert ages(spark, name) == {200: 16, 201: 16}


def test_a_dead_rebucket_is_finished_first_and_old_backups_expire_last(spark, layout, name):
    root = make_table(spark, name, clause="CLUSTERED BY (id) INTO 4 BUCKETS")
    rows = read(spark, name)
    with at("create decision", kill):
        layout.rebucket(name, num_buckets=2)
    with lapsed_leases():
        report = type(layout)(spark, keep_backups="0").maintain(name)
        again = layout.maintain(name)

    assert (report.steps[0]["operation"], report.after.buckets.num_buckets) == ("recover", 2)
    assert (read(spark, name), fences(root), len(data_files(root))) == (rows, [], report.after.files)
    assert [change for step in again.steps for change in step["expired"]] == [report.steps[-1]["change_id"]]


def test_a_format_that_cannot_be_rewritten_is_still_repaired(spark, layout, name):
    make_table(spark, name, using="hive OPTIONS (fileFormat 'rcfile')")
    report = layout.maintain(name)
    assert [step["operation"] for step in report.steps] == ["repair"]
    assert [warning.startswith("It is not compacted: its format is") for warning in report.warnings] == [True]
    assert "unmergeable" in [advice.kind for advice in report.after.advice]


def test_a_table_with_no_root_is_maintained_all_the_same(spark, layout, name, tmp_path):
    root = make_table(spark, name, partitions=1)
    shutil.move(root / "p=0", tmp_path / "elsewhere")
    spark.sql(f"ALTER TABLE {name} PARTITION (p = 0) SET LOCATION '{tmp_path}/elsewhere'")
    shutil.rmtree(root)
    report = layout.maintain(name, repair="none")
    assert (report.before.advice[0].kind, report.after.files, sum(read(spark, name).values())) == ("no_root", 1, 12)


def test_an_untracked_table_goes_on_showing_every_directory(spark, layout, name):
    spark.conf.set("spark.sql.hive.manageFilesourcePartitions", "false")
    try:
        root = make_table(spark, name)
    finally:
        spark.conf.unset("spark.sql.hive.manageFilesourcePartitions")
    assert layout.maintain(name).after.files == 2
    shutil.copytree(root / "p=0", root / "p=2")
    assert sum(read(spark, name).values()) == 36


def test_the_plan_finds_tables_and_shares_out_the_budget(spark, layout):
    spark.sql("CREATE DATABASE planned")
    for table, files in (("fine", 1), ("bad", 2), ("worse", 8), ("tmp_x", 2), ("x_y", 1), ("fenced", 1)):
        make_table(spark, f"planned.{table}", partitions=0, files=files, rows=2000 // files)
    for table in ("huge", "unasked"):
        make_table(spark, f"planned.{table}", partitions=0, files=1, rows=50_000)
    (root_of(spark, "planned.fenced") / "LAYOUT-SWAP-IN-PROGRESS-20240101-000000-abcdef.parquet").write_text("stray")
    spark.sql("CREATE VIEW planned.seen AS SELECT 1 AS one")
    worse = sum(file.stat().st_size for file in data_files(root_of(spark, "planned.worse")))
    rules = {
        "planned.*": {},
        "planned.x*": {"repair": "none"},
        "planned.*y": {"repair": "sync"},
        "planned.huge": {"num_buckets": 2, "bucket_by": ["id"], "approve_rebucket": True},
        "planned.unasked": {"num_buckets": 2, "bucket_by": ["id"]},
        "planned.absent": {},
        "nowhere.*": {},
    }
    asked = {"policy": "p", "rules": rules, "exclude": ["planned.tmp_*"], "max_bytes": worse + 100}

    plan = layout.run(PlanRequest.parse(asked))

    work = {item.table.partition(".")[2]: item for item in plan.assignments}
    assert list(work) == ["absent", "fenced", "x_y", "worse", "bad", "huge", "unasked"]
    assert [work[table].arguments["max_bytes"] for table in ("worse", "bad")] == [worse, 100]
    huge = data_files(root_of(spark, "planned.huge"))[0].stat().st_size
    assert (work["x_y"].arguments, plan.bytes_planned) == (None, worse + 100 + huge)
    assert "Would give" in work["huge"].rebucket
    assert (work["huge"].rebucket.endswith("on top of max_bytes."), work["unasked"].rebucket) == (True, None)
    assert "differ in repair" in work["x_y"].summary
    assert [note.name for note in plan.skipped] == ["planned.seen"]
    assert [warning[:30] for warning in plan.warnings] == [
        "No table matches nowhere.*.",
        "The rebucket of planned.unaske",
    ]
