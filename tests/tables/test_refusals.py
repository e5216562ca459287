from unittest import mock

import deltalake
import pyarrow as pa
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.catalogs.spark.metastore import Metastore
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.operations import compact
from tests.support import at, data_files, kill, lapsed_leases, make_table, snapshot


def small_files(spark, directory):
    spark.range(0, 8, 1, 2).selectExpr("id", "id % 2 AS p").write.partitionBy("p").parquet(str(directory))


def stream_sink(spark, root):
    small_files(spark, source := root.with_name("source"))
    stream = spark.readStream.schema("id BIGINT, p INT").parquet(str(source)).writeStream.partitionBy("p")
    query = stream.option("checkpointLocation", str(root.with_name("checkpoint"))).trigger(availableNow=True)
    query.start(str(root)).awaitTermination()


def delta(spark, root):
    for _ in range(2):
        deltalake.write_deltalake(root, pa.table({"id": [1], "p": [0]}), partition_by=["p"], mode="append")


def marked(marker):
    def make(spark, root):
        small_files(spark, root)
        (root / marker).parent.mkdir(exist_ok=True)
        (root / marker).write_text("{}")

    return make


@pytest.mark.parametrize(
    ("make", "owner"),
    [
        (stream_sink, "sink of a Spark stream"),
        (marked("metadata/00001-a.metadata.json"), "Iceberg"),
        (marked(".hoodie/hoodie.properties"), "Hudi"),
        (marked("p=0/_committed_123"), "Databricks"),
        (marked("p=0/delta_0000001_0000001_0000/bucket_00000"), "Hive ACID"),
    ],
)
def test_another_formats_files_are_refused_by_path_by_subdirectory_and_by_name(
    spark, layout, name, tmp_path, make, owner
):
    make(spark, root := tmp_path / "t")
    spark.sql(f"CREATE TABLE {name} (id BIGINT) USING parquet LOCATION '{root}/p=0'")
    files = snapshot(root)

    for table in (str(root), f"file://{root}/p=0", name):
        with pytest.raises(Refused, match=owner):
            layout.compact(table)

    assert snapshot(root) == files


HIVES = "TABLE {} (a INT) CLUSTERED BY (a) INTO 2 BUCKETS STORED AS ORC"


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("TABLE {} (a INT) CLUSTERED BY (a) INTO 2 BUCKETS STORED AS ORC TBLPROPERTIES (transactional = true)", "ACID"),
        (f"{HIVES} TBLPROPERTIES (bucketing_version = 3)", "bucketing_version"),
        (f"{HIVES} TBLPROPERTIES (bucketing_format = 'spark')", "bucketing_format"),
        ("TABLE {} (a INT) STORED AS RCFILE", "columnarserde"),
        ("VIEW {} AS SELECT 1 AS a", "view"),
    ],
)
def test_a_table_that_is_not_plain_is_refused_by_name(spark, layout, name, definition, cause):
    spark.sql("CREATE " + definition.format(name))
    with pytest.raises(Refused, match=f"{name}: .*{cause}"):
        layout.compact(name)


@pytest.mark.parametrize(
    ("parameters", "owner"),
    [
        ({"table_type": "ICEBERG"}, "no Iceberg runtime"),
        ({"spark.sql.sources.provider": "delta"}, "(?i)delta table"),
    ],
)
def test_a_table_that_another_format_registered_is_refused(spark, layout, name, parameters, owner):
    spark.sql(f"CREATE TABLE {name} (a INT) STORED AS PARQUET")
    Metastore(spark).edit_table_parameters(*name.split("."), lambda before: before | parameters)
    with pytest.raises(Refused, match=owner):
        layout.compact(name)


def test_a_partition_that_lies_in_another_formats_table_is_refused(spark, layout, name, tmp_path):
    delta(spark, tmp_path / "theirs")
    make_table(spark, name)
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (p = 9) LOCATION '{tmp_path}/theirs/p=0'")
    with pytest.raises(Refused, match="Delta"):
        layout.compact(name)


def test_a_directory_with_a_summary_of_its_files_is_refused(spark, layout, tmp_path):
    marked("_metadata")(spark, tmp_path / "t")
    with pytest.raises(Refused, match="_metadata file lists"):
        layout.compact(str(tmp_path / "t"))


def test_a_path_whose_files_carry_bucket_ids_is_refused(spark, layout, name):
    root = make_table(spark, name, clause="CLUSTERED BY (id) INTO 2 BUCKETS")
    for path in (root, root / "p=0"):
        with pytest.raises(Refused, match="Name the table instead"):
            layout.compact(str(path))


def test_a_path_of_hive_buckets_is_refused(spark, layout, tmp_path):
    spark.range(0, 4, 1, 2).write.orc(str(root := tmp_path / "t"))
    for bucket, file in enumerate(data_files(root)):
        file.rename(root / f"00000{bucket}_0")
    with pytest.raises(Refused, match="Name the table instead"):
        layout.compact(str(root))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("default.nope", "no such table"),
        ("nope.nope", "no such table"),
        ("default.t*", "no such table"),
        ("`a b`.`c'; DROP TABLE t`", "no such table"),
        ("iceberg.db.t", "not in Spark's own catalog"),
        ("{tmp}/nope", "no such directory"),
        ("db..t", "neither a name"),
        ("viewfs://user:hunter2@test/mount", "holds a password"),
    ],
)
def test_what_names_no_table_is_refused_and_leaves_nothing_behind(layout, tmp_path, table, cause):
    with pytest.raises(Refused, match=cause) as raised:
        layout.compact(table.format(tmp=tmp_path))
    assert "hunter2" not in str(raised.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.core
@pytest.mark.parametrize("option", ["ignoreCorruptFiles", "ignoremissingfiles"])
def test_a_table_whose_option_defeats_the_fence_is_refused_until_the_remedy_is_followed(spark, layout, name, option):
    make_table(spark, name, partitions=0, files=2, clause=f"OPTIONS ({option} 'TRUE')")
    with pytest.raises(Refused, match=f"the option {option}"):
        layout.rebucket(name, num_buckets=2, bucket_by="id")
    with mock.patch.object(compact, "require_strict_readers"), at("create decision", kill):
        layout.compact(name)
    with lapsed_leases(), pytest.raises(Refused, match=f"the option {option}") as refusal:
        layout.compact(name)

    assert layout.status(name).ok
    spark.sql(refusal.value.remedy.removeprefix("Run ").removesuffix("."))

    assert layout.compact(name, dry_run=True).partitions_compacted == 1


@pytest.mark.core
def test_a_default_that_defeats_the_fence_is_refused_until_the_job_overrides_it(spark, tmp_path):
    small_files(spark, root := tmp_path / "t")
    key, session, defaults = "spark.sql.files.ignoreCorruptFiles", spark.newSession(), spark.sparkContext._conf._jconf
    session.conf.set(key, "true")
    Layout(session).compact(str(root), where="p = 9")  # One session's own setting says nothing of other readers.
    defaults.set(key, "true")
    try:
        with pytest.raises(Refused, match=f"started with {key}"):
            Layout(session).compact(str(root))
        session.conf.set(key, "false")
        Layout(session).compact(str(root), where="p = 9")
    finally:
        defaults.remove(key)
