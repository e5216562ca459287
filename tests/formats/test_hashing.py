"""Buckets worked out without Spark, held against Spark's `hash` of the same files."""

import random
import re
import struct
from collections import Counter
from decimal import Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.arrow.calendars import DAY_MICROS
from airflow_provider_layout.formats.registry import open_arrow_format
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.key_types import key_type
from tests.support import data_files

pytestmark = pytest.mark.core

BUCKETS = 99_991
"""So many that each row has its own, and equal counts mean equal hashes."""
ROWS = 300
YEAR_1, YEAR_1582, YEAR_1900, YEAR_10000 = -719_162, -141_427, -25_567, 2_932_897
SPARK, ZONE = "org.apache.spark.version", "org.apache.spark.timeZone"
LEGACY = {"org.apache.spark.legacyDateTime": "", "org.apache.spark.legacyINT96": ""}


def ours(path, *keys, file_format="parquet"):
    (found,) = open_arrow_format(file_format, ()).count_buckets([f"file:{path}"], keys, BUCKETS)
    return found


def assert_as_spark(spark, path, types, file_format="parquet"):
    """For each column, and for all of them as one key. `types` are the table's."""
    # A catalog does not quote the names of fields.
    schema = re.sub(r"(?i)\ba b:", r"`a b`:", ", ".join(f"`{name}` {kind}" for name, kind in types.items()))
    keys = [*([name] for name in types), list(types)]
    hashes = [f"pmod(hash({', '.join(f'`{name}`' for name in names)}), {BUCKETS})" for names in keys]
    rows = spark.read.schema(schema).format(file_format).load(str(path)).selectExpr(*hashes).collect()
    assert rows
    for names, buckets in zip(keys, zip(*rows, strict=True), strict=True):
        assert ours(path, *((name, types[name]) for name in names), file_format=file_format) == Counter(buckets), names


def integers(rng, bits):
    """Of every length, and around each power of two."""
    top = 2 ** rng.randrange(bits)
    return rng.choice([top - 1, -top, rng.randrange(-top, top)])


def decimals(precision, scale):
    def make(rng):
        unscaled = max(1 - 10**precision, min(integers(rng, int(precision * 3.33) + 2), 10**precision - 1))
        return Decimal(unscaled).scaleb(-scale, Context(prec=40))

    return pa.decimal128(precision, scale), make


def floats(rng):
    odd_nan = struct.unpack("d", struct.pack("Q", 0xFFF8_0000_2000_0001))[0]
    return rng.choice([0.0, -0.0, float("nan"), odd_nan, float("inf"), -float("inf"), 1e-40, rng.gauss(0, 1e6)])


def texts(rng):
    return "".join(rng.choices("a é国🙂\0", k=rng.randrange(12)))


def micros(rng, first=YEAR_1 + 5):
    return rng.randrange(first * DAY_MICROS, rng.choice([0, YEAR_10000 - 5]) * DAY_MICROS)


def nullable(make):
    return lambda rng: None if rng.random() < 0.15 else make(rng)


def lists(make):
    return lambda rng: [nullable(make)(rng) for _ in range(rng.choice([0, 1, 2, 7]))]


def points(rng):
    return {"a b": nullable(texts)(rng), "Y": nullable(lists(floats))(rng)}


POINT = pa.struct({"a b": pa.string(), "Y": pa.list_(pa.float64())})
VALUES = {
    "boolean": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "tinyint": (pa.int8(), lambda rng: integers(rng, 8)),
    "smallint": (pa.int16(), lambda rng: integers(rng, 16)),
    "int": (pa.int32(), lambda rng: integers(rng, 32)),
    "bigint": (pa.int64(), lambda rng: integers(rng, 64)),
    "float": (pa.float32(), floats),
    "double": (pa.float64(), floats),
    "string": (pa.string(), texts),
    "binary": (pa.binary(), lambda rng: rng.randbytes(rng.randrange(10))),
    **{f"decimal({p},{s})": decimals(p, s) for p, s in [(5, 2), (9, 0), (18, 18), (19, 3), (38, 10)]},
    "array<bigint>": (pa.list_(pa.int64()), lists(lambda rng: integers(rng, 64))),
    "array<array<string>>": (pa.list_(pa.list_(pa.string())), lists(lists(texts))),
}
NESTED = {"struct<a b:string,Y:array<double>>": (POINT, points)}
NESTED["array<struct<a b:string,Y:array<double>>>"] = pa.list_(POINT), lists(points)
TIMES = {
    "date": (pa.date32(), lambda rng: rng.randrange(YEAR_1, rng.choice([0, YEAR_10000]))),
    "timestamp": (pa.timestamp("us", "UTC"), micros),
    "timestamp_ntz": (pa.timestamp("us"), micros),
    "array<timestamp>": (pa.list_(pa.timestamp("us", "UTC")), lists(micros)),
}


