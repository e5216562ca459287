"""Trino's reading of files that it wrote itself, before, during and after each kind of change."""

import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.model.errors import LayoutError, Refused
from dev.servers.trino import QueryFailed
from tests.catalogs.hive import Hive
from tests.partitioned import reasons
from tests.support import Steps, data_files, fences, make_table, root_of, snapshot

COLUMNS = {
    "id BIGINT": "n",
    "s VARCHAR": "IF(n % 5 > 0, 'é' || CAST(n AS VARCHAR))",
    "v VARCHAR(10)": "CAST(n AS VARCHAR(10))",
    "c CHAR(4)": "CAST(CAST(n AS VARCHAR) AS CHAR(4))",
    "ts TIMESTAMP(3)": "IF(n = 1, TIMESTAMP '1500-03-01 00:00:00.5', TIMESTAMP '2024-03-31 02:30:00.123')",
    "d DATE": "IF(n = 1, DATE '1500-03-01', DATE '2024-01-01' + n * INTERVAL '1' DAY)",
    "amount DECIMAL(12, 2)": "CAST(n * 1.25 AS DECIMAL(12, 2))",
    "x DOUBLE": "IF(n = 2, nan(), n / 4e0)",
    "a ARRAY(BIGINT)": "ARRAY[n, NULL]",
    "m MAP(VARCHAR, BIGINT)": "MAP(ARRAY['z', 'a'], ARRAY[n, NULL])",
    "r ROW(x BIGINT, y VARCHAR)": "ROW(n, IF(n % 3 > 0, 'y'))",
    "p INTEGER": "CAST(n % 2 AS INTEGER)",
}
# Trino answers the filters from the files' own statistics, and a filter on a bucket's column from their names.
FILTERS = ("true", "id = 7", "d < DATE '1600-01-01'", "ts < TIMESTAMP '1600-01-01'", "c = '7'", "s IS NULL", "x > 5")


def create(spark, trino, name, file_format, *, inserts=4, options=""):
    """Two partitions, each with a file from every insert. Returns the table's directory."""
    options = f"format = '{file_format}', partitioned_by = ARRAY['p']{options}"
    trino.sql(f"CREATE TABLE {name} ({', '.join(COLUMNS)}) WITH ({options})")
    for batch in range(inserts):
        insert(trino, name, batch)
    return root_of(spark, name)


def insert(trino, name, batch):
    numbers = f"UNNEST(sequence({batch * 10}, {batch * 10 + 9})) numbers (n)"
    trino.sql(f"INSERT INTO {name} SELECT {', '.join(COLUMNS.values())} FROM {numbers}")


def answers(trino, name, filters=FILTERS):
    found = trino.sql(" UNION ALL ".join(f"SELECT {at}, * FROM {name} WHERE {text}" for at, text in enumerate(filters)))
    assert {row[0] for row in found} == set(range(len(filters))), "a filter that finds nothing tests nothing"
    return sorted(found, key=lambda row: row[:2])


def test_trinos_files_settle_and_are_then_merged_and_restored_as_it_wrote_them(spark, layout, trino, name, file_format):
    root = create(spark, trino, name, file_format)
    before, files = answers(trino, name), snapshot(root)
    waiting = layout.compact(name, min_age="0s")
    assert (["settle" in note.reason for note in waiting.skipped], snapshot(root)) == ([True, True], files)

    report = layout.compact(name, settle_time="0s")
    assert (len(data_files(root)), report.left_alone) == (2, ())
    assert answers(trino, name) == before

    insert(trino, name, 4)
    more = answers(trino, name)
    layout.restore(name, report.change_id)
    assert (len(data_files(root)), answers(trino, name)) == (10, more)


@pytest.mark.parametrize("how", ["encoded", "clustered", "copied"])
def test_trino_reads_the_same_from_its_orc_files_merged_with_no_spark(spark, trino, metastore, name, monkeypatch, how):
    # Only Spark writes a timestamp from 1500.
    monkeypatch.setitem(COLUMNS, "ts TIMESTAMP(3)", "TIMESTAMP '2024-03-31 02:30:00.123' - n * INTERVAL '1' HOUR")
    monkeypatch.setitem(COLUMNS, "r ROW(x BIGINT, y VARCHAR)", "ROW(n, lpad(CAST(n AS VARCHAR), 2000, 'x'))")
    if how == "copied":
        monkeypatch.setattr("airflow_provider_layout.formats.orc.arrow.rewriting.COPIED_BYTES", 0)
        monkeypatch.setattr("airflow_provider_layout.formats.orc.arrow.rewriting.COPIED_ROWS", 0)
    root = create(spark, trino, name, "orc", inserts=3, options=", orc_bloom_filter_columns = ARRAY['id', 's']")
    filters = [text for text in FILTERS if not text.startswith("ts")]
    filters += ["ts >= TIMESTAMP '2024-03-31 02:30:00.123'", "s = 'é21'", "amount = 36.25", "r.y > 'a'"]
    before = answers(trino, name, filters)

    layout = Layout(metastore=metastore, engine="local")
    layout.compact(name, settle_time="0s", cluster_by="ts" if how == "clustered" else None)

    assert (len(data_files(root)), answers(trino, name, filters)) == (2, before)


