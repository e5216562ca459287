"""Parquet that parquet-avro wrote, as read by parquet-avro, Spark and Trino before and after a merge with no JVM."""

import json
import subprocess
from pathlib import Path

from airflow_provider_layout import Layout
from dev.servers import fetch, processes
from tests.formats.test_foreign import elements, files_in, in_fewest_bytes

POINT = {"type": "record", "name": "Point", "fields": [{"name": "x", "type": "int"}, {"name": "y", "type": "int"}]}
FIELDS = {
    "id BIGINT": ("long", lambda n: n),
    "kind STRING": ({"type": "enum", "name": "Kind", "symbols": ["VIEW", "BUY"]}, lambda n: ["VIEW", "BUY"][n % 2]),
    "tags ARRAY<STRING>": ({"type": "array", "items": "string"}, lambda n: ["a", "é"][: n % 3]),
    "points ARRAY<STRUCT<x: INT, y: INT>>": (
        ["null", {"type": "array", "items": POINT}],
        lambda n: {"array": [{"x": n, "y": -n}] * (n % 3)} if n % 4 else None,
    ),
    "grid ARRAY<ARRAY<INT>>": (
        {"type": "array", "items": {"type": "array", "items": "int"}},
        lambda n: [[n], [], [1, 2]],
    ),
    "counts MAP<STRING, BIGINT>": ({"type": "map", "values": "long"}, lambda n: {"k": n} if n % 2 else {}),
    "price DECIMAL(20, 2)": (
        {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2},
        lambda n: in_fewest_bytes((n - 4) * 9999).decode("latin-1"),
    ),
    "fee DECIMAL(9, 2)": (
        {"type": "fixed", "name": "Fee", "size": 16, "logicalType": "decimal", "precision": 9, "scale": 2},
        lambda n: (4 - n).to_bytes(16, "big", signed=True).decode("latin-1"),
    ),
    "day DATE": ({"type": "int", "logicalType": "date"}, lambda n: 19_000 + n),
}
FILTERS = ("true", "price < 0", "price > 200", "kind = 'BUY'")


def parquet_avro(*arguments):
    command = [*processes.java("256m", fetch.parquet_avro_jars()), Path(__file__).with_name("AvroParquet.java")]
    printed = subprocess.run([*command, *arguments], check=True, capture_output=True, text=True).stdout
    return sorted(line for line in printed.splitlines() if line.startswith("record "))


def test_lists_enums_and_decimals_are_merged_once_and_every_reader_sees_the_same(spark, trino, name, tmp_path):
    (root := tmp_path / "t").mkdir()
    fields = {column.split()[0]: field for column, field in FIELDS.items()}
    schema = {"type": "record", "name": "Click", "fields": [{"name": k, "type": v[0]} for k, v in fields.items()]}
    lines = (json.dumps({column: value(n) for column, (_, value) in fields.items()}) for n in range(9))
    (rows := tmp_path / "rows").write_text("\n".join(lines))
    records, stored = parquet_avro("write", json.dumps(schema), rows, root), elements(files_in(root)[0])
    spark.sql(f"CREATE EXTERNAL TABLE {name} ({', '.join(FIELDS)}) STORED AS PARQUET LOCATION '{root.as_uri()}'")
    query = " UNION ALL ".join(f"SELECT {at} AS f, * FROM {name} WHERE {text}" for at, text in enumerate(FILTERS))

    def answers():
        spark.catalog.refreshTable(name)
        return [sorted(found, key=lambda row: row[:2]) for found in (spark.sql(query).collect(), trino.sql(query))]

    before = answers()
    report = Layout().compact(str(root), settle_time="0s")

    assert (report.files_after, report.left_alone, len(records)) == (1, (), 9)
    assert (elements(files_in(root)[0]), parquet_avro("read", root), answers()) == (stored, records, before)
    assert [{row[0] for row in found} for found in before] == [set(range(len(FILTERS)))] * 2
    # In the old files, Trino misreads the bounds of so wide a decimal.
    assert trino.sql(f"SELECT id FROM {name} WHERE fee < 0 ORDER BY id") == [(5,), (6,), (7,), (8,)]
    assert Layout().compact(str(root), settle_time="0s").change_id is None