def generated(values, seed):
    rng = random.Random(seed)
    columns = [pa.array([nullable(make)(rng) for _ in range(ROWS)], kind) for kind, make in values]
    return pa.table(columns, [f"c{index}" for index in range(len(columns))])


def by_spark(spark, tmp_path, values, seed, settings=(), file_format="parquet", more=()):
    """A file that Spark wrote, and its types as a catalog gives them."""
    source = generated(values.values(), seed).replace_schema_metadata({SPARK: "3.5.0"})
    pq.write_table(source, tmp_path / "source")
    session = spark.newSession()
    for name, value in dict(settings).items():
        session.conf.set(f"spark.sql.parquet.{name}", value)
    rows = session.read.parquet(str(tmp_path / "source")).selectExpr("*", *more)
    rows.write.save(str(tmp_path / "written"), file_format)
    (path,) = data_files(tmp_path / "written")
    return path, dict(rows.dtypes)


INTERVALS = ["make_ym_interval(0, c2) AS months", "make_dt_interval(c2, 0, 0, c9) AS micros"]
IN_LEGACY_MODE = {"datetimeRebaseModeInWrite": "LEGACY", "int96RebaseModeInWrite": "LEGACY"}
CORRECTED = dict.fromkeys(IN_LEGACY_MODE, "CORRECTED")


@pytest.mark.parametrize(("seed", "legacy"), [(0, "false"), (1, "true")])
def test_every_type_hashes_as_in_spark(spark, tmp_path, seed, legacy):
    path, types = by_spark(spark, tmp_path, VALUES | NESTED, seed, {"writeLegacyFormat": legacy}, more=INTERVALS)

    assert {"interval year to month", "interval day to second"} < set(types.values())
    assert_as_spark(spark, path, types)


@pytest.mark.parametrize("modes", [CORRECTED, IN_LEGACY_MODE], ids=["Gregorian", "hybrid"])
@pytest.mark.parametrize("form", ["INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"])
def test_dates_and_timestamps_hash_as_in_spark_in_each_form_and_calendar(spark, tmp_path, form, modes):
    assert_as_spark(spark, *by_spark(spark, tmp_path, TIMES, form, modes | {"outputTimestampType": form}))


def test_orc_keys_hash_as_in_spark(spark, tmp_path):
    recent = {"date": (pa.date32(), lambda rng: rng.randrange(YEAR_1582, YEAR_10000))}
    path, types = by_spark(spark, tmp_path, VALUES | NESTED | recent, 2, file_format="orc", more=INTERVALS)

    assert_as_spark(spark, path, types, "orc")


def written(tmp_path, column, keys=None, **options):
    pq.write_table(pa.table({"k": column}, metadata=keys), path := tmp_path / "f.parquet", **options)
    return path


def test_each_day_around_the_julian_leap_days_is_rebased_as_in_spark(spark, tmp_path):
    leap_days = [-719_471 + 36_525 * century for century in range(-3, 16)]
    days = np.array([day + step for day in [*leap_days, YEAR_1582, YEAR_1900] for step in range(-12, 13)], np.int32)
    instants = np.maximum(days, YEAR_1).astype(np.int64) * DAY_MICROS + np.resize([0, 1, DAY_MICROS - 1], len(days))
    columns = {"d": pa.array(days, pa.date32()), "t": pa.array(instants, pa.timestamp("us", "UTC"))}
    pq.write_table(pa.table(columns, metadata={SPARK: "3.5.0", ZONE: "UTC"} | LEGACY), path := tmp_path / "f")

    assert_as_spark(spark, path, {"d": "date", "t": "timestamp"})


def test_the_nanoseconds_of_another_engines_int96_are_cut_as_in_spark(spark, tmp_path):
    rng = random.Random(0)
    nanos = pa.array([rng.randrange(2**62) for _ in range(ROWS)], pa.timestamp("ns"))

    assert_as_spark(spark, written(tmp_path, nanos, use_deprecated_int96_timestamps=True), {"k": "timestamp"})


