import dataclasses
from unittest import mock

import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.catalogs.iceberg.spark.rewriting import SparkRewriter
from airflow_provider_layout.model.errors import InvalidArgument, LayoutError, Refused
from tests.cluster.iceberg.support import MERGE_ON_READ, just_before


def test_a_compaction_keeps_the_rows_and_is_undone(make, layout, direct):
    table = make()
    rows, files, properties = table.rows(), table.files(), table.java.properties().toString()

    [found] = direct.inspect(table.name).tables
    assert (found.format, found.partitions, found.files, found.excess_files) == ("iceberg", 2, 6, 4)
    foreseen = direct.compact(table.name, dry_run=True)
    assert (foreseen.files_after, foreseen.engine) == (2, "spark")
    with pytest.raises(Refused, match="needs Spark"):
        direct.compact(table.name)

    report = layout.compact(table.name)
    assert (report.files_before, report.files_after, report.rows_rewritten, report.state.files) == (6, 2, 24, 2)
    assert (table.rows(), len(table.files()), table.java.properties().toString()) == (rows, 2, properties)
    assert all(path.exists() for path in files)
    assert direct.compact(table.name).change_id is None
    assert [entry.operation for entry in direct.history(table.name).changes] == ["compact", "append"]

    assert layout.restore(table.name, report.change_id).files_restored == 6
    assert (table.rows(), table.files()) == (rows, files)


@pytest.mark.parametrize(("version", "file_format"), [("2", "orc"), ("3", "parquet")])
def test_deleted_rows_stay_deleted_and_changed_columns_keep_their_values(make, on_spark, version, file_format):
    table = make(properties={"format-version": version, "write.format.default": file_format, **MERGE_ON_READ})
    table.sql("DELETE FROM {t} WHERE id IN (1, 2, 10)")
    table.sql("ALTER TABLE {t} RENAME COLUMN v TO w")
    table.sql("ALTER TABLE {t} ADD COLUMN v STRING")
    columns = "*, _row_id, _last_updated_sequence_number" if version == "3" else "*"
    rows = table.rows(columns)

    assert on_spark.compact(table.name).rows_rewritten == 21
    assert (table.rows(columns), len(table.files())) == (rows, 2)


def test_other_writers_win(make, on_spark):
    table, rows = make(properties=MERGE_ON_READ), []

    def write():
        table.append()
        table.sql("DELETE FROM {t} WHERE id = 1")
        rows.append(table.rows())

    with just_before("_publish", write):
        report = on_spark.compact(table.name)

    assert ([item.partition for item in report.compacted], [note.name for note in report.skipped]) == (["p=0"], ["p=1"])
    assert [table.rows()] == rows
    # The old files, the append's, the delete's, and the one new file that was committed.
    assert len(table.stored()) == 6 + 2 + 1 + 1


def test_files_whose_rows_differ_are_never_committed(make, on_spark):
    table, real = make(), SparkRewriter._difference
    before = table.rows(), table.snapshots(), table.stored()

    def with_a_changed_value(self, written):
        path = written[0].files[0].location().removeprefix("file:")
        rows = pq.read_table(path, partitioning=None)
        pq.write_table(rows.set_column(1, rows.schema.field(1), [["x"] * len(rows)]), path)
        # As a writer with a fault would have left it: whole, and of the size that the manifest is to say.
        builder = self._runtime["DataFiles"].builder(self._draft.spec()).copy(written[0].files[0])
        local = self._runtime.jvm.type("java.io.File")(path)
        self._runtime.jvm.type("java.io.File")(local.getParent(), f".{local.getName()}.crc").delete()
        changed = dataclasses.replace(written[0], files=[builder.withFileSizeInBytes(local.length()).build()])
        return real(self, [changed, *written[1:]])

    with (
        mock.patch.object(SparkRewriter, "_difference", with_a_changed_value),
        pytest.raises(LayoutError, match="the 24 rows that were written differ from the 24"),
    ):
        on_spark.compact(table.name)
    assert (table.rows(), table.snapshots(), table.stored()) == before


def test_a_damaged_file_fails_only_its_partition(make, on_spark):
    table = make()
    table.files()[0].write_bytes(b"no Parquet")
    with pytest.raises(LayoutError) as raised:
        on_spark.compact(table.name)
    assert ([note.name for note in raised.value.report.failed], len(table.files())) == (["p=0"], 4)


def test_a_file_that_is_listed_twice_is_left_alone(make, on_spark):
    table = make("")
    table.java.newFastAppend().appendFile(table.java.newScan().planFiles().iterator().next().file()).commit()
    rows = table.rows()
    assert on_spark.compact(table.name).files_left_alone == 1
    assert (table.rows(), rows.total(), len(table.files())) == (rows, 32, 3)


