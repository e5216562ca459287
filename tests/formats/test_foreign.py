"""Files that Spark did not write, and files that differ only in ways that change no row, merge with no JVM."""

import base64
import json
import random
from collections import Counter
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.formats.arrow import verification
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import thrift
from airflow_provider_layout.formats.parquet.arrow.sharing import keys_of
from airflow_provider_layout.formats.parquet.arrow.splice import selection
from airflow_provider_layout.stores.local import LocalStore
from tests.formats.generated import LEAVES, exact_rows, random_schema, random_tables, seeds
from tests.formats.test_appending import append_all_row_groups
from tests.formats.test_arrow import merge, output
from tests.formats.test_parquet_features import amend, footers
from tests.formats.test_splice import COPYABLE, copied


@pytest.fixture
def root(tmp_path):
    (tmp_path / "t").mkdir()
    return tmp_path / "t"


def files_in(directory):
    return sorted(file for file in directory.iterdir() if file.name[0] not in "._")


def compacted(directory, **options):
    """The one file that is left."""
    report = Layout().compact(str(directory), **options)
    assert (report.left_alone, report.files_after) == ((), 1)
    return files_in(directory)[0]


def elements(file):
    return fmt.read_schema(file.read_bytes())[0]


def by_duckdb(files):
    return Counter(
        row for file in files for row in duckdb.read_parquet(str(file)).select("COLUMNS(*)::TEXT").fetchall()
    )


def by_spark(session, directory, *filters):
    frame = session.read.format("orc" if "orc" in directory.name else "parquet").load(str(directory))
    found = [frame.where(text).selectExpr("cast(struct(*) AS string)") for text in ("true", *filters)]
    return frame.dtypes, [sorted(row[0] for row in rows.collect()) for rows in found]


# Nullability.


def with_required_fields(rng, field, arrays):
    """Some of the fields that hold no null are required."""
    kind = field.type
    if pa.types.is_struct(kind):
        present = [array.drop_null() for array in arrays]
        kind = pa.struct([with_required_fields(rng, own, [a.field(own.name) for a in present]) for own in kind])
    elif pa.types.is_list(kind):
        kind = pa.list_(with_required_fields(rng, kind.value_field, [array.flatten() for array in arrays]))
    return pa.field(field.name, kind, any(array.null_count for array in arrays) or rng.random() < 0.3)


@pytest.mark.parametrize("seed", seeds(12))
def test_files_that_differ_in_nullability_merge_under_the_loosest_schema(root, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(verification, "KEEP_BYTES", rng.choice([0, 2**30]))
    schema = random_schema(rng, LEAVES.keys() - {"category", "null"}, odd_names=False)
    tables = [table.slice(start, 2) for table in random_tables(rng, schema) for start in (0, 2, 4)]
    store_schema = rng.random() < 0.5
    for number, table in enumerate(tables):
        pq.write_table(table, file := root / f"{number}.parquet", store_schema=store_schema)
        pq.write_table(table := pq.read_table(file), file, store_schema=store_schema)  # Reading changes some types.
        fields = [with_required_fields(rng, field, table[field.name].chunks) for field in table.schema]
        try:
            strict = table.cast(pa.schema(fields))
            pq.write_table(strict, file.with_suffix(".tmp"), store_schema=store_schema)
            file.with_suffix(".tmp").replace(file)
        except pa.ArrowException:  # pyarrow takes what lies under a null for nulls. That file stays optional.
            file.with_suffix(".tmp").unlink(missing_ok=True)
    olds = files_in(root)
    assert len({footer.kind for footer in footers(root)}) == 1
    optional = [
        any(each[3][1] == fmt.OPTIONAL for each in own) for own in zip(*(elements(f)[1:] for f in olds), strict=True)
    ]
    rows = exact_rows(*map(pq.read_table, olds))

    new = compacted(root, cluster_by=rng.choice([None, ["id"]]))

    assert exact_rows(pq.read_table(new)) == rows
    assert [element[3][1] == fmt.OPTIONAL for element in elements(new)[1:]] == optional


def test_the_schemas_in_footer_keys_allow_the_nulls_that_the_new_file_has(root):
    for number, loose in enumerate("ab"):
        schema = pa.schema([pa.field(name, pa.int64(), name == loose) for name in "abc"])
        fields = [{"name": name, "type": "long", "nullable": name == loose} for name in "abc"]
        key = {"org.apache.spark.sql.parquet.row.metadata": json.dumps({"fields": fields}, separators=(",", ":"))}
        rows = pa.table({name: [None if name == loose else 1] for name in "abc"}, schema.with_metadata(key))
        pq.write_table(rows, root / f"{number}.parquet")

    keys = pq.read_metadata(compacted(root)).metadata

    arrow = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(keys[b"ARROW:schema"])))
    spark = json.loads(keys[b"org.apache.spark.sql.parquet.row.metadata"])["fields"]
    assert [field.nullable for field in arrow] == [field["nullable"] for field in spark] == [True, True, False]