def test_what_other_writers_store_hashes_by_the_tables_type(spark, tmp_path):
    cases = [
        ("smallint", VALUES["tinyint"]),
        ("int", VALUES["smallint"]),
        ("smallint", (pa.uint8(), lambda rng: rng.randrange(2**8))),
        ("bigint", (pa.uint32(), lambda rng: rng.randrange(2**32))),
        ("decimal(20,0)", (pa.uint64(), lambda rng: rng.randrange(2**64))),
        ("bigint", (pa.duration("s"), VALUES["bigint"][1])),
        ("string", (pa.dictionary(pa.int32(), pa.string()), texts)),
        ("string", VALUES["binary"]),
        ("binary", (pa.large_string(), texts)),
        ("binary", (pa.binary(3), lambda rng: rng.randbytes(3))),
        ("double", VALUES["double"]),
        ("float", VALUES["float"]),
        ("struct<y:array<double>,added:int,A B:string>", (POINT, points)),
    ]
    if not spark.version.startswith("3."):  # Spark 3 does not widen these.
        cases += [
            ("bigint", VALUES["int"]),
            ("double", VALUES["int"]),
            ("double", VALUES["float"]),
            ("decimal(12,2)", VALUES["int"]),
            ("decimal(25,5)", VALUES["bigint"]),
            ("decimal(12,4)", VALUES["decimal(5,2)"]),
            ("decimal(30,2)", VALUES["decimal(5,2)"]),
            ("timestamp_ntz", (pa.date32(), lambda rng: rng.randrange(YEAR_1582, YEAR_10000))),
            ("array<bigint>", (pa.large_list(pa.int16()), lists(VALUES["smallint"][1]))),
        ]
    pq.write_table(generated([values for _, values in cases], 3), path := tmp_path / "f", row_group_size=ROWS // 3)

    assert_as_spark(spark, path, {f"C{index}": kind for index, (kind, _) in enumerate(cases)})


def test_char_and_varchar_hash_as_the_strings_that_are_stored(tmp_path):
    path = written(tmp_path, ["é   ", "abcd", None])

    assert ours(path, ("k", "char(4)")) == ours(path, ("k", "varchar(9)")) == ours(path, ("k", "string"))


ANCIENT = pa.array([YEAR_1900 * DAY_MICROS - 1], pa.timestamp("us", "UTC"))


@pytest.mark.parametrize(
    ("column", "kind", "keys", "reason"),
    [
        (["a"], "string collate UTF8_LCASE", None, "only Spark hashes"),
        (["a"], "char(2)", None, "may pad"),
        ([1], "int", None, "stores a key of type int as int64"),
        ([1], "string", None, "stores a key"),
        ([1.0], "float", None, "stores a key"),
        ([Decimal("1.25")], "decimal(9,1)", None, "stores a key"),
        (pa.array([1], pa.timestamp("ns")), "timestamp", None, "stores a key"),
        ([{"a:int,b": 1}], "struct<a:int,b:bigint>", None, "stores a key"),
        ([{"a": 1, "A": 2}], "struct<a:bigint>", None, "several columns"),
        (pa.array([YEAR_1582 - 1], pa.date32()), "date", None, "before 1582"),
        (ANCIENT, "timestamp", None, "before 1900"),
        (ANCIENT, "timestamp", {SPARK: "2.4.8"}, "before 1900"),
        (ANCIENT, "timestamp", {SPARK: "3.5.0", ZONE: "Europe/Paris"} | LEGACY, "before 1900"),
    ],
)
def test_keys_that_spark_might_read_otherwise_are_left_to_it(tmp_path, column, kind, keys, reason):
    with pytest.raises(NeedsSpark, match=reason):
        ours(written(tmp_path, column, keys), ("k", kind))


def test_a_key_that_a_file_lacks_may_have_a_default(tmp_path):
    with pytest.raises(NeedsSpark, match="default"):
        ours(written(tmp_path, [1]), ("added", "int"))


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_a_file_that_is_damaged_or_gone_gets_a_reason_and_an_empty_one_has_no_rows(tmp_path, file_format):
    (tmp_path / "text").write_text("This table holds events.")
    (tmp_path / "empty").touch()

    found = [ours(tmp_path / name, ("k", "int"), file_format=file_format) for name in ("text", "gone", "empty")]

    assert [type(found[0]), type(found[1]), found[2]] == [str, str, {}]


@pytest.mark.parametrize(
    "text", ["map<int,int>", "variant", "array<int", "array<int,int>", "struct<>", "struct<a,b:int>", "int>", "decimal"]
)
def test_a_type_that_is_not_understood_is_not_guessed(text):
    assert key_type(text) is None