def test_both_engines_name_and_choose_hidden_partitions_alike(make, spark, direct, on_spark):
    table = make("", files=0)
    kinds = {"ts": "TIMESTAMP", "at": "TIMESTAMP", "ntz": "TIMESTAMP_NTZ", "d": "DATE", "m": "DECIMAL(5,2)"}
    table.sql(f"ALTER TABLE {{t}} ADD COLUMNS ({', '.join(f'{name} {kind}' for name, kind in kinds.items())})")
    for field in ("days(ts)", "at", "hours(ntz)", "months(d)", "m", "truncate(2, v)", "bucket(4, id)"):
        table.sql(f"ALTER TABLE {{t}} ADD PARTITION FIELD {field}")
    time = "1969-12-31 23:59:58.5"
    full = f"(1, 'a/bc', 0, TIMESTAMP'{time}', TIMESTAMP'{time}', TIMESTAMP_NTZ'{time}', DATE'2024-02-03', 1.50)"
    for _ in range(2):
        table.sql(f"INSERT INTO {{t}} VALUES {full}, ({', '.join(['NULL'] * 8)})")
    rows, where = table.rows(), "ts_day < '1970-01-01' AND d_month = '2024-02'"

    here, there = (layout.compact(table.name, dry_run=True).compacted for layout in (direct, on_spark))
    assert here == there
    assert here[0].partition == (
        "ts_day=1969-12-31/at=1969-12-31 23%3A59%3A58.500000Z/ntz_hour=1969-12-31-23/d_month=2024-02/m=1.50"
        "/v_trunc_2=a%2F"
    )
    assert on_spark.compact(table.name, where=where).partitions_compacted == 1
    assert (table.rows(), len(table.files())) == (rows, 3)


def test_orders_and_codecs_reach_the_files_and_are_not_redone(make, on_spark, direct):
    table = make("", properties={"format-version": "1"})
    rows = table.rows()
    with pytest.raises(InvalidArgument, match="names nothing"):
        direct.compact(table.name, cluster_by="nothing")

    on_spark.compact(table.name, cluster_by=["ID desc"], compression="gzip")
    [file] = table.files()
    assert pq.read_table(file)["id"].to_pylist() == list(reversed(range(24)))
    assert pq.read_metadata(file).row_group(0).column(0).compression == "GZIP"
    assert direct.compact(table.name, cluster_by=["id desc"]).change_id is None

    assert on_spark.compact(table.name, zorder_by=["id", "p"]).change_id
    assert direct.compact(table.name, zorder_by=["id", "p"]).change_id is None
    assert table.rows() == rows
    assert table.java.properties().get("write.data.path") is None


def test_budgets_and_min_age_put_work_off(make, direct):
    table = make()
    assert direct.compact(table.name, min_age="1h").partitions_skipped == 2
    size = sum(path.stat().st_size for path in table.files())
    report = direct.compact(table.name, max_bytes=size * 6 // 10, dry_run=True)
    assert (report.partitions_compacted, report.partitions_remaining) == (1, 1)


def test_a_file_that_is_too_large_is_split_once(make, on_spark):
    table = make("", files=1, rows=30_000, properties={"write.parquet.compression-codec": "uncompressed"})
    sizes = {"target_file_size": "128KB", "max_file_size": "256KB"}
    assert on_spark.compact(table.name, **sizes).rows_rewritten == 30_000
    assert max(path.stat().st_size for path in table.files()) <= 256 * 1024
    assert on_spark.compact(table.name, **sizes).change_id is None


def test_new_files_stay_if_a_commit_is_made_and_then_reported_as_a_conflict(make, on_spark):
    table, real = make(""), SparkRewriter._manager
    rows = table.rows()

    def repeating(self, *args):
        manager = real(self, *args)
        return mock.Mock(commitFileGroups=lambda groups: [manager.commitFileGroups(groups) for _ in "12"])

    with mock.patch.object(SparkRewriter, "_manager", repeating), pytest.raises(LayoutError):
        on_spark.compact(table.name)
    assert (table.rows(), len(table.files())) == (rows, 1)


def test_an_equality_delete_applies_whether_it_came_before_or_meanwhile(make, on_spark):
    table = make("")
    table.delete_by_equality(1)
    with just_before("_publish", lambda: table.delete_by_equality(2)):
        assert on_spark.compact(table.name).rows_rewritten == 23
    assert (len(table.files()), {row[0] for row in table.sql("SELECT id FROM {t}")}) == (1, set(range(24)) - {1, 2})
    with pytest.raises(Refused, match="equality deletes"):
        on_spark.rebucket(table.name, num_buckets=2, bucket_by="id")