def test_a_copy_with_buckets_reads_as_the_table_that_trino_wrote(spark, layout, trino, name, file_format):
    create(spark, trino, name, file_format, inserts=3)
    layout.rebucket(name, bucket_by="id", num_buckets=2, into=f"{name}_copy", settle_time="0s")
    assert answers(trino, f"{name}_copy") == answers(trino, name)


def fill_sparks_table(spark, trino, name, file_format, columns):
    """A data source table with some of the columns, filled by two inserts. Returns its directory."""
    spark.sql(f"CREATE TABLE {name} ({', '.join(columns)}) USING {file_format} PARTITIONED BY (p)")
    by_name = {column.split()[0]: value for column, value in COLUMNS.items()}
    values = ", ".join(by_name[column.split()[0]] for column in columns)
    for start in (0, 10):
        trino.sql(f"INSERT INTO {name} SELECT {values} FROM UNNEST(sequence({start}, {start + 9})) numbers (n)")
    return root_of(spark, name)


def test_parquet_files_with_trinos_timestamps_are_not_shuffled_by_spark(spark, layout, trino, name, monkeypatch):
    monkeypatch.setattr("airflow_provider_layout.model.rewriting.MAX_ARROW_SHUFFLE_BYTES", 0)
    root = fill_sparks_table(spark, trino, name, "parquet", ["id BIGINT", "ts TIMESTAMP", "p INT"])
    before = snapshot(root)
    # Hive reads them by the zone in their footer, which Spark cannot write.
    with pytest.raises(LayoutError, match=r"writer\.time\.zone|INT96"):
        layout.rebucket(name, bucket_by="id", num_buckets=2, settle_time="0s")
    assert snapshot(root) == before


def test_trino_reads_the_same_through_rebuckets_of_its_files_and_their_undoing(spark, layout, trino, name, file_format):
    # Spark cannot write these to Parquet as Trino does.
    more = ["ts TIMESTAMP", "d DATE", "amount DECIMAL(12, 2)"] if file_format == "orc" else []
    columns = ["id BIGINT", "s STRING", *more, "a ARRAY<BIGINT>", "m MAP<STRING, BIGINT>"]
    root = fill_sparks_table(spark, trino, name, file_format, [*columns, "p INT"])
    filters = FILTERS[: 4 if more else 2]
    before, files = answers(trino, name, filters), snapshot(root)
    with pytest.raises(LayoutError, match="settle"):
        layout.rebucket(name, bucket_by="id", num_buckets=2)
    assert snapshot(root) == files

    changes = []
    for count in (2, 3):
        changes.append(layout.rebucket(name, bucket_by="id", num_buckets=count, settle_time="0s").change_id)
        assert answers(trino, name, filters) == before
    for change in reversed(changes):
        layout.restore(name, change)
        assert answers(trino, name, filters) == before
    assert snapshot(root) == files


def test_a_table_that_trino_bucketed_is_refused_by_path_and_survives_a_drop(spark, layout, trino, name, file_format):
    buckets = ", bucketed_by = ARRAY['id'], bucket_count = 2, sorted_by = ARRAY['id DESC']"
    root, hive = create(spark, trino, name, file_format, inserts=3, options=buckets), Hive(spark, name)
    before = answers(trino, name), snapshot(root), hive.partition("p=1")
    with pytest.raises(Refused, match="bucket"):
        layout.compact(root.as_uri(), settle_time="0s")

    drop = layout.drop_partitions(name, partitions="p=1", settle_time="0s")
    assert trino.sql(f"SELECT DISTINCT p FROM {name}") == [(0,)]
    layout.restore(name, drop.change_id)
    assert (answers(trino, name), snapshot(root), hive.partition("p=1")) == before


def test_a_partition_keeps_its_own_count_of_buckets_for_trino(spark, layout, trino, name):
    options = ", bucketed_by = ARRAY['id'], bucket_count = 4"
    root, hive = create(spark, trino, name, "parquet", inserts=3, options=options), Hive(spark, name)
    before, files = answers(trino, name), snapshot(root)
    hive.cluster_by(-1)
    report = layout.compact(name, settle_time="0s")
    assert (["bucket" in reason for reason in reasons(report.skipped).values()], snapshot(root)) == ([True] * 2, files)

    hive.cluster_by(2, "id")
    layout.restore(name, layout.drop_partitions(name, partitions="p=1", settle_time="0s").change_id)
    assert answers(trino, name) == before


@pytest.mark.parametrize("operation", ["compact", "rebucket", "drop"])
def test_between_any_two_moves_trino_gets_the_right_answer_or_an_error(
    spark, layout, trino, name, file_format, operation
):
    root = make_table(spark, name, using=file_format, files=2)
    query, fenced = f"SELECT count(*), sum(id) FROM {name} WHERE p = 0", []
    right = [trino.sql(query), *([[(0, None)]] if operation == "drop" else [])]

    def ask(_, call):
        if "/p=0" in call:
            try:
                assert trino.sql(query) in right, call
            except QueryFailed:
                fenced.append(bool(fences(root / "p=0")))

    change = {
        "compact": lambda: layout.compact(name, where="p = 0"),
        "rebucket": lambda: layout.rebucket(name, bucket_by="id", num_buckets=2),
        "drop": lambda: layout.drop_partitions(name, partitions="p=0"),
    }[operation]
    with Steps(ask, methods=("move", "delete")):
        layout.restore(name, change().change_id)

    assert all(fenced)
    assert fenced or operation == "drop"  # A drop moves files only while the partition is not registered.
    assert trino.sql(query) == right[0]
