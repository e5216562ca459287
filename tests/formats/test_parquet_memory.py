"""However unevenly a file's rows are sized, a task reads them in small pieces or leaves the file alone."""

import json
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.arrow import sorting
from airflow_provider_layout.formats.arrow.sizes import regroup
from airflow_provider_layout.formats.parquet.arrow import batches, keys
from airflow_provider_layout.formats.parquet.arrow.footers import open_parquet
from tests.formats.test_arrow import MEASURE, merge, output

TIGHT = {"compression": "zstd", "store_schema": False, "row_group_size": 10**9}


def lists(lengths, values):
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths], dtype=np.int32), values)


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "column",
    [
        lambda: lists([0] * 10**6 + [10_000] * 3000, np.tile(np.arange(10_000), 3000)),
        lambda: lists([0] * 10**5 + [100] * 60, repeated("x" * 10**5, 6000)),
    ],
    ids=["a million empty arrays and then long ones", "600 MB in a file of 1 KB"],
)
def test_a_task_stays_under_1_gb_however_uneven_its_rows(tmp_path, column):
    pq.write_table(pa.table({"c": column()}), first := tmp_path / "0.parquet", **TIGHT)
    (tmp_path / "1.parquet").hardlink_to(first)

    run = subprocess.run([sys.executable, "-c", MEASURE, tmp_path], capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    peak, rows = json.loads(run.stdout)
    assert rows == 2 * pq.read_metadata(first).num_rows
    assert peak < 10**9


@pytest.fixture
def small_pieces(monkeypatch):
    for name, size in {"PIECE_BYTES": 2**18, "UNEVEN_BYTES": 2**19, "_STEP_BYTES": 2**12}.items():
        monkeypatch.setattr(batches, name, size)
    monkeypatch.setattr(batches, "_MEASURED_AT_ONCE", 5000)


LONG = "x" * 20_000
DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
UNEVEN = {
    "numbers in lists": ([], [7] * 2000, {}),
    "lists in lists": (None, [[], [7] * 9, None] * 200, {}),
    "labels in lists": (["a", None], [LONG, None, "a", LONG], {}),
    "labels": ("a", LONG, {}),
    "plain strings": ("", LONG, {"use_dictionary": False, "write_batch_size": 2, "data_page_size": 20_000}),
    "shared prefixes": (None, LONG, DELTA),
    "shared prefixes in lists": ([], [LONG, None, LONG], DELTA),
}


@pytest.mark.parametrize(
    "layout",
    [
        {"data_page_version": "1.0"},
        {"data_page_version": "2.0", "compression": "zstd"},
        {"data_page_version": "1.0", "write_page_index": True, "data_page_size": 1, "write_batch_size": 500},
    ],
    ids=["version 1", "version 2", "small indexed pages"],
)
@pytest.mark.parametrize("case", UNEVEN)
def test_reads_are_sized_by_the_rows_that_they_meet(tmp_path, small_pieces, case, layout):
    small, large, options = UNEVEN[case]
    rows = pa.table({"c": [small] * 9000 + [large] * 150 + [small] * 3000 + [large] * 50})
    pq.write_table(rows, path := tmp_path / "f", **layout | options)

    with pa.OSFile(str(path)) as source:
        file = open_parquet(source)
        sizes = batches.Batches(file.metadata.schema, [0]).sizes(source, file.metadata.row_group(0))
        pieces = list(batches.batches(file, 0, [0], sizes))

    assert pa.Table.from_batches(pieces) == pq.read_table(path)
    assert max(piece.nbytes for piece in pieces) < 1.5 * batches.PIECE_BYTES
    assert len(pieces) < (1200 if case == "labels" else 60)


def test_unused_labels_do_not_hide_a_long_one_that_is_repeated(tmp_path):
    column = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 10**5, *map(str, range(999))])
    pq.write_table(pa.table({"k": column}), path := tmp_path / "f", **TIGHT)

    sizes = [piece.nbytes for piece in keys.read_keys([(0, f"file:{path}")], [("k", "string")])]

    assert max(sizes) < 1.1 * batches.PIECE_BYTES


def test_long_bucket_keys_are_read_in_small_pieces(tmp_path):
    pq.write_table(pa.table({"k": repeated("x" * 10**5, 1000)}), path := tmp_path / "f", **TIGHT)

    sizes = [(len(piece), piece.nbytes) for piece in keys.read_keys([(0, f"file:{path}")], [("k", "string")])]

    assert sum(rows for rows, _ in sizes) == 1000
    assert max(size for _, size in sizes) < 1.1 * batches.PIECE_BYTES


@pytest.mark.parametrize(
    "large",
    [
        lambda: pa.array([["x" * 40 * 2**20]]),
        lambda: lists([1000], repeated("x" * 10**6, 1000)),
        lambda: lists([8 * 10**6], pa.nulls(8 * 10**6, pa.string())),
    ],
    ids=["one value", "labels", "nulls"],
)
def test_each_file_with_a_row_that_cannot_fit_is_named(tmp_path, large):
    for name in "02":
        pq.write_table(pa.table({"c": [["a"]]}), tmp_path / f"{name}.parquet", **TIGHT)
    pq.write_table(pa.table({"c": large()}), tmp_path / "1.parquet", write_statistics=False, **TIGHT)
    (tmp_path / "3.parquet").hardlink_to(tmp_path / "1.parquet")

    result = merge(tmp_path)

    assert (result.failed, "1.parquet cannot be read: one of its rows" in result.reason) == (False, True)
    assert [note.name for note in result.culprits] == [f"file:{tmp_path}/{name}.parquet" for name in "13"]


def test_a_page_that_cannot_fit_is_not_decompressed(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "MAX_PAGE_BYTES", 50_000)
    monkeypatch.setattr(batches, "UNEVEN_BYTES", 20_000)
    pq.write_table(pa.table({"n": range(10_000)}), tmp_path / "0.parquet", use_dictionary=False)

    assert "one of its pages would take" in merge(tmp_path).reason


def test_one_long_label_does_not_make_a_row_of_short_ones_too_large(tmp_path):
    rows = pa.table({"c": [["x" * 500_000], ["a"] * 10_000]})
    pq.write_table(rows, tmp_path / "0.parquet", **TIGHT)

    assert pq.read_table(output(merge(tmp_path))).to_pylist() == rows.to_pylist()


@pytest.mark.parametrize(
    "column",
    [repeated("x" * 1000, 100), lists([250] * 100, pa.nulls(25_000)), pa.array([True] * 25_000)],
    ids=["categories", "lists of nulls", "bits"],
)
def test_values_that_take_more_room_when_they_are_written_count_for_that(column):
    piece = pa.record_batch({"c": column})

    assert [len(table) for table in regroup([piece] * 4, piece.schema, 200_000)] == [2 * len(piece)] * 2


def test_a_sort_merges_fewer_runs_at_once_if_their_rows_are_large(monkeypatch):
    monkeypatch.setattr(sorting, "RUN_BYTES", 40_000)
    order, largest, rng = sorting._order, [], random.Random(0)
    monkeypatch.setattr(sorting, "_order", lambda table, keys: largest.append(table.nbytes) or order(table, keys))
    rows = pa.table({"n": rng.sample(range(80), 80), "c": ["x" * 10_000] * 80})

    pieces = list(sorting.sort((rows.take([n]).to_batches()[0] for n in range(80)), rows.schema, ["n"]))

    assert pa.Table.from_batches(pieces) == rows.sort_by("n")
    assert max(largest) < 1.3 * sorting.RUN_BYTES