def test_pages_of_other_levels_are_never_copied(root, monkeypatch):
    append_all_row_groups(monkeypatch)
    copy_any_pages(monkeypatch)
    for number in range(2):
        schema = pa.schema([pa.field("id", pa.int64(), bool(number))])
        pq.write_table(pa.table({"id": range(100)}, schema), root / f"{number}.parquet", **COPYABLE)

    assert pq.read_table(output(merge(root)))["id"].to_pylist() == [*range(100)] * 2


@pytest.mark.parametrize("path", ["pyarrow", "spark"])
def test_sparks_files_that_differ_in_nullability_merge(spark, layout, root, monkeypatch, path):
    if path == "spark":
        monkeypatch.setattr(LocalStore, "arrow_access", lambda *_: "the test says so")
    for value in ("id", "nullif(id, 1)"):
        columns = f"{value} AS n", f"named_struct('x', {value}) AS s", f"array({value}) AS a", f"map(id, {value}) AS m"
        spark.range(0, 3, 1, 1).selectExpr(*columns).write.mode("append").parquet(str(root))
    before = by_spark(spark, root, "n IS NULL", "s.x IS NULL")

    report = layout.compact(str(root))

    assert (report.files_after, report.rewrites[0].path) == (1, path)
    assert by_spark(spark, root, "n IS NULL", "s.x IS NULL") == before


# Footer keys.


@pytest.mark.parametrize("key", ["query_id", "trino_query_id", "com.databricks.spark.jobGroupId"])
def test_a_key_that_describes_one_file_is_left_out_and_the_others_stay(root, key):
    for number in range(3):
        keys = {"owner": "sales"} | ({key: f"q{number}"} if number != 1 else {})
        pq.write_table(pa.table({"id": [number]}).replace_schema_metadata(keys), root / f"{number}.parquet")

    new = compacted(root)

    assert pq.read_metadata(new).metadata.keys() == {b"owner", b"ARROW:schema"}
    assert (pq.read_schema(new).metadata, pq.read_table(new)["id"].to_pylist()) == ({b"owner": b"sales"}, [0, 1, 2])


def test_files_with_other_values_of_an_unknown_key_stay_apart(root):
    for number in range(2):
        rows = pa.table({"id": [number]}).replace_schema_metadata({"unit": f"u{number}"})
        pq.write_table(rows, root / f"{number}.parquet")

    assert len(Layout().compact(str(root)).left_alone) == 2


def test_slices_of_a_pandas_frame_merge(root):
    frame = pd.DataFrame({"v": list("abcdefg")})
    for number, part in enumerate((frame[2:4], frame[:2], frame[4::2])):
        part.to_parquet(root / f"{number}.parquet")
    before = pd.read_parquet(root)

    compacted(root)

    pd.testing.assert_frame_equal(pd.read_parquet(root), before)


@pytest.mark.parametrize(("count", "options"), [(2, {}), (1, {"cluster_by": ["v"]})])
def test_a_column_that_pandas_keeps_as_a_range_in_the_footer_stays_with_its_rows(root, count, options):
    for number in range(count):
        pd.DataFrame({"v": list("cab")}, pd.RangeIndex(100, 103, name="id")).to_parquet(root / f"{number}.parquet")

    report = Layout().compact(str(root), **options)

    assert [pd.read_parquet(file).v.to_dict() for file in files_in(root)] == [{100: "c", 101: "a", 102: "b"}] * count
    assert "the index id" in report.left_alone[0].reason


# Schemas that pyarrow does not write.


def copy_any_pages(monkeypatch):
    for name, value in {"MIN_ROWS": 1, "MIN_PAGE_BYTES": 1, "MIN_COPIED": 0, "MAX_GROWTH": 1000}.items():
        monkeypatch.setattr(selection, name, value)


