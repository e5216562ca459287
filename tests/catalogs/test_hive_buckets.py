"""Buckets that only the metastore's raw records show, as Hive's ALTER TABLE leaves them."""

from pathlib import Path

import pytest

from airflow_provider_layout.catalogs.spark.catalog import SparkCatalog
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.table import BucketSpec
from airflow_provider_layout.planning.formats import looks_bucketed
from tests.catalogs.hive import Hive
from tests.partitioned import fill, land, reasons
from tests.support import data_files, make_table, snapshot

SERDE = "hive OPTIONS (fileFormat 'parquet')"


@pytest.mark.core
def test_a_data_source_table_that_hive_clustered_later_keeps_its_files(spark, layout, name):
    root = make_table(spark, name, using="parquet", partitions=0, files=2)
    Hive(spark, name).cluster_by(2, "id")
    before = snapshot(root)

    with pytest.raises(Refused, match="data source table"):
        layout.compact(name)
    with pytest.raises(Refused, match="into"):
        layout.rebucket(name, bucket_by="id", num_buckets=4)
    assert (snapshot(root), SparkCatalog(spark).table(name).buckets.bucket_by) == (before, ("id",))


def test_the_raw_record_outranks_what_spark_noted_when_it_made_a_serde_table(spark, name):
    spark.sql(f"CREATE TABLE {name} (Id BIGINT, v STRING) CLUSTERED BY (v) INTO 8 BUCKETS STORED AS PARQUET")
    hive, catalog = Hive(spark, name), SparkCatalog(spark)
    hive.cluster_by(2, "id")
    assert catalog.table(name).buckets == BucketSpec(2, ("Id",), hashing="hive1")
    for count in (-1, 0, 1):  # Some writers give an unbucketed table a count, and no columns.
        hive.cluster_by(count)
        assert catalog.table(name).buckets is None


@pytest.mark.core
def test_a_partition_that_keeps_the_buckets_that_its_table_lost_is_named_and_the_rest_compacted(spark, layout, name):
    root, hive = fill(spark, name, "p INT", "p=0", using=SERDE), Hive(spark, name)
    for partition, count, columns in ((1, 2, ["id"]), (2, -1, [])):
        hive.cluster_by(count, *columns)
        spark.sql(f"ALTER TABLE {name} ADD PARTITION (p = {partition})")
    for partition in range(3):
        land(root / f"p={partition}", 10, 11)
    catalog, before = SparkCatalog(spark), snapshot(root / "p=1")
    found = {partition.name: partition.buckets for partition in catalog.partitions(catalog.table(name))}
    assert found == {"p=0": None, "p=1": BucketSpec(2, ("id",), hashing="hive1"), "p=2": None}

    report = layout.compact(name)

    assert "bucket" in reasons(report.skipped)["p=1"]
    assert (snapshot(root / "p=1"), [len(data_files(root / path)) for path in ("p=0", "p=2")]) == (before, [1, 1])
    assert layout.inspect(name).tables[0].excess_files == 0


def test_a_compaction_that_did_not_see_hives_buckets_can_be_undone(spark, layout, name):
    root = make_table(spark, name, using=SERDE, partitions=0, files=2)
    old, change = snapshot(root), layout.compact(name).change_id
    Hive(spark, name).cluster_by(2, "id")

    layout.restore(name, change)

    assert snapshot(root) == old


@pytest.mark.parametrize(
    ("file", "bucketed"),
    [
        ("000001_0_087740ee-1575-4b2d-af0b-5ea358a662a3_20240101_220925_00014_danzx", True),
        ("20240101_220925_00014_danzx_bucket-00001", True),
        ("20240101_220925_00014_danzx_bucket-00001.gz", True),
        ("20240101_220917_00003_danzx_20e29c19-8f7c-4522-8095-328b6f5e85aa", False),
    ],
)
def test_the_bucket_files_of_trino_presto_and_athena_are_known_by_name(file, bucketed):
    assert looks_bucketed([file]) == bucketed


@pytest.mark.core
@pytest.mark.parametrize("stored_as", ["PARQUET", "ORC"])
def test_sparks_shuffle_keeps_hives_hash_and_spark_then_writes_the_new_buckets(
    spark, layout, name, monkeypatch, stored_as
):
    monkeypatch.setattr("airflow_provider_layout.model.rewriting.MAX_ARROW_SHUFFLE_BYTES", 0)
    buckets = "CLUSTERED BY (Id) SORTED BY (Id) INTO 2 BUCKETS"
    spark.sql(f"CREATE TABLE {name} (Id INT, p INT) PARTITIONED BY (p) {buckets} STORED AS {stored_as}")
    spark.sql(f"INSERT INTO {name} SELECT int(id), 0 FROM range(0, 12, 1, 1) WHERE id % 3 > 0")
    root, as_hive = Path(SparkCatalog(spark).table(name).location.removeprefix("file:")), spark.newSession()

    report = layout.rebucket(name, num_buckets=3)
    spark.sql(f"INSERT INTO {name} SELECT int(id), 1 FROM range(0, 12, 1, 1)")

    # In version 1 a small int is in the bucket of its remainder.
    found = spark.sql(f"SELECT Id % 3, input_file_name() FROM {name}").collect()
    assert [bucket for bucket, _ in found] == [int(file.rpartition("/")[2].partition("_")[0]) for _, file in found]
    assert (len(found), len({file for _, file in found})) == (20, 5)
    assert (report.engine, report.rewrites[0].path) in (("spark", "spark"), ("local", "pyarrow"))
    # The empty bucket has a file, which Hive's own readers take too.
    assert [path.name[:6] for path in sorted(data_files(root / "p=0"))] == ["000000", "000001", "000002"]
    for converted in ("spark.sql.hive.convertMetastoreParquet", "spark.sql.hive.convertMetastoreOrc"):
        as_hive.conf.set(converted, "false")
    assert sorted(row.Id for row in as_hive.table(name).where("p = 0").collect()) == [1, 2, 4, 5, 7, 8, 10, 11]
    hive = Hive(spark, name)
    storages = [record["sd"] for record in (hive.table(), *hive.partitions())]
    assert [(sd["numBuckets"], sd["bucketCols"], len(sd["sortCols"])) for sd in storages] == [(3, ["id"], 1)] * 3
    assert layout.check_copartitioning([name, name], join_keys="id").summary.endswith("every row is in its bucket.")
