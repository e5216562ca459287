"""ORC rewritten with no JVM. ORC's Java reader judges what is stored, and Spark what readers skip by."""

import datetime as dt
import math
import random
import subprocess
import sys
from decimal import Decimal
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pytest
from pyspark.sql import functions as F

from airflow_provider_layout import Layout, LayoutError
from airflow_provider_layout.formats.arrow import verification
from airflow_provider_layout.formats.orc.arrow import decoding, encoding, keys, rewriting, statistics, writing
from airflow_provider_layout.formats.orc.arrow.fields import Range, RowIndex, Statistics, Stream
from airflow_provider_layout.formats.orc.arrow.protobuf import Message, encoded, zigzag
from airflow_provider_layout.formats.orc.footers import kind_of
from airflow_provider_layout.formats.orc.spark.jobs import OrcJobs
from airflow_provider_layout.model.errors import NeedsSpark, Refused
from airflow_provider_layout.spark.jvm import Jvm
from tests.formats import generated
from tests.formats.test_orc import LOS_ANGELES, jvm_in, session_has, write_by_spark
from tests.support import data_files, snapshot

pytestmark = pytest.mark.core


def compact(root, **options):
    return Layout(engine="local").compact(str(root), **options)


def stored(spark, root):
    """The count and the fingerprint of the stored rows, and the types, keys, calendar and zone that they are under."""
    scans = OrcJobs(spark, Jvm(spark)).each("scan", [f"file:{file}" for file in data_files(root)])
    kinds = {kind_of(scan) for scan in scans if scan["count"]}
    return sum(scan["count"] for scan in scans), sum(scan["sum"] for scan in scans) % 2**64, kinds


def write(root, *tables, **options):
    root.mkdir(exist_ok=True)
    for table in tables:
        pyarrow.orc.write_table(table, root / f"{len(data_files(root))}.orc", **options)
    return root


def copy_from(monkeypatch, rows):
    monkeypatch.setattr(rewriting, "COPIED_BYTES", 0)
    monkeypatch.setattr(rewriting, "COPIED_ROWS", rows)


def near_micros(rng):
    """Any second that pyarrow holds, with a fraction if it is after 1970 in every zone."""
    seconds = rng.choice([1_711_852_200, 1_729_996_200, 0, -1, rng.randint(-9 * 10**9, 9 * 10**9)])
    return seconds * 10**6 + (rng.randrange(10**6) if seconds > 86_400 else 0)