def as_decimals(precision):
    def annotate(footer):
        column = fmt.items(footer, fmt.File.SCHEMA)[-1]
        column |= {6: (thrift.I32, 5), 7: (thrift.I32, 2), 8: (thrift.I32, precision)}
        for chunks in fmt.chunks(footer):
            fmt.drop_bounds(chunks[-1])

    return annotate


def in_fewest_bytes(number):
    return number.to_bytes((number + (number < 0)).bit_length() // 8 + 1, "big", signed=True)


@pytest.mark.parametrize("way", ["decoded", "sorted", "beside copied pages"])
@pytest.mark.parametrize(
    ("kind", "precision", "store"),
    [
        (pa.binary(), 9, in_fewest_bytes),
        (pa.binary(), 50, in_fewest_bytes),
        (pa.binary(16), 9, lambda number: number.to_bytes(16, "big", signed=True)),
        (pa.binary(16), 20, lambda number: number.to_bytes(16, "big", signed=True)),
        (pa.int64(), 9, int),
    ],
)
def test_decimals_keep_their_bytes_and_get_true_bounds(root, monkeypatch, kind, precision, store, way):
    if way == "beside copied pages":
        copy_any_pages(monkeypatch)
    numbers = [[127, -129, None, 0, 128], [-1, 999_999_999, -128, 255, -32_769]]
    for index, some in enumerate(numbers):
        rows = pa.table(
            {"id": range(5 * index, 5 * index + 5), "d": pa.array([n if n is None else store(n) for n in some], kind)}
        )
        pq.write_table(rows, file := root / f"{index}.parquet", **COPYABLE | {"use_dictionary": ["d"]})
        amend(file, as_decimals(precision))
    old, expected = elements(file), [*numbers[0], *numbers[1]]
    if way == "sorted":
        expected.sort(key=lambda number: (number is not None, number))

    new = root / output(merge(root, sort_by=("d",) if way == "sorted" else ()))

    assert elements(new) == old
    assert pq.read_table(new)["d"].to_pylist() == [n if n is None else Decimal(n) / 100 for n in expected]
    bounds = pq.read_metadata(new).row_group(0).column(1).statistics
    true = (None, None) if (kind, precision) == (pa.binary(16), 9) else (store(-32_769), store(999_999_999))
    assert (bounds.min_raw, bounds.max_raw, bounds.null_count) == (*true, 1)
    assert ("id" in copied(root, new)) == (way == "beside copied pages")
    amend(new, lambda footer: [fmt.items(footer, 2)[-1].pop(field) for field in (6, 7, 8)])
    assert pq.read_table(new)["d"].to_pylist() == [n if n is None else store(n) for n in expected]


def test_the_pages_of_wide_decimals_are_copied_beside_those_that_are_encoded_again(root, monkeypatch):
    copy_any_pages(monkeypatch)
    for index in range(6):
        stored = [(n * 6 + index).to_bytes(16, "big", signed=True) for n in range(-20, 20)]
        options = COPYABLE | {"use_dictionary": index == 5}
        pq.write_table(pa.table({"d": pa.array(stored, pa.binary(16))}), file := root / f"{index}.parquet", **options)
        amend(file, as_decimals(9))
    values = pq.read_table(root)["d"].to_pylist()

    new = output(merge(root))

    assert pq.read_table(new)["d"].to_pylist() == values
    assert duckdb.read_parquet(new).filter("d < 0").count("*").fetchall() == [(120,)]


@pytest.mark.parametrize("cluster_by", [None, ["id"]])
def test_int96_with_nanoseconds_beside_far_years_keeps_every_bit(spark, root, cluster_by):
    """Hive's tables often end a period on the last day of 9999."""
    for id, (time, unit) in enumerate([(1_600_000_000_123_456_789, "ns"), (253_402_300_799_999_999, "us")]):
        times = pa.array([time, None, time], pa.timestamp(unit))
        rows = pa.table({"id": [id] * 3, "ts": times, "all": pa.ListArray.from_arrays([0, 2, 2, 3], times)})
        pq.write_table(rows, file := root / f"{id}.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
        amend(file, lambda footer: footer.update({fmt.File.CREATED_BY: (thrift.BINARY, b"parquet-mr version 1.8.1")}))

    def readings():
        # Nanoseconds that have wrapped around still tell each value from its neighbours.
        units = (pq.ParquetFile(f, coerce_int96_timestamp_unit=u).read() for f in files_in(root) for u in ("us", "ns"))
        return exact_rows(*units), by_spark(spark, root, "ts > '9000-01-01'")

    before, schema = readings(), elements(file)
    new = compacted(root, cluster_by=cluster_by)

    assert (readings(), elements(new)) == (before, schema)
    assert (footer := pq.read_metadata(new)).created_by.startswith("parquet-mr")
    assert footer.row_group(0).column(1).physical_type == "INT96"


PARQUET_MR = """message row {
  required int64 id;
  required group tags (LIST) { repeated binary array (STRING); }
  optional group points (LIST) { repeated group array { required int32 x; optional binary kind (ENUM); } }
  optional group pairs (LIST) { repeated group pairs_tuple { optional int32 only; } }
  repeated int32 bare;
  optional group m (MAP) { repeated group map (MAP_KEY_VALUE) { optional binary key (STRING); optional int32 value; } }
  optional binary price (DECIMAL(20,2));
}"""


def write_with_parquet_mr(spark, file, ids):
    hadoop, parquet = spark._jvm.org.apache.hadoop, spark._jvm.org.apache.parquet
    schema = parquet.schema.MessageTypeParser.parseMessageType(PARQUET_MR)
    builder = parquet.hadoop.example.ExampleParquetWriter.builder(hadoop.fs.Path(str(file)))
    writer = builder.withType(schema).withExtraMetaData({"parquet.avro.schema": "{}"}).build()
    for id in ids:
        row = parquet.example.data.simple.SimpleGroup(schema)
        row.add("id", 2**40 + id)
        tags = row.addGroup("tags")
        points, pairs, entries = (row.addGroup(name) if id % 4 else None for name in ("points", "pairs", "m"))
        for number in range(id % 3):
            tags.add("array", f"t{number}")
            row.add("bare", number)
            if points:
                point = points.addGroup("array").append("x", id)
                pair, entry = pairs.addGroup("pairs_tuple"), entries.addGroup("map").append("key", f"k{number}")
                if number:
                    point.add("kind", "RED")
                    pair.add("only", id)
                    entry.add("value", id)
        row.add("price", parquet.io.api.Binary.fromConstantByteArray(in_fewest_bytes((id - 5) * 100)))
        writer.write(row)
    writer.close()


def test_lists_of_two_levels_and_maps_with_optional_keys_keep_their_schema(spark, root):
    for number in range(2):
        write_with_parquet_mr(spark, root / f"{number}.parquet", range(number * 6, number * 6 + 6))
    filters = "price < 0", "size(tags) = 0", "m['k1'] > 1"
    before, schema = (by_spark(spark, root, *filters), by_duckdb(files_in(root))), elements(files_in(root)[0])

    new = compacted(root)

    assert (by_spark(spark, root, *filters), by_duckdb([new])) == before
    assert (elements(new), keys_of(fmt.read_footer(new.read_bytes()))["parquet.avro.schema"]) == (schema, "{}")


HIVE = {
    "id BIGINT": "id",
    "v VARCHAR(5)": "if(id = 1, NULL, concat('é', id))",
    "c CHAR(4)": "string(id)",
    "a ARRAY<VARCHAR(3)>": "if(id = 2, NULL, array('x', NULL, string(id)))",
    "m MAP<STRING, ARRAY<INT>>": "map('k', array(int(id), NULL))",
    "s STRUCT<x: DECIMAL(7, 2), y: ARRAY<STRUCT<z: DATE>>>": "struct(id - 4.5, array(struct(date'2024-01-31')))",
    "t TIMESTAMP": "timestamp'2024-03-31 02:30:00.123456'",
}


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_hives_files_merge_and_hives_own_reader_sees_the_same(spark, name, tmp_path, file_format):
    hive, root = spark.newSession(), tmp_path / file_format
    hive.conf.set(f"spark.sql.hive.convertMetastore{file_format.title()}", "false")
    hive.sql(f"CREATE EXTERNAL TABLE {name} ({', '.join(HIVE)}) STORED AS {file_format} LOCATION '{root}'")
    hive.range(0, 9, 1, 3).selectExpr(*HIVE.values()).write.insertInto(name)
    assert not any(b"org.apache.spark" in file.read_bytes() for file in files_in(root))

    def readings():
        hive.catalog.refreshTable(name)
        by_hive = hive.sql(f"SELECT * FROM {name} UNION ALL SELECT * FROM {name} WHERE c = '7' OR v = 'é3'")
        return sorted(by_hive.collect(), key=lambda row: row.id), by_spark(spark, root)

    before = readings()
    compacted(root)

    assert (readings(), len(before[0])) == (before, 11)
