"""A rewrite of ORC keeps what is stored, whatever the zone, calendar and settings of whoever rewrites."""

import contextlib
import datetime as dt
import random
import zipfile
from collections import Counter
from decimal import Decimal
from unittest import mock

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from airflow_provider_layout import LayoutError
from airflow_provider_layout.formats.orc.spark.rewriting import OrcRewriter
from airflow_provider_layout.formats.spark import arranging
from airflow_provider_layout.model.rewriting import FileGroup
from airflow_provider_layout.runners.bundle import write_bundle
from airflow_provider_layout.stores.local import LocalStore
from tests.formats import generated
from tests.support import data_files, make_table, read, root_of, snapshot

BERLIN, LOS_ANGELES = "Europe/Berlin", "America/Los_Angeles"


@pytest.fixture(params=["java", "pyarrow"])
def rewriter(request, monkeypatch):
    """Shuts the other one out."""
    if request.param == "java":
        monkeypatch.setattr(LocalStore, "arrow_access", lambda *_: "the test says so")
    else:
        monkeypatch.setattr(OrcRewriter, "rewrite", lambda _, groups, scratch: pytest.fail("Java") if groups else [])
        monkeypatch.setattr(FileGroup, "needs_spark", property(lambda group: group.needs_jvm))
    return request.param


def only(rewriter):
    return pytest.mark.parametrize("rewriter", [rewriter], indirect=True)


@contextlib.contextmanager
def jvm_in(spark, zone):
    zones = spark._jvm.java.util.TimeZone
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone(zone))
    try:
        yield
    finally:
        zones.setDefault(before)


@contextlib.contextmanager
def session_has(spark, settings):
    for key, value in settings.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key in settings:
            spark.conf.unset(key)


def by_pyarrow(root):
    """Without the columns that it cannot read, as it cannot any timestamp outside 1677 to 2262."""
    files = [pyarrow.orc.ORCFile(file) for file in data_files(root)]

    def is_readable(index):
        with contextlib.suppress(pa.ArrowException, OSError):
            return [file.read([index]) for file in files]

    columns = list(filter(is_readable, range(len(files[0].schema))))
    return columns, generated.exact_rows(*(file.read(columns) for file in files))


def by_spark(spark, root, zone="UTC", where="true"):
    with jvm_in(spark, zone):
        rows = spark.read.option("recursiveFileLookup", "true").orc(str(root)).where(where)
        # Its reader gives a batch of zeros the sign of the first.
        text = "hex(replace(cast(struct(*) AS string), '-0.0', '0.0'))"
        return Counter(row[0] for row in rows.selectExpr(text).collect())


def java_reader(spark, file):
    orc = spark._jvm.org.apache.orc.OrcFile
    path = spark._jvm.org.apache.hadoop.fs.Path(str(file))
    return contextlib.closing(orc.createReader(path, orc.readerOptions(spark._jsc.hadoopConfiguration())))


def labels(spark, root):
    """The types, calendar and zone that the files declare."""
    found = set()
    for file in data_files(root):
        with java_reader(spark, file) as reader, contextlib.closing(reader.rows()) as rows:
            zone = rows.readStripeFooter(reader.getStripes().get(0)).getWriterTimezone()
            found.add((reader.getSchema().toString(), reader.getFileTail().getFooter().getCalendar().name(), zone))
    return found