@pytest.mark.parametrize("seed", generated.seeds(5))
def test_generated_files_store_the_same_for_java(spark, tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setitem(generated._DRAW, pa.timestamp("us", "UTC"), near_micros)
    tables = generated.random_tables(rng, generated.random_schema(rng))
    options = {
        "orc.write.format": rng.choice(["0.11", "0.12"]),
        "orc.proleptic.gregorian": rng.choice(["true", "false"]),
    }
    with jvm_in(spark, rng.choice(["UTC", LOS_ANGELES, "Asia/Kolkata", "GMT+08:00"])), session_has(spark, options):
        write_by_spark(spark, None, root := tmp_path / "t", tables, rng)
    before = stored(spark, root)
    if seed % 3 == 1:
        copy_from(monkeypatch, 7)
    if seed % 3 == 2:  # As if memory were short.
        monkeypatch.setattr(decoding, "WHOLE_BYTES", 0)
        monkeypatch.setattr(writing, "STRIPE_BYTES", 1)
        monkeypatch.setattr(verification, "KEEP_BYTES", 0)

    report = compact(root, cluster_by="id" if seed % 2 == 0 else None)

    assert (report.files_after, stored(spark, root)) == (1, before)


# Each rises with `id`, so that a row group's statistics rule it out for most values.
RISING = {
    "id": "id",
    "small": "smallint(id - 2000)",
    "tiny": "tinyint(id div 40 - 50)",
    "flag": "id > 2500",
    "d": "if(id IN (1000, 3500), double('NaN'), id - 2000.5D)",
    "f": "float(id / 4)",
    "amount": "cast(id * 10 - 20000 AS decimal(9, 0))",
    "wide": "cast((id - 2000) / 100 AS decimal(38, 10))",
    "text": "if(id % 7 = 1, NULL, concat('é', 1000 + id))",
    "zeros": "concat('a\\u0000', 9000 - id)",
    "long": "concat(1000 + id, repeat('x', 1100))",
    "day": "date_add(date'1580-01-01', int(id))",
    "recent": "date_add(date'2020-01-01', int(id))",
    "ts": "timestamp_micros(1704067200000000 + id * 7200000001)",
    "old": "timestamp_seconds(id * 1000000 - 2500000000)",
}
ENDS = [(0, 1000, 2000, 3000), (999, 1999, 2999, 3999)]
# Not `day`: Java's reader misses a hybrid date before 1582 in a bloom filter, also in its own writer's.
FILTERED = "id,small,d,f,text,recent"


def rows_scanned(frame):
    frame.collect()
    return frame._jdf.queryExecution().executedPlan().collectLeaves().head().metrics().apply("numOutputRows").value()


@pytest.mark.parametrize(
    ("zone", "blooms", "copied"),
    [("UTC", f"{FILTERED},ts,old", None), (LOS_ANGELES, FILTERED, None), ("Australia/Sydney", "", 1500)],
)
def test_spark_finds_every_row_by_the_new_statistics_and_filters(spark, tmp_path, monkeypatch, zone, blooms, copied):
    root, columns = tmp_path / "t", [f"{value} AS {name}" for name, value in RISING.items()]
    options = {"orc.row.index.stride": 1000, "orc.bloom.filter.columns": blooms}
    with jvm_in(spark, zone):
        for start, end in [(0, 2000), (2000, 3000), (3000, 4000)]:
            spark.range(start, end, 1, 1).selectExpr(*columns).write.mode("append").options(**options).orc(str(root))
        source, before = spark.read.orc(str(root)), stored(spark, root)
        # As text, since Python's own zone and calendar would change them.
        texts = source.where(F.col("id").isin(*chain(*ENDS))).selectExpr(*(f"string({n}) AS {n}" for n in RISING))
        rows = {int(row.id): row for row in texts.collect()}
        extremes = [f"{how}({name})" for name in ("id", "tiny", "flag", "f", "day") for how in ("min", "max")]
        aggregates = [*extremes, "count(text)", "count(*)"]
        totals = source.selectExpr(*aggregates).collect()
    if copied:
        copy_from(monkeypatch, copied)

    compact(root, cluster_by=None if copied else "id")

    (file,) = data_files(root)
    assert (stored(spark, root), pyarrow.orc.ORCFile(file).nstripes) == (before, 2 if copied else 1)
    with jvm_in(spark, zone):
        new = spark.read.orc(str(root))
        for name, kind in source.dtypes:
            # The first and the last rows of row groups, which are what their statistics must just take in.
            for ids in ENDS if name not in ("flag", "d", "tiny") else ():
                wanted = [F.lit(rows[n][name]).cast(kind) for n in ids]
                assert sorted(new.where(F.col(name).isin(wanted)).select("id").collect()) == [(n,) for n in ids], name
        assert [rows_scanned(new.where(f"{name} = '{rows[0][name]}'")) for name in ("ts", "text")] == [1000, 1000]
        found = new.where("d > 1e9").selectExpr("id").union(new.where("flag AND text IS NULL").selectExpr("count(*)"))
        assert sorted(row[0] for row in found.collect()) == [214, 1000, 3500]
        with session_has(spark, {"spark.sql.sources.useV1SourceList": "", "spark.sql.orc.aggregatePushdown": "true"}):
            pushed = spark.read.orc(str(root)).selectExpr(*aggregates)
            assert "MIN(id)" in pushed._jdf.queryExecution().executedPlan().toString()
            assert pushed.collect() == totals


def test_large_stripes_are_copied_byte_for_byte_unless_their_codec_differs(spark, tmp_path, monkeypatch):
    copy_from(monkeypatch, 100)
    # pyarrow could not write these again.
    large = pa.table({"t": pa.array(range(-(10**9), 0, 10**6), pa.timestamp("ns"))})
    root = write(tmp_path / "t", large, large, compression="zlib", compression_block_size=2**18)
    with pa.OSFile(str(data_files(root)[0])) as source:
        stripe = (tail := decoding.Tail(source)).read(tail.stripes[0].offset, tail.stripes[0].length)
    write(root, pa.table({"t": pa.array([0] * 200, pa.timestamp("ns"))}), compression="lz4")
    before = stored(spark, root)

    compact(root)

    (new,) = data_files(root)
    assert (new.read_bytes().count(stripe), pyarrow.orc.ORCFile(new).nstripes, stored(spark, root)) == (2, 3, before)


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "zstd", "lz4"])
def test_a_footer_of_several_blocks_is_read_by_java(spark, tmp_path, codec):
    rows = pa.table({f"{'column ' * 100}{number}": [number] for number in range(120)})
    before = stored(spark, root := write(tmp_path / "t", rows, rows, compression=codec))

    compact(root)

    (new,) = map(pyarrow.orc.ORCFile, data_files(root))
    assert (new.compression.lower(), stored(spark, root)) == (codec, before)


