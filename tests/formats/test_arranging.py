"""Sorting and routing, against Python's own `sorted`."""

import datetime
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_layout.formats.arrow import ordering, routing, sorting
from airflow_provider_layout.formats.arrow.ordering import order_of

TEXTS = ["", "\0", "\0\0", "a", "a\0", "B", "é", "\U0001f600", "abcdefgh", "abcdefgh\0", "abcdefghi", "abcdefgi"]
VALUES = {
    pa.bool_(): [False, True],
    pa.int8(): [-128, -1, 0, 127],
    pa.int32(): [7],
    pa.int64(): [-(2**63), -(2**63) + 1, -1, 0, 1, 2**40, 2**63 - 2, 2**63 - 1],
    pa.uint32(): [0, 2**31, 2**32 - 1],
    pa.uint64(): [0, 1, 2**63, 2**64 - 1],
    pa.date32(): [datetime.date(1, 1, 1), datetime.date(1969, 12, 31), datetime.date(2024, 2, 29)],
    pa.timestamp("us"): [datetime.datetime(year, 1, 1, microsecond=n) for year in (1, 1970, 9999) for n in (0, 1)],
    pa.decimal128(18, 2): [Decimal(text) for text in ("-9999999999999999.99", "-0.01", "0", "0.01", "5")],
    pa.decimal128(38, 0): [Decimal(n) for n in (-(2**70), -1, 0, 2**64, 2**64 + 1)],
    pa.string(): TEXTS,
    pa.large_string(): [f"https://example.org/{text}" for text in TEXTS],
    pa.binary(): [b"", b"\0", b"\x7f", b"\x80", b"\xff" * 7, b"\xff" * 8, b"\xff" * 9],
    pa.binary(2): [b"\0\xff", b"\x80\0", b"\xff\xff"],
    pa.null(): [None],
}


@pytest.mark.parametrize("sample_rows", [8, 2048], ids=["strings by rank", "strings by prefix"])
def test_keys_of_any_types_are_ordered_stably_with_nulls_first(monkeypatch, sample_rows):
    monkeypatch.setattr(ordering, "_SAMPLE_ROWS", sample_rows)
    rng = random.Random(0)
    for _ in range(1500):
        count, kinds = rng.choice([1, 2, 3, 20, 130]), rng.choices(list(VALUES), k=rng.randint(1, 3))
        pools = [rng.choices([*VALUES[kind], None], k=rng.choice([1, 2, 4, 20])) for kind in kinds]
        columns = [rng.choices(pool, k=count + 2) for pool in pools]
        rows = [[(value is not None, value) for value in row] for row in zip(*columns, strict=True)][1:-1]

        order = order_of([pa.array(values, kind)[1:-1] for values, kind in zip(columns, kinds, strict=True)])

        assert order.tolist() == sorted(range(count), key=rows.__getitem__), (kinds, rows)


def test_a_descending_key_is_the_reverse_of_an_ascending_one():
    rng = random.Random(0)
    for _ in range(1000):
        count, kinds = rng.choice([2, 3, 20, 130]), rng.choices(list(VALUES), k=rng.randint(1, 3))
        columns = [rng.choices(rng.choices([*VALUES[kind], None], k=rng.choice([2, 20])), k=count) for kind in kinds]
        descending, expected = rng.sample(range(len(kinds)), rng.randint(1, len(kinds))), [*range(count)]
        for index, values in reversed([*enumerate(columns)]):
            expected.sort(key=[(value is not None, value) for value in values].__getitem__, reverse=index in descending)

        assert order_of([*map(pa.array, columns, kinds)], descending).tolist() == expected, (kinds, columns)


def test_a_sort_keeps_few_files_open_however_many_runs_it_makes(monkeypatch):
    for name, value in {"RUN_BYTES": 200, "_MERGE_WIDTH": 2, "_MOST_RUNS": 6}.items():
        monkeypatch.setattr(sorting, name, value)
    fewer, counts = sorting._fewer, []
    monkeypatch.setattr(sorting, "_fewer", lambda runs, *rest: counts.append(len(runs)) or fewer(runs, *rest))
    table = pa.table({"n": random.Random(0).sample(range(300), 300)})

    pieces = sorting.sort(table.to_batches(15), table.schema, ["n"])

    assert (pa.Table.from_batches(pieces)["n"].to_pylist(), max(counts)) == ([*range(300)], 6)


@pytest.mark.parametrize("keys", [[], ["k"]], ids=["unsorted", "sorted"])
@pytest.mark.parametrize("buckets", [range(200), range(3, 9), range(199, 200)], ids=str)
@pytest.mark.parametrize(
    "limits",
    [{}, {"SORTED_WHOLE_BYTES": 500}, {"SORTED_WHOLE_BYTES": 500, "HELD_BYTES": 50, "_BYTES_PER_BIN": 50}],
    ids=["sorted whole", "dealt in memory", "dealt to disk"],
)
def test_routing_gives_the_rows_of_its_buckets_in_order_and_cut_into_files(monkeypatch, limits, buckets, keys):
    for name, value in limits.items():
        monkeypatch.setattr(routing, name, value)
    rng = random.Random(0)
    rows = [(rng.choice([0, 3, 4, 8, 9, 198, 199]), rng.choice("abc"), n) for n in range(600)]
    schema = pa.schema([routing.BUCKET, ("k", pa.string()), ("n", pa.int64())])
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)

    pieces = routing.routed(table.to_batches(37), schema, buckets, 50, keys)

    found = [(label, tuple(row.values())) for label, piece in pieces for row in piece.to_pylist()]
    by_bucket = [sorted((r for r in rows if r[0] == bucket), key=lambda r: keys and r[1]) for bucket in buckets]
    assert found == [((row[0], index // 50), row) for own in by_bucket for index, row in enumerate(own)]
