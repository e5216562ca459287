import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.model.table import BucketSpec
from airflow_provider_layout.spark import session
from tests.cluster.iceberg.support import MERGE_ON_READ, just_before

AS_STORED = {
    "spark.sql.sources.v2.bucketing.enabled": "true",
    "spark.sql.iceberg.planning.preserve-data-grouping": "true",
}


def shuffles(spark, left, right, settings=AS_STORED):
    """By Spark's own plan."""
    with session.settings(spark, {"spark.sql.autoBroadcastJoinThreshold": "-1", **settings}):
        return "Exchange" in spark.sql(f"EXPLAIN SELECT * FROM {left} a JOIN {right} b USING (id)").first()[0]


def kinds(report):
    return [finding.kind for finding in report.findings if finding.severity != "note"]


def test_the_check_names_the_rebucket_that_takes_the_shuffle_away(make, spark, layout, direct):
    large, small = make("bucket(4, id)", 1, rows=400), make("bucket(3, id)", 1, MERGE_ON_READ, rows=40)
    small.sql("DELETE FROM {t} WHERE id = 3")
    names, rows, files = [large.name, small.name], small.rows(), small.files()

    report = layout.check_copartitioning(names, join_keys="id", join_conf=AS_STORED, verify="metadata")
    assert (kinds(report), shuffles(spark, large.full, small.full)) == (["count"], True)
    assert all(side.shuffled for side in report.sides)
    assert any(side.broadcast for side in report.sides)
    assert f"rebucket {small.name} --num-buckets 4 --bucket-by id" in report.findings[0].command

    foreseen = direct.rebucket(small.name, like=large.name, dry_run=True)
    assert (foreseen.way, foreseen.files_rewritten, foreseen.engine) == ("shuffle", 3, "spark")
    change = layout.rebucket(small.name, like=large.name, sort_by="v")
    assert (change.after.num_buckets, change.state.buckets.sort_by, small.rows()) == (4, ("v",), rows)
    assert all((found := pq.read_table(path)["v"].to_pylist()) == sorted(found) for path in small.files())
    assert direct.rebucket(small.name, num_buckets=4).way == "none"

    report = layout.check_copartitioning(names, join_keys="id", join_conf=AS_STORED)
    assert (report.ok, report.warnings, shuffles(spark, large.full, small.full)) == (True, (), False)
    assert [(found.num_buckets, found.rows) for found in report.layouts] == [(4, 400), (4, 39)]

    small.sql("ALTER TABLE {t} SET TBLPROPERTIES ('write.upsert.enabled' = 'true')")
    with pytest.raises(Refused, match="equality deletes"):
        layout.restore(small.name, change.change_id)
    small.sql("ALTER TABLE {t} UNSET TBLPROPERTIES ('write.upsert.enabled')")
    assert layout.restore(small.name, change.change_id).state.buckets == foreseen.before
    assert (small.rows(), small.files()) == (rows, files)


def test_the_check_finds_the_settings_that_a_job_lacks(make, spark, on_spark):
    left, right = make("bucket(2, id)", 1), make("bucket(2, id)", 1)
    report = on_spark.check_copartitioning([left.name, right.name], join_keys="id", verify="names")
    assert (kinds(report), shuffles(spark, left.full, right.full, {})) == (["settings"], True)
    assert not shuffles(spark, left.full, right.full, report.findings[0].settings)
    assert on_spark.check_copartitioning(
        [left.name, right.name], join_keys="id", verify="metadata", accept_broadcast=True
    ).ok

    plain = f"{left.name}_plain"
    spark.sql(f"CREATE TABLE {plain} (id BIGINT) USING parquet CLUSTERED BY (id) INTO 2 BUCKETS")
    report = on_spark.check_copartitioning([left.name, plain], join_keys="id", join_conf=AS_STORED, verify="metadata")
    assert (kinds(report), shuffles(spark, left.full, plain)) == (["hashing"], True)


def test_the_check_finds_a_file_in_the_wrong_bucket(make, spark, on_spark):
    table = make("p, bucket(2, id)", 1)
    file = table.java.newScan().planFiles().iterator().next().file()
    p, bucket = (file.partition().get(index) for index in range(2))
    moved = spark._jvm.org.apache.iceberg.DataFiles.builder(table.java.spec()).copy(file)
    table.java.newDelete().deleteFile(file).commit()
    table.java.newAppend().appendFile(moved.withPartitionPath(f"p={p}/id_bucket={1 - bucket}").build()).commit()

    def check(where):
        return on_spark.check_copartitioning([table.name] * 2, join_keys=["p", "id"], where=where, join_conf=AS_STORED)

    report = check(f"p = {p}")
    assert (kinds(report)[0], report.findings[0].files) == ("misplaced_rows", (file.location(),))
    assert "misplaced_rows" not in kinds(check(f"p = {1 - p}"))


def test_a_rebucket_that_a_delete_interrupts_is_finished_by_the_next(make, on_spark, direct):
    table, rows = make("p", 1, MERGE_ON_READ), []

    def delete():
        table.sql("DELETE FROM {t} WHERE id = 1")
        rows.append(table.rows())

    with just_before("_publish", delete), pytest.raises(LayoutError, match="p=1 was not rewritten"):
        on_spark.rebucket(table.name, num_buckets=2, bucket_by="id")
    assert [table.rows()] == rows
    assert "earlier_spec" in [finding.kind for finding in direct.inspect(table.name).tables[0].advice]

    report = on_spark.rebucket(table.name)
    assert (report.way, report.files_rewritten, report.after) == ("mend", 1, BucketSpec(2, ("id",), hashing="iceberg"))
    assert ([table.rows()], len(table.rows("DISTINCT _spec_id"))) == (rows, 1)


@pytest.mark.parametrize(
    ("properties", "arguments", "cause"),
    [
        ({"write.upsert.enabled": "true"}, {}, "equality deletes"),
        ({"format-version": "1"}, {}, "version 1"),
        ({}, {"bucket_by": ["id", "v"]}, "takes one column"),
        ({}, {"into": "default.copy"}, "in place"),
    ],
)
def test_a_rebucket_that_is_unsafe_or_impossible_is_refused(make, on_spark, properties, arguments, cause):
    table = make("bucket(2, id)", 0, properties)
    with pytest.raises(Refused, match=cause):
        on_spark.rebucket(table.name, num_buckets=4, **arguments)
    assert table.java.specs().size() == 1
