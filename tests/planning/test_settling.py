from datetime import timedelta

import pytest

from airflow_provider_layout.model.table import Entry, File, Partition
from airflow_provider_layout.planning.settling import maybe_open, unsettled

UUID = "5d3c1a9e-7b42-4f06-9c1d-0e8a2b6f4c37"
QUERY = "20240131_101500_00042_k7x2p"
HOUR, NOW = 3600, 1_700_000_000


def aged(name, hours=0):
    return Entry(File(name, 1, (NOW - hours * HOUR) * 10**9))


def waiting(*entries, hours=6):
    return unsettled(entries, timedelta(hours=hours), NOW)


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        (f"{QUERY}_{UUID}", "Trino"),
        (f"000003_0_{UUID}_{QUERY}", "Trino"),
        (f"{QUERY}_bucket-00003", "Athena"),
        (f".tmp.presto.{QUERY}_{UUID}", "Presto"),
        (f"part-{UUID}-0", "Flink"),
        (f"part-{UUID}-3-17", "Flink"),
        (f"events-{UUID}-12.snappy.parquet", "Flink"),
        (f"compacted-part-{UUID}-0-4", "Flink"),
        (f"part-{UUID}-task-0-file-1", "Flink"),
        ("part-2-118", "Flink"),
        (f".part-0-7.parquet.inprogress.{UUID}", "Flink"),
        ("clicks+3+0000012000+0000012999.parquet", "Kafka Connect"),
        ("web.clicks+0+0000000000.snappy.parquet", "Kafka Connect"),
    ],
)
def test_a_writer_that_commits_in_place_is_known_by_its_names(name, writer):
    found = waiting(aged(name, 1))
    assert (writer in found.writer, found.names, found.until) == (True, {name}, NOW + 5 * HOUR)
    assert waiting(aged(name, 7)) is None
    assert waiting(aged(name, -1), hours=0) is None


@pytest.mark.parametrize(
    "name",
    [
        f"part-00000-{UUID}-c000.snappy.parquet",
        f"part-00000-{UUID}.c000.snappy.parquet",
        f"part-00000-{UUID}_00003.c000.zstd.orc",
        f"part-00000-{UUID}-c000",
        "part-0.parquet",
        f"{UUID.replace('-', '')}-0.parquet",
        "data_0.parquet",
        f"{UUID}.parquet",
        "000000_0_copy_1",
        "part-20240131-101500-123456-1-0.c000",
        "events_20240131_101500.parquet",
    ],
)
def test_files_of_spark_pyarrow_duckdb_hive_and_our_own_do_not_wait(name):
    assert waiting(aged(name)) is None


def test_a_young_text_file_may_be_open_unless_a_committer_named_it():
    closed = [f"part-00000-{UUID}-c000.json", "part-00000", "part-r-00007.gz", "000000_0_copy_1", "000003_0.bz2"]
    closed += ["part-20240131-101500-123456-1-0.c000.csv", "000001_0_copy_1234567890"]
    others = ["app.log", "FlumeData.1706696100000", "202401_31.csv", "part-0.csv", "part-20240131.json", f"{UUID}.json"]
    entries = [aged("old.log", 7), *(aged(name, 1) for name in (*closed, *others))]
    found = maybe_open(entries, timedelta(hours=6), NOW)
    assert (found.names, found.until) == (set(others), NOW + 5 * HOUR)
    assert maybe_open([aged("app.log", -1)], timedelta(0), NOW) is None


def test_a_long_querys_first_file_waits_for_its_last_and_another_querys_does_not():
    first, last, other = f"{QUERY}_a", f"{QUERY}_b", "20240130_090000_00007_k7x2p_a"
    assert waiting(aged(first, 9), aged(last, 2), aged(other, 9)).names == {first, last}


def test_only_a_query_holds_up_the_rest_of_a_partition():
    partition, whole = Partition(spec={"p": "1"}, location="file:/x"), Partition(spec={}, location="file:/t")
    by_path = Partition(spec={}, location="file:/t/p=1")
    query, sink = waiting(aged(f"{QUERY}_a")), waiting(aged("part-0-1"))
    assert [query.holds_up(at) for at in (partition, by_path, whole)] == [True, True, False]
    assert not sink.holds_up(partition)
