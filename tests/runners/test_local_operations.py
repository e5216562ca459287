"""Whole operations on the local runner, with Spark's own reading as the judge."""

import math

import pytest

from airflow_provider_layout import Layout, LayoutError
from airflow_provider_layout.engines.spark import SparkEngine
from airflow_provider_layout.formats.arrow import arranging
from airflow_provider_layout.formats.arrow.buckets import Buckets
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.rewriting import NotRewritten
from airflow_provider_layout.runners.local.pool import Pool
from airflow_provider_layout.runners.local.runner import LocalRunner
from airflow_provider_layout.runners.spark.executors import Executors
from airflow_provider_layout.tables.plain.buckets import caches, survey
from airflow_provider_layout.tables.plain.verification import Verifier
from tests.commit.test_damage import backed_up, overwrite, records
from tests.operations.test_rebucket import assert_in_buckets
from tests.support import data_files, make_table, read, root_of, snapshot


@pytest.fixture
def locally(monkeypatch):
    """Spark keeps only the catalog."""
    monkeypatch.setattr(SparkEngine, "runner", lambda self, store, work_dir: LocalRunner(Pool(1), store, work_dir))


def test_a_shuffle_by_keys_of_several_types_gives_sparks_buckets(spark, layout, name, locally):
    spark.sql(f"CREATE TABLE {name} (n BIGINT, t TIMESTAMP, d DECIMAL(25,3), a ARRAY<DOUBLE>) USING parquet")
    values = "id", "timestamp_seconds(id * 99991)", "cast(id / -7 AS decimal(25,3))", "array(id / 3, NULL)"
    spark.range(0, 60, 1, 2).selectExpr(*values).write.insertInto(name)
    rows = read(spark, name)

    report = layout.rebucket(name, num_buckets=5, bucket_by=["t", "d", "a"], sort_by=["n"])

    assert (report.way, [rewrite.path for rewrite in report.rewrites]) == ("shuffle", ["pyarrow"])
    assert (read(spark, name), len(data_files(root_of(spark, name)))) == (rows, 5)
    assert_in_buckets(spark, name, 5, "t", "d", "a", order=["n"])


def test_rows_that_were_routed_wrongly_fail_the_confirmation(spark, layout, name, locally, monkeypatch):
    class Misrouting(Buckets):
        def of(self, piece):
            return super().of(piece)[::-1].copy()

    root = make_table(spark, name, partitions=0, files=1, rows=20)
    files = snapshot(root)
    monkeypatch.setattr(arranging, "Buckets", Misrouting)

    with pytest.raises(LayoutError, match="hash to other buckets"):
        layout.rebucket(name, num_buckets=3, bucket_by=["id"])

    assert snapshot(root) == files


@pytest.mark.parametrize("wait", [None, "writer", "caches"])
def test_a_restore_that_looks_ahead_for_what_needs_spark_verifies_its_backup_again_only_after_a_wait(
    spark, layout, name, locally, monkeypatch, wait
):
    root = make_table(spark, name, partitions=0, files=2, rows=10, clause="CLUSTERED BY (id) INTO 1 BUCKETS")
    old, change = data_files(root), layout.rebucket(name, num_buckets=2).change_id
    is_same, verified = Verifier._is_same, []
    monkeypatch.setattr(Verifier, "_is_same", lambda self, item: verified.append(item.file.name) or is_same(self, item))
    monkeypatch.setattr(SparkEngine, "is_limited", True)
    if wait == "writer":
        look, writers = survey._survey_if_quiet, ["_temporary"]
        monkeypatch.setattr(survey, "_survey_if_quiet", lambda *given: writers.pop() if writers else look(*given))
        monkeypatch.setattr(survey, "_POLL_SECONDS", 0)
    if wait == "caches":
        monkeypatch.setattr(caches, "lapses_at", lambda *_: math.inf)
        monkeypatch.setattr(caches, "wait_if_short", lambda _: None)

    Layout(spark, lease_wait="1m").restore(name, change)

    assert data_files(root) == old
    assert sorted(verified) == sorted(file.name for file in old * (2 if wait else 1))


def test_sparks_runner_gives_its_jvms_a_split_whose_keys_pyarrow_finds_it_cannot_hash(spark, layout, name):
    spark.sql(f"CREATE TABLE {name} (k TIMESTAMP) USING parquet CLUSTERED BY (k) INTO 1 BUCKETS")
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "Europe/Paris")
    session.conf.set("spark.sql.parquet.int96RebaseModeInWrite", "LEGACY")
    session.range(0, 20, 1, 1).selectExpr("timestamp_seconds(id * -999999999)").write.insertInto(name)

    assert layout.rebucket(name, num_buckets=4).way == "split"

    assert_in_buckets(spark, name, 4, "k")


def test_sparks_runner_gives_its_jvms_a_shuffle_of_rows_too_large_for_pyarrow(spark, layout, name, monkeypatch):
    def too_large(self, groups, scratch):
        return [NotRewritten("one of its rows is too large", failed=False)] * len(groups)

    make_table(spark, name, partitions=0, files=1, rows=20)
    monkeypatch.setattr(Executors, "rewrite", too_large)

    layout.rebucket(name, num_buckets=3, bucket_by=["id"])

    assert_in_buckets(spark, name, 3, "id")


def test_parquet_that_only_spark_rewrites_is_verified_and_restored_without_it(spark, layout, tmp_path):
    session, root = spark.newSession(), tmp_path / "t"
    session.conf.set("spark.sql.parquet.compression.codec", "lz4")
    rows = session.range(0, 400, 1, 2).selectExpr("array(id) AS a", "id % 2 AS p")
    rows.write.partitionBy("p").parquet(str(root))
    old, report = data_files(root / "p=0"), layout.compact(str(root))
    assert [rewrite.path for rewrite in report.rewrites] == ["spark"]
    records(root, "checksums")[0].unlink()
    overwrite(backed_up(root), 4, 200)

    with pytest.raises(Refused, match=r"p=1: .* is damaged") as raised:
        Layout().restore(root.as_uri(), report.change_id)

    assert (raised.value.report.restored, data_files(root / "p=0")) == (("p=0",), old)