def times(*values, unit="ns"):
    return pa.table({"t": pa.array([[value] for value in values], pa.list_(pa.timestamp(unit)))})


@pytest.mark.parametrize(
    ("rows", "options", "cluster_by", "reason"),
    [
        (times(dt.datetime(9999, 12, 31), unit="s"), {}, None, "outside the years"),
        (times(5, -1_500_000_000), {}, None, "before 1970"),
        (pa.table({"n": [Decimal("1.0")]}), {"bloom_filter_columns": [1]}, None, "bloom filter of a decimal"),
        (pa.table({"x": [0.0]}), {}, "x", "would not sort x"),
        (pa.table({"_col0": [1]}), {}, "_col0", "by their position"),
        (pa.table({"__filename": [[1, None]]}), {}, None, "column name __filename"),
    ],
)
def test_what_pyarrow_would_change_is_left_to_spark(tmp_path, rows, options, cluster_by, reason):
    files = snapshot(root := write(tmp_path / "t", rows, rows, **options))

    with pytest.raises(Refused, match=f"it needs Spark.*{reason}"):
        compact(root, cluster_by=cluster_by)

    assert snapshot(root) == files


def test_far_years_are_found_in_the_rows_if_no_statistics_show_them(tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_provider_layout.formats.orc.arrow.limits.shows_far_years", lambda *_: False)
    # The old pyarrow's overflow would turn this one into a likely time.
    root = write(tmp_path / "t", times(0, unit="s"), times(dt.datetime(2600, 1, 1), unit="s"))

    with pytest.raises(Refused, match="outside the years"):
        compact(root)


def test_decimals_with_more_digits_than_their_type_are_left_to_spark(tmp_path):
    rows = pa.table({"n": pa.array([Decimal("1.234")], pa.decimal128(9, 3))})
    for file in data_files(root := write(tmp_path / "t", rows, rows)):
        file.write_bytes(file.read_bytes().replace(b"\x28\x09\x30\x03", b"\x28\x09\x30\x02"))  # To decimal(9,2).

    with pytest.raises(Refused, match="more digits"):
        compact(root)


def tail_of(file):
    return decoding.Tail(pa.BufferReader(file.read_bytes()))


@pytest.mark.parametrize("version", ["0.11", "0.12"])
def test_surplus_digits_that_no_statistics_show_are_left_to_spark(tmp_path, version):
    rows = pa.table({"n": pa.array([Decimal(1), Decimal("2.005"), None, Decimal("3.995"), 9], pa.decimal128(20, 3))})
    assert compact(write(tmp_path / "sound", rows, rows, file_version=version)).files_after == 1
    last = data_files(root := write(tmp_path / "t", rows, rows, file_version=version))[-1]
    for file in data_files(root):
        file.write_bytes(file.read_bytes().replace(b"\x28\x14\x30\x03", b"\x28\x14\x30\x02"))  # To decimal(20,2).

    with pytest.raises(Refused, match="more digits"):
        compact(root)
    with pytest.raises(NeedsSpark, match="more digits"):
        keys.count_buckets([f"file:{last}"], [("n", "decimal(20,2)")], 2)


@pytest.mark.parametrize(
    "strings",
    [
        ["a", "z" * 2000],
        ["a" + "é" * 600] * 2,
        ["a\0c", "a\0a", "a\0z", "a\0d"],
        ["b" + "\U0010ffff" * 300, "a" * 1025],
    ],
    ids=["long", "cut in a character", "zero bytes", "greatest character"],
)
def test_every_row_group_has_a_range_since_old_readers_skip_one_with_none(tmp_path, strings):
    others = {"d": math.nan, "n": Decimal("9" * 38), "t": dt.datetime(1900, 1, 1)}
    rows = pa.table({"s": strings} | {name: [value] * len(strings) for name, value in others.items()})
    compact(root := write(tmp_path / "t", rows, rows))

    tail = tail_of(*data_files(root))
    indexes = {s.integer(Stream.COLUMN): (at, s) for at, s in tail.streams(tail.stripes[0]) if s.last(Stream.KIND) == 6}
    of_row_group = [tail.row_index(*indexes[number])[0].last(RowIndex.STATISTICS) for number in range(5)]
    values = [string.encode() for string in strings]
    for columns in (of_row_group, *tail.stripe_statistics(), tail.statistics):
        _, text, double, number, time = map(Message, columns)
        least, most, total = map(text.message(Statistics.STRING).last, (Range.MINIMUM, Range.MAXIMUM, Range.SUM))
        assert least.decode() <= min(strings) <= max(strings) <= most.decode()
        assert (max(len(least), len(most)) <= 1025, total) == (True, zigzag(2 * sum(map(len, values))))
        ranges = (
            double.message(Statistics.DOUBLE),
            number.message(Statistics.DECIMAL),
            time.message(Statistics.TIMESTAMP),
        )
        assert min(map(len, ranges)) >= 2


def test_a_null_in_a_list_does_not_hide_the_size_of_the_strings(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "WHOLE_BYTES", 10**6)
    rows = pa.table({"s": ["x" * 10**5] * 20, "l": [[1, None]] * 20})
    (file,) = data_files(write(tmp_path / "t", rows, compression="zstd"))

    (stripe,) = decoding.stripes_of("", tail_of(file))

    assert (stripe.batch_rows, stripe.size >= 2 * 10**6) == (1, True)


ROWS = pa.table({"id": range(500), "text": [f"row {n}" for n in range(500)]})


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_damaged_input_is_named_and_not_merged(tmp_path, monkeypatch, is_copied):
    copy_from(monkeypatch, 1 if is_copied else 10**6)
    victim = data_files(root := write(tmp_path / "t", ROWS, ROWS, ROWS, compression="zlib"))[1]
    data = victim.read_bytes()
    victim.write_bytes(data[:200] + b"\xff" * 200 + data[400:])
    files = snapshot(root)

    with pytest.raises(LayoutError, match=r"1\.orc cannot be read"):
        compact(root)

    assert snapshot(root) == files


@pytest.mark.parametrize("kind", [6, 8], ids=["row index", "bloom filter"])
def test_a_stripe_with_a_damaged_index_is_not_copied(tmp_path, monkeypatch, kind):
    copy_from(monkeypatch, 1)
    victim, sound = data_files(root := write(tmp_path / "t", ROWS, ROWS[1:], bloom_filter_columns=[1]))
    tail, data, other = tail_of(victim), bytearray(victim.read_bytes()), tail_of(sound)
    at, stream = next(each for each in tail.streams(tail.stripes[0]) if (each[1][1], each[1][2]) == ([kind], [1]))
    data[at : at + stream.integer(Stream.LENGTH)] = b"\xff" * stream.integer(Stream.LENGTH)
    victim.write_bytes(data)

    compact(root)

    (new,) = data_files(root)
    assert data[3 : tail.stripes[0].index_length] not in new.read_bytes()
    assert other.read(3, other.stripes[0].length) in new.read_bytes()
    assert pyarrow.orc.read_table(new).equals(pa.concat_tables([ROWS[1:], ROWS]))


def test_an_old_pyarrow_reads_keys_in_another_process(tmp_path, monkeypatch):
    (file,) = data_files(write(tmp_path / "t", ROWS.append_column("other", ROWS["id"]), compression="zlib"))
    arguments = [f"file:{file}"], [("text", "string"), ("id", "bigint")], 4
    expected = keys.count_buckets(*arguments)
    monkeypatch.setattr(decoding, "IS_OLD_PYARROW", True)
    monkeypatch.setattr(pyarrow.orc, "ORCFile", None)

    assert (keys.count_buckets(*arguments), sum(expected[0].values())) == (expected, 500)
    data = file.read_bytes()
    file.write_bytes(data[:200] + b"\xff" * 200 + data[400:])
    with pytest.raises(NeedsSpark, match="cannot read the keys"):
        keys.count_buckets(*arguments)


def after_writing(change):
    def fault(monkeypatch):
        write = writing.NewFiles.write

        def spoil(self, location, *rest, **options):
            write(self, location, *rest, **options)
            file = Path(location.removeprefix("file:"))
            file.write_bytes(change(file.read_bytes()))

        monkeypatch.setattr(writing.NewFiles, "write", spoil)

    return fault


def before_encoding(change):
    def fault(monkeypatch):
        unsliced = encoding._unsliced
        monkeypatch.setattr(encoding, "_unsliced", lambda piece: change(unsliced(piece)))

    return fault


def in_another_zone(monkeypatch):
    monkeypatch.setattr(writing, "Encoder", lambda like, zone, *rest: encoding.Encoder(like, "Asia/Tokyo", *rest))


@pytest.mark.parametrize(
    ("fault", "is_copied"),
    [
        (after_writing(lambda data: data.replace(b"row 250", b"row 25O")), True),
        (after_writing(lambda data: data.replace(b"row 99", b"row 98", 1)), False),
        (after_writing(lambda data: b"row 98".join(data.rsplit(b"row 99", 1))), True),
        (after_writing(lambda data: data[:-1]), False),
        (before_encoding(lambda table: table[1:]), False),
        (before_encoding(lambda table: table.set_column(0, "id", table["id"].sort("descending"))), False),
        (in_another_zone, False),
    ],
    ids=["value", "row index", "statistics", "cut short", "row lost", "values swapped", "zone"],
)
def test_verification_rejects_a_new_file_that_differs(tmp_path, monkeypatch, fault, is_copied):
    copy_from(monkeypatch, 1 if is_copied else 10**6)
    rows = ROWS.append_column("t", ROWS["id"].cast(pa.timestamp("s")))
    files = snapshot(root := write(tmp_path / "t", rows, rows))
    fault(monkeypatch)

    with pytest.raises(LayoutError, match="failed verification"):
        compact(root)

    assert snapshot(root) == files


def test_merged_statistics_claim_no_more_than_every_part_knows():
    def merged(field, *parts):
        each = [encoded({Statistics.VALUES: 1, field: part and encoded(part)}) for part in parts]
        return Message(statistics.merged(each)).message(field)

    def ends(least, most, total):
        return {Range.MINIMUM: least, Range.MAXIMUM: most, Range.SUM: total}

    large = ends(*[zigzag(2**62)] * 3)
    assert merged(Statistics.INTEGER, large, large).keys() == {Range.MINIMUM, Range.MAXIMUM}
    assert merged(Statistics.INTEGER, large, None) == {}
    assert math.isnan(merged(Statistics.DOUBLE, ends(1.0, 2.0, None), ends(math.nan, math.nan, None)).last(Range.SUM))
    strings = merged(Statistics.STRING, ends(b"a", b"b", 2), {Range.MINIMUM: b"b", Range.UPPER_BOUND: b"c"})
    assert strings == {Range.MINIMUM: [b"a"], Range.UPPER_BOUND: [b"c"]}
    decimals = merged(Statistics.DECIMAL, ends(b"9", b"9", b"9"), ends(b"-0.5", b"10", b"9.5"))
    assert decimals == ends([b"-0.5"], [b"10"], [b"18.5"])


def test_a_stripe_that_decodes_to_a_gigabyte_takes_far_less(tmp_path):
    (root := tmp_path / "t").mkdir()
    with pyarrow.orc.ORCWriter(root / "large.orc", dictionary_key_size_threshold=1.0, compression="zstd") as writer:
        rows = pa.table({"text": ["x" * 1000] * 10_000})
        for _ in range(100):
            writer.write(rows)
    write(root, rows[:1], compression="zstd")
    # Not `ru_maxrss`, which a process takes over from its parent.
    code = (
        "import sys; from airflow_provider_layout import Layout; print(Layout().compact(sys.argv[1]).rows_rewritten);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )

    count, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", code, root]).split())

    assert (count, kilobytes < 800_000) == (1_000_001, True), kilobytes