# In UTC: around the hour that Berlin skips, both of Los Angeles' 01:30, the edge of the epoch, and far years.
TIMES = [
    *("2024-03-31 01:59:59", "2024-03-31 02:30:00", "2024-03-31 03:15:00", "2024-03-31 02:45:00.000001"),
    *("2024-11-03 08:30:00", "2024-11-03 09:30:00", "2024-07-01 12:00:00", "1969-12-31 23:59:58.5"),
    *("0001-01-01 12:00:00", "1582-10-10 00:00:00", "1850-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
]


# What pyarrow holds and writes, in place of the last five.
NEAR_TIMES = [*TIMES[:-5], "1969-12-31 15:59:58", "1970-01-01 08:00:00.5", "1850-01-01", "1700-01-01", "2261-12-31"]


def awkward_rows(spark, rewriter="java"):
    times = ", ".join(f"timestamp'{time}'" for time in (TIMES if rewriter == "java" else NEAR_TIMES))
    day = "CASE id WHEN 0 THEN date'0001-01-01' WHEN 1 THEN date'1582-10-04' ELSE date(ts) END"
    near = "if(year(ts) BETWEEN 1700 AND 2200, ts, NULL)"
    return (
        spark.range(0, 2 * len(TIMES), 1, 2)
        .selectExpr("id", f"element_at(array({times}), int(id % {len(TIMES)}) + 1) AS ts")
        .selectExpr("id", "ts", f"{day} AS day", f"{near} AS near", "map('k', array(named_struct('t', ts))) AS nested")
    )


COLUMNS = "(id BIGINT, ts TIMESTAMP, day DATE, near TIMESTAMP, nested MAP<STRING, ARRAY<STRUCT<t: TIMESTAMP>>>)"
REWRITES = {
    "compact": ("", lambda layout, name: layout.compact(name)),
    "sorted": ("CLUSTERED BY (id) SORTED BY (ts) INTO 2 BUCKETS", lambda layout, name: layout.compact(name)),
    "cluster": ("", lambda layout, name: layout.compact(name, cluster_by="ts")),
    "rebucket": ("", lambda layout, name: layout.rebucket(name, num_buckets=3, bucket_by="id", sort_by="ts")),
    "into": ("", lambda layout, name: layout.rebucket(name, num_buckets=3, bucket_by="id", into=f"{name}_new")),
}


@pytest.mark.core
@pytest.mark.parametrize(
    ("how", "rewriter", "zone", "proleptic"),
    [
        *((how, "java", *written) for how in REWRITES for written in [("UTC", "true"), (LOS_ANGELES, "false")]),
        *((how, "pyarrow", LOS_ANGELES, "false") for how in REWRITES if how != "into"),
    ],
    indirect=["rewriter"],
)
def test_a_rewrite_in_another_zone_keeps_values_zone_and_calendar(spark, layout, name, how, rewriter, zone, proleptic):
    clause, rewrite = REWRITES[how]
    spark.sql(f"CREATE TABLE {name} {COLUMNS} USING orc {clause}")
    with jvm_in(spark, zone), session_has(spark, {"orc.proleptic.gregorian": proleptic}):
        awkward_rows(spark, rewriter).write.insertInto(name)
    root = root_of(spark, name)

    def readings(root):
        return by_pyarrow(root), by_spark(spark, root, zone), by_spark(spark, root, BERLIN), labels(spark, root)

    before, old = readings(root), data_files(root)

    with jvm_in(spark, BERLIN):
        rewrite(layout, name)

    root = root_of(spark, f"{name}_new") if how == "into" else root
    assert readings(root) == before
    assert not set(old) & set(data_files(root))
    if how in ("sorted", "cluster", "rebucket"):
        with jvm_in(spark, zone):
            for file in data_files(root):
                micros = spark.read.orc(str(file)).selectExpr("unix_micros(ts)").collect()
                assert micros == sorted(micros)


@pytest.mark.core
def test_a_filter_on_summer_time_finds_its_rows_by_statistics_and_bloom_filter(spark, layout, tmp_path):
    with jvm_in(spark, LOS_ANGELES):
        rows = spark.range(0, 4, 1, 2).selectExpr("timestamp'2024-07-01 12:00:00' AS ts")
        rows.write.option("orc.bloom.filter.columns", "ts").orc(str(root := tmp_path / "t"))

    with jvm_in(spark, BERLIN):
        assert layout.compact(str(root)).files_after == 1

    assert by_spark(spark, root, LOS_ANGELES, "ts = timestamp'2024-07-01 12:00:00'").total() == 4


def test_into_keeps_the_partitions_and_lengths_of_a_hive_table(spark, layout, name):
    columns = "id BIGINT, c CHAR(3), v VARCHAR(5), ts TIMESTAMP"
    spark.sql(f"CREATE TABLE {name} ({columns}) PARTITIONED BY (Place STRING, n INT) STORED AS ORC")
    values = "id", "'c'", "'v'", "timestamp'2024-03-31 02:30:00'", "if(id < 4, 'a/b c', NULL)", "int(id % 2)"
    with jvm_in(spark, "UTC"), session_has(spark, {"spark.sql.hive.convertMetastoreOrc": "false"}):
        spark.range(0, 8, 1, 2).selectExpr(*values).write.insertInto(name)
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (Place = 'empty', n = 0)")

    with jvm_in(spark, BERLIN):
        layout.rebucket(name, num_buckets=2, bucket_by="id", into=(copy := f"{name}_new"))

    with jvm_in(spark, "UTC"):
        assert read(spark, copy) == read(spark, name)
    assert by_pyarrow(root_of(spark, copy)) == by_pyarrow(root_of(spark, name))
    assert spark.sql(f"SHOW PARTITIONS {copy}").count() == 4
    assert not list(root_of(spark, copy).glob("_layout*"))


def test_each_zone_keeps_its_own_file_and_a_file_with_no_rows_joins_one(spark, layout, tmp_path, rewriter):
    root = tmp_path / "t"
    for zone, wanted in [("UTC", "true"), (LOS_ANGELES, "true"), (BERLIN, "false")]:
        with jvm_in(spark, zone):
            awkward_rows(spark, rewriter).where(wanted).write.mode("append").orc(str(root))
    before = by_pyarrow(root), by_spark(spark, root, LOS_ANGELES)

    report = layout.compact(str(root))

    assert (by_pyarrow(root), by_spark(spark, root, LOS_ANGELES)) == before
    assert (report.files_before, report.files_after) == (5, 2)


def test_timestamps_are_hashed_only_in_the_zone_of_their_writer(spark, layout, name):
    spark.sql(f"CREATE TABLE {name} {COLUMNS} USING orc")
    with jvm_in(spark, "UTC"):
        awkward_rows(spark).write.insertInto(name)
    files = snapshot(root := root_of(spark, name))

    with jvm_in(spark, BERLIN), pytest.raises(LayoutError, match=r"user\.timezone=UTC"):
        layout.rebucket(name, num_buckets=2, bucket_by="ts")
    assert snapshot(root) == files
    with jvm_in(spark, "UTC"):
        assert layout.rebucket(name, num_buckets=2, bucket_by="ts", sort_by="ts").files_written == 2


def write_with_keys(spark, file, schema, keys):
    """Two rows, with types and footer keys that Spark would not write."""
    java = spark._jvm
    types, orc = java.org.apache.orc.TypeDescription.fromString(schema), java.org.apache.orc.OrcFile
    options = orc.writerOptions(spark._jsc.hadoopConfiguration()).setSchema(types)
    with contextlib.closing(orc.createWriter(java.org.apache.hadoop.fs.Path(str(file)), options)) as writer:
        for key, value in keys.items():
            writer.addUserMetadata(key, java.java.nio.ByteBuffer.wrap(value.encode()))
        batch = types.createRowBatch()
        for column in batch.getClass().getField("cols").get(batch):
            if column.getClass().getSimpleName() == "BytesColumnVector":
                column.fill(b"ab")
            if column.getClass().getSimpleName() == "MapColumnVector":  # The first has one key, which is null.
                column.getClass().getField("lengths").get(column)[0] = 1
                column.getClass().getField("keys").get(column).fillWithNulls()
        batch.getClass().getField("size").setInt(batch, 2)
        writer.addRowBatch(batch)


@pytest.mark.core
def test_files_that_differ_in_their_query_merge_and_keep_other_keys_and_lengths(spark, layout, tmp_path, rewriter):
    root, schema = tmp_path / "t", "struct<id:bigint,v:varchar(10),c:char(3)>"
    for number in range(3):
        keys = {"presto_query_id": f"q{number}", "trino_query_id": f"q{number}", "trino_version": f"43{number}"}
        write_with_keys(spark, root / f"{number}.orc", schema, keys | {"owner": "sales"})
    before = by_pyarrow(root)

    layout.compact(str(root))

    (file,) = data_files(root)
    assert (by_pyarrow(root), labels(spark, root).pop()[0]) == (before, schema)
    assert dict(pyarrow.orc.ORCFile(file).metadata.to_dict()).keys() == {b"owner", b"trino_version"}


@pytest.mark.core
def test_what_is_beyond_pyarrow_goes_to_the_java_with_the_reason(spark, layout, tmp_path):
    for number in range(2):
        write_with_keys(spark, tmp_path / "key" / f"{number}.orc", "struct<m:map<bigint,bigint>>", {})
    wide = spark.range(0, 2, 1, 2).selectExpr(*(f"id AS a_long_name_that_repeats_{n}" for n in range(20)))
    wide.write.orc(str(tmp_path / "lzo"), compression="lzo")
    spark.range(0, 2, 1, 2).selectExpr("timestamp_millis(-1500) AS t").write.orc(str(tmp_path / "1970"))

    for cause in ("key", "lzo", "1970"):
        root = tmp_path / cause
        before = by_spark(spark, root) if cause != "key" else None  # Spark itself reads no such map.
        report = layout.compact(str(root))

        assert report.files_after == 1
        assert before is None or by_spark(spark, root) == before
        assert [(each.path, cause in each.reason.lower()) for each in report.rewrites] == [("spark", True)]


@pytest.mark.core
def test_files_that_spark_cannot_read_are_named_and_their_neighbours_merge(spark, layout, tmp_path, rewriter):
    root = tmp_path / "t"
    for number in range(2):
        write_with_keys(spark, root / f"union-{number}.orc", "struct<u:uniontype<int,bigint>>", {})
        write_with_keys(spark, root / f"bare-{number}.orc", "bigint", {})
        write_with_keys(spark, root / f"sound-{number}.orc", "struct<id:bigint>", {})
    with session_has(spark, {"orc.write.format": "UNSTABLE-PRE-2.0"}):
        spark.range(0, 2, 1, 2).write.orc(str(tmp_path / "unstable"))
    for number, file in enumerate(data_files(tmp_path / "unstable")):
        file.rename(root / f"unstable-{number}.orc")
    (root / "cut-0.orc").write_bytes((root / "sound-0.orc").read_bytes()[:-9])

    report = layout.compact(str(root))

    named = {note.name.rpartition("/")[2].partition("-")[0]: note.reason for note in report.left_alone}
    assert (named.keys(), len(report.left_alone), report.files_after) == ({"union", "bare", "unstable", "cut"}, 7, 8)
    assert "uniontype" in named["union"]
    assert "NullPointer" not in named["cut"]


@pytest.mark.core
@pytest.mark.parametrize("cluster_by", [None, "id"])
def test_what_sparks_types_cannot_hold_is_kept(layout, tmp_path, cluster_by, rewriter):
    """Nanoseconds, the order of a map's keys, a key that is there twice, and a negative zero among zeros."""
    (root := tmp_path / "t").mkdir()
    columns = {
        "id": [2, 1],
        "ts": pa.array([1_600_000_000_123_456_789, -1_500_000_001 if rewriter == "java" else 1], pa.timestamp("ns")),
        "m": pa.array([[("z", 1), ("a", 2), ("z", 3)], None], pa.map_(pa.string(), pa.int32())),
        "zero": [0.0, -0.0],
    }
    for file in "ab":
        pyarrow.orc.write_table(pa.table(columns), root / f"{file}.orc")
    before = by_pyarrow(root)

    assert layout.compact(str(root), cluster_by=cluster_by).files_after == 1
    assert by_pyarrow(root) == before


@pytest.mark.core
@pytest.mark.parametrize(("version", "codec"), [("0.11", "zlib"), ("0.12", "uncompressed")])
def test_version_and_codec_are_the_inputs_whatever_the_session_says(spark, layout, tmp_path, version, codec, rewriter):
    (root := tmp_path / "t").mkdir()
    rows = pa.table({"day": [dt.date(1, 1, 1)], "amount": [Decimal("1.50")]})
    for file in "ab":
        pyarrow.orc.write_table(rows, root / f"{file}.orc", file_version=version, compression=codec)
    before = by_pyarrow(root), labels(spark, root).pop()[:2]
    settings = {
        "orc.write.format": "UNSTABLE-PRE-2.0",
        "orc.compress": "ZSTD",
        "orc.proleptic.gregorian.default": "true",
    }

    with session_has(spark, settings):
        layout.compact(str(root))

    (new,) = map(pyarrow.orc.ORCFile, data_files(root))
    assert (new.file_version, new.compression.lower()) == (version, codec)
    assert (by_pyarrow(root), labels(spark, root).pop()[:2]) == before


def test_keys_are_found_in_files_whose_columns_hive_did_not_name(spark, layout, name):
    spark.sql(f"CREATE TABLE {name} (id BIGINT, v STRING) USING orc")
    rows = spark.range(0, 20, 1, 2).selectExpr("id AS _col0", "string(id) AS _col1")
    rows.write.mode("append").orc(str(root_of(spark, name)))

    assert layout.rebucket(name, num_buckets=2, bucket_by="v").files_written == 2
    assert spark.table(name).where("v = '7'").collect() == [(7, "7")]


def test_a_file_that_spark_splits_is_clustered_whole(spark, layout, tmp_path, rewriter):
    (root := tmp_path / "t").mkdir()
    ids = random.Random(0).sample(range(20_000), 20_000)
    rows = pa.table({"id": ids, "many": [[n] * (n % 4) for n in ids]})
    pyarrow.orc.write_table(rows, root / "a.orc", stripe_size=1024)
    before, size = by_pyarrow(root), (root / "a.orc").stat().st_size

    with session_has(spark, {"spark.sql.files.maxPartitionBytes": str(size // 5)}):
        layout.compact(str(root), cluster_by="id", target_file_size=size // 2)

    ranges = sorted(pyarrow.orc.read_table(file)["id"].to_pylist() for file in data_files(root))
    assert (by_pyarrow(root), len(ranges) > 1) == (before, True)
    assert [n for ids in ranges for n in ids] == list(range(20_000))


@only("java")
@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows.where("id != 2"),
        lambda rows: rows.withColumn("layoutstoredrow", F.expr("unhex(replace(hex(layoutstoredrow), '7632', '7633'))")),
    ],
)
def test_verification_rejects_a_row_that_was_lost_or_changed_on_the_way(spark, layout, name, damage, rewriter):
    root = make_table(spark, name, using="orc", partitions=0)
    files, arranged = snapshot(root), arranging.arranged

    with (
        mock.patch.object(arranging, "arranged", lambda rows, *rest: arranged(damage(rows), *rest)),
        pytest.raises(LayoutError, match="verification"),
    ):
        layout.compact(name, cluster_by="id")

    assert snapshot(root) == files


def test_the_java_is_shipped_with_the_engine(tmp_path):
    write_bundle(tmp_path / "engine.zip")

    with zipfile.ZipFile(tmp_path / "engine.zip") as bundle:
        assert "airflow_provider_layout/formats/orc/spark/java/Jobs.java" in bundle.namelist()


def write_by_spark(spark, name, root, tables, rng):
    for table in tables:
        pyarrow.parquet.write_table(table, source := root.parent / "source.parquet")
        with session_has(spark, {"spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED"}):
            rows = spark.read.parquet(str(source))
            if name:
                with session_has(spark, {"spark.sql.hive.convertMetastoreOrc": "false"}):
                    rows.write.insertInto(name)
            else:
                rows.write.mode("append").orc(str(root), compression=rng.choice(["zlib", "snappy", "zstd", "none"]))


@only("java")
@pytest.mark.parametrize("seed", generated.seeds(2))
@pytest.mark.parametrize("writer", ["spark", "hive", "pyarrow", "pandas"])
def test_generated_files_merge_and_read_the_same_or_are_named(spark, layout, name, tmp_path, writer, seed, rewriter):
    rng = random.Random(f"{writer} {seed}")
    leaves = generated.SPARK_LEAVES.keys() - ({"timestamp_ntz"} if writer == "hive" else set())
    schema = generated.random_schema(rng, leaves, odd_names=writer != "hive")
    tables, zone = generated.random_tables(rng, schema), rng.choice(["UTC", LOS_ANGELES, "Asia/Kolkata"])
    (root := tmp_path / "t").mkdir()
    if writer == "hive":
        spark.sql(f"CREATE TABLE {name} ({generated.sql_columns(schema)}) STORED AS ORC LOCATION '{root}'")
    if writer in ("spark", "hive"):
        with jvm_in(spark, zone):
            write_by_spark(spark, name if writer == "hive" else None, root, tables, rng)
    for number, table in enumerate(tables):
        if writer == "pyarrow":
            pyarrow.orc.write_table(table, root / f"{number}.orc", file_version=rng.choice(["0.11", "0.12"]))
        elif writer == "pandas":
            table.to_pandas(types_mapper=pd.ArrowDtype).to_orc(root / f"{number}.orc")
    for file in data_files(root):
        if not file.stat().st_size:  # Hive's way to write no rows.
            file.unlink()
    files, before = snapshot(root), by_pyarrow(root)
    try:
        sparks = by_spark(spark, root, zone)
    except (PySparkException, Py4JJavaError):
        sparks = None

    with jvm_in(spark, BERLIN):
        report = layout.compact(str(root), cluster_by=rng.choice([None, "id"]))

    if sparks is None and report.left_alone:
        assert (snapshot(root), len(report.left_alone)) == (files, len(data_files(root)))
    else:
        assert (report.files_after, by_pyarrow(root)) == (1, before)
        assert sparks is None or by_spark(spark, root, zone) == sparks
