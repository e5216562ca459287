"""Both of the product's versions of Hive's hash, judged by the classes in Hive's own jars."""

import datetime
import random
import struct

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from airflow_provider_layout.formats.arrow import hive_hashing
from airflow_provider_layout.formats.arrow.buckets import Buckets
from airflow_provider_layout.formats.arrow.calendars import Times
from airflow_provider_layout.formats.spark.hive_hashing import hive_bucket_of
from airflow_provider_layout.model.errors import NeedsSpark

pytestmark = pytest.mark.core

ALL_BITS = 2**31 - 1
EPOCH = datetime.date(1970, 1, 1)
PACKING = {"smallint": ">h", "int": ">i", "bigint": ">q"}
STORED = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "date": pa.date32(),
    "string": pa.string(),
    "varchar(9)": pa.string(),
}
ROWS = 24


def values_of(kind):
    rng = random.Random(kind)
    if kind == "boolean":
        found = [rng.random() < 0.5 for _ in range(ROWS)]
    elif kind == "date":
        found = [EPOCH + datetime.timedelta(rng.randint(-99_000, 99_000)) for _ in range(ROWS)]
    elif kind.endswith("int"):
        top = 2 ** (STORED[kind].bit_width - 1)
        found = [0, -1, -top, top - 1, *(rng.randrange(-top, top) for _ in range(ROWS))]
    else:
        found = ["".join(rng.choices("ab\0é€😀", k=length % 10)) for length in range(ROWS)]
    return [*found[: ROWS - 1], None]


def by_hive(jvm, kind, value, hashing):
    """Spark comes with Hive 2.3, which has Murmur3 but not version 2's choice of bytes. Trino judges that."""
    if value is None:
        return 0
    if kind == "date":
        kind, value = "int", (value - EPOCH).days
    if hashing == "hive2" and kind not in ("boolean", "tinyint"):
        data = struct.pack(PACKING[kind], value) if kind in PACKING else value.encode()
        return jvm.org.apache.hive.common.util.Murmur3.hash32(data)
    serde = jvm.org.apache.hadoop.hive.serde2
    inspector = serde.typeinfo.TypeInfoUtils.getStandardWritableObjectInspectorFromTypeInfo(
        serde.typeinfo.TypeInfoUtils.getTypeInfoFromTypeString(kind)
    )
    text = serde.objectinspector.primitive.PrimitiveObjectInspectorFactory.javaStringObjectInspector
    converter = serde.objectinspector.ObjectInspectorConverters.getConverter(text, inspector)
    stored = converter.convert("" if value is False else str(value))  # To Hive any other text is true.
    return serde.objectinspector.ObjectInspectorUtils.hashCode(stored, inspector)


def by_numpy(columns, keys, hashing):
    return Buckets(keys, ALL_BITS, lambda _: Times(), hashing).of(pa.record_batch(columns)).tolist()


@pytest.mark.parametrize("hashing", ["hive1", "hive2"])
def test_each_type_of_key_hashes_as_in_hive(spark, monkeypatch, hashing):
    monkeypatch.setattr(hive_hashing, "_BYTES_AT_ONCE", 40)
    keys = [(f"k{index}", kind) for index, kind in enumerate(STORED)]
    values = {name: values_of(kind) for name, kind in keys}
    hashes = {name: [by_hive(spark._jvm, kind, value, hashing) for value in values[name]] for name, kind in keys}
    choices = [*([key] for key in keys), keys[2:7]]
    expected = [
        [
            (sum(hashes[name][row] * 31**power for power, (name, _) in enumerate(reversed(some))) & ALL_BITS) % ALL_BITS
            for row in range(ROWS)
        ]
        for some in choices
    ]

    # A slice has offsets that do not start at 0.
    columns = {name: pa.array([values[name][1], *values[name]], STORED[kind])[1:] for name, kind in keys}
    assert [by_numpy(columns, some, hashing) for some in choices] == expected

    schema = ", ".join(f"{name} {kind.replace('varchar(9)', 'string')}" for name, kind in keys)
    rows = spark.createDataFrame(list(zip(*values.values(), strict=True)), schema).coalesce(1)
    found = rows.select(
        *(hive_bucket_of([(F.col(n), kind) for n, kind in some], ALL_BITS, hashing) for some in choices)
    )
    assert [list(column) for column in zip(*found.collect(), strict=True)] == expected


def test_a_narrower_or_encoded_column_hashes_by_the_tables_type():
    def hashed(column, kind):
        return by_numpy({"k": column}, [("k", kind)], "hive2")

    assert hashed(pa.array([-5, None], pa.int32()), "bigint") == hashed(pa.array([-5, None]), "bigint")
    assert hashed(pa.array([-5], pa.int32()), "smallint") == hashed(pa.array([-5], pa.int16()), "smallint")
    assert hashed(pa.array(["é", ""]).dictionary_encode(), "string") == hashed(pa.array(["é", ""]), "string")


@pytest.mark.parametrize(
    ("column", "kind", "reason"),
    [
        (pa.array([1]), "int", "stores a key of type int as int64"),
        (pa.array([300], pa.int32()), "tinyint", "stores a key of type tinyint as int32"),
        (pa.array([1], pa.int32()), "string", "stores a key of type string"),
        (pa.array(["abc"]), "varchar(2)", "longer values"),
        (pa.array([datetime.date(1500, 1, 1)]), "date", "before 1582"),
    ],
)
def test_values_that_engines_read_differently_are_not_hashed(column, kind, reason):
    with pytest.raises(NeedsSpark, match=reason):
        by_numpy({"k": column}, [("k", kind)], "hive1")
