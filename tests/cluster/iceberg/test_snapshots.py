import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.catalogs.iceberg.metadata import parse_metadata
from airflow_provider_layout.catalogs.iceberg.spark.version import SparkVersion
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.planning.iceberg import expiry
from tests.cluster.iceberg.support import NO_RETENTION, just_before


def test_a_restore_never_discards_a_write_even_in_its_last_moment(make, on_spark):
    table = make("")
    change = on_spark.compact(table.name).change_id
    with just_before("_publish", table.append, SparkVersion), pytest.raises(Refused, match="discard 1 later write"):
        on_spark.restore(table.name, change)
    assert table.rows().total() == 32
    assert not any(entry.undo for entry in on_spark.history(table.name).changes)


def test_expiry_keeps_to_the_tables_own_retention(make, layout):
    table = make("")
    layout.compact(table.name)
    report = layout.expire_backups(table.name, older_than="0d")
    assert (report.expired, report.engine, len(table.snapshots())) == ((), "local", 2)
    assert "own retention of 120 hours" in report.warnings[0]

    table.sql("ALTER TABLE {t} SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '1', 'gc.enabled' = 'false')")
    assert "gc.enabled" in layout.expire_backups(table.name, older_than="0d").kept[0].reason


def test_expiry_frees_what_no_tag_or_branch_holds(make, layout, direct):
    table = make("", files=1, properties=NO_RETENTION)
    table.sql("ALTER TABLE {t} CREATE TAG first")
    table.append()
    table.sql("ALTER TABLE {t} CREATE BRANCH second")
    table.append(2)
    kept = {ref: table.rows("*", f"VERSION AS OF '{ref}'") for ref in ("first", "second", "main")}
    change = layout.compact(table.name).change_id
    assert layout.expire_backups(table.name).expired == ()

    foreseen = direct.expire_backups(table.name, older_than="0d", dry_run=True)
    report = layout.expire_backups(table.name, older_than="0d")
    assert foreseen.expired == report.expired == (change,)
    assert foreseen.engine == "spark"
    assert (len(table.snapshots()), len(table.stored())) == (3, 3)
    assert {ref: table.rows("*", f"VERSION AS OF '{ref}'") for ref in kept} == kept
    with pytest.raises(Refused, match="has expired"):
        layout.restore(table.name, change)


def test_the_rules_for_a_dry_run_are_icebergs(make, spark):
    table = make("", files=1, properties={"history.expire.min-snapshots-to-keep": "2"})
    for step in range(7):
        table.java.newAppend().commit()
        current, manage = table.java.currentSnapshot().snapshotId(), table.java.manageSnapshots()
        if step == 0:
            manage.createTag("lapsed", current).setMaxRefAgeMs("lapsed", 1).commit()
        elif step == 2:
            manage.createBranch("deep", current).setMinSnapshotsToKeep("deep", 1).commit()
        elif step == 4:
            manage.rollbackTo(table.java.currentSnapshot().parentId()).commit()

    text = spark._jvm.org.apache.iceberg.TableMetadataParser.toJson(table.java.operations().current())
    metadata = parse_metadata(table.name, text)
    now = max(found.time for found in metadata.snapshots.values())
    for cutoff in (found.time for found in metadata.snapshots.values()):
        removed = table.java.expireSnapshots().expireOlderThan(round(cutoff * 1000)).apply()
        assert expiry.due(metadata, cutoff, now) == {removed.get(i).snapshotId() for i in range(removed.size())}


def test_a_maintenance_rebuckets_compacts_and_expires(make, spark, metastore_uri):
    table = make("bucket(2, id)", properties=NO_RETENTION)
    table.append()
    layout = Layout(spark, metastore=metastore_uri, keep_backups="0d")
    rows = table.rows()

    report = layout.maintain(table.name, num_buckets=4)
    assert [step["operation"] for step in report.steps] == ["rebucket", "compact", "expire_backups"]
    assert (table.rows(), table.stored(), report.after.files) == (rows, table.files(), 4)
    again = layout.maintain(table.name, num_buckets=4)
    assert (again.summary, again.engine) == (f"{table.name} needs no maintenance.", "local")


def test_files_that_were_imported_from_elsewhere_are_neither_rewritten_nor_deleted(make, layout, tmp_path):
    table = make("", files=0, properties=NO_RETENTION)
    for number in range(2):
        pq.write_table(pa.table({"id": [number]}), tmp_path / f"{number}.parquet")
    table.sql(f"CALL lake.system.add_files('{table.name}', '`parquet`.`{tmp_path}`')")

    assert layout.compact(table.name).files_left_alone == 2
    with pytest.raises(Refused, match="may also be another table's"):
        layout.rebucket(table.name, num_buckets=2, bucket_by="id")
    table.sql("TRUNCATE TABLE {t}")
    assert "may be another table's" in layout.expire_backups(table.name, older_than="0d").kept[0].reason
    assert len(list(tmp_path.glob("*.parquet"))) == 2
