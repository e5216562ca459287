"""The rewrite task on pyarrow, run in this process."""

import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.arrow import scratch, sorting, verification
from airflow_provider_layout.formats.parquet.arrow import writing
from airflow_provider_layout.formats.parquet.arrow.adapter import ArrowParquet
from airflow_provider_layout.formats.parquet.arrow.footers import read_footers
from airflow_provider_layout.model.rewriting import FileGroup, Input, NotRewritten
from airflow_provider_layout.model.table import File, Partition, Table

writes_bloom_filters = "bloom_filter_options" in pq.ParquetWriter.__doc__


def merge(directory, **options):
    paths = sorted(directory.glob("*.parquet"))
    footers = read_footers([(f"file:{path}", path.stat().st_size) for path in paths], ())
    inputs = tuple(Input(File(path.name, 1, 0), footer) for path, footer in zip(paths, footers, strict=True))
    partition = Partition(spec={}, location=f"file:{directory}")
    table = Table(name="t", location=partition.location)
    group = FileGroup(table=table, partition=partition, format="parquet", inputs=inputs, **options)
    (result,) = ArrowParquet().rewrite([group], f"file:{directory}")
    return result


def output(result):
    assert not isinstance(result, NotRewritten), result.reason
    (only,) = result.outputs
    return only.location.removeprefix("file:")


@pytest.fixture(params=["kept", "digested"])
def directory(request, tmp_path, monkeypatch):
    if request.param == "digested":
        monkeypatch.setattr(verification, "KEEP_BYTES", 0)
    for index in range(2):
        rows = pa.table({"n": [index, None], "x": [0.0, float("nan")], "l": [[1.0, None], []]})
        pq.write_table(rows, tmp_path / f"{index}.parquet")
    return tmp_path


def replaced(column, values):
    return lambda rows: rows.set_column(
        rows.schema.get_field_index(column), column, pa.array(values, rows[column].type)
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows.slice(1),
        lambda rows: pa.concat_tables([rows, rows.slice(3)]),
        replaced("n", [0, None, 2, None]),
        replaced("n", [0, 0, 1, None]),
        replaced("x", [-0.0, float("nan")] * 2),
        replaced("l", [[None, 1.0], []] * 2),
        replaced("l", [[1.0, None], None] * 2),
    ],
    ids=["lost row", "doubled row", "value", "null", "sign of zero", "order in a list", "empty list"],
)
def test_verification_rejects_an_output_with_other_rows(directory, monkeypatch, damage):
    assert pq.read_metadata(output(merge(directory))).num_rows == 4
    write = pq.ParquetWriter.write_table
    monkeypatch.setattr(pq.ParquetWriter, "write_table", lambda self, rows, **options: write(self, damage(rows)))

    assert "failed verification" in merge(directory).reason


def test_a_file_that_could_not_be_synced_is_not_handed_over(directory, monkeypatch):
    def fail(location):
        raise OSError("the disk has failed")

    monkeypatch.setattr(scratch, "sync", fail)

    assert "the disk has failed" in merge(directory).reason


def test_verification_rejects_an_output_with_a_flipped_bit(directory, monkeypatch):
    write = writing._write

    def flip(location, *rest):
        write(location, *rest)
        chunk = pq.read_metadata(path := location.removeprefix("file:")).row_group(0).column(1)
        with open(path, "r+b") as stream:
            stream.seek(
                position := (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size - 1
            )
            byte = stream.read(1)[0]
            stream.seek(position)
            stream.write(bytes([byte ^ 1]))

    monkeypatch.setattr(writing, "_write", flip)
    result = merge(directory)
    assert isinstance(result, NotRewritten)
    assert "failed verification" in result.reason


@pytest.mark.parametrize("seed", range(4))
def test_a_sort_that_spills_gives_every_row_in_order_with_nulls_first(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(sorting, "RUN_BYTES", rng.choice([600, 4000]))
    monkeypatch.setattr(sorting, "_MERGE_WIDTH", rng.choice([2, 5]))
    rows = [
        (rng.choice([None, *range(rng.choice([3, 999]))]), rng.choice([None, "a", "B", "é"]), n) for n in range(700)
    ]
    table = pa.table(dict(zip((".a", "b", "n"), zip(*rows, strict=True), strict=True)))

    pieces = sorting.sort(table.to_batches(17), table.schema, [".a", "b"])

    result = [tuple(row.values()) for piece in pieces for row in piece.to_pylist()]
    keys = [(a is not None, a or 0, b is not None, b or "") for a, b, _ in result]
    assert (Counter(result), keys) == (Counter(rows), sorted(keys))


@pytest.mark.parametrize("values", [[-5, 0, 7], [-(2**63), -1, 2**63 - 1], [0, 2**50], [0, 2**51], [3]], ids=str)
def test_integer_keys_of_any_range_sort_stably(values):
    rng = random.Random(0)
    rows = [(rng.choice([-2, 0, 5]), rng.choice(values), n) for n in range(300)]
    schema = pa.schema({"a": pa.int8(), "b": pa.int64(), "n": pa.int64()})
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)

    pieces = sorting.sort(table.to_batches(17), schema, ["a", "b"])

    assert [tuple(row.values()) for piece in pieces for row in piece.to_pylist()] == sorted(rows)


MEASURE = """
import json, pathlib, sys
from tests.formats.test_arrow import merge, output, pq
result = merge(pathlib.Path(sys.argv[1]), sort_by=tuple(sys.argv[2:]))
peak = int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps([peak, pq.read_metadata(output(result)).num_rows]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("sort_by", [[], ["n"]])
def test_a_task_stays_under_1_gb_however_well_its_files_compress(tmp_path, sort_by):
    # 1.2 GB of strings in a few KB: short rows first, so that no sample of the first rows would warn of it.
    texts = pa.DictionaryArray.from_arrays([0] * 5000 + [1] * 6000, ["", "x" * 100_000])
    for index in range(2):
        rows = pa.table({"n": range(11_000, 0, -1), "s": texts})
        pq.write_table(rows, tmp_path / f"{index}.parquet", compression="zstd", store_schema=False)

    run = subprocess.run([sys.executable, "-c", MEASURE, tmp_path, *sort_by], capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    peak, rows = json.loads(run.stdout)
    assert rows == 22_000
    assert peak < 10**9


def test_a_footer_names_its_top_level_columns(tmp_path):
    pq.write_table(pa.table({"a.b": [1], "S": [{"x": 1, "y": [2]}]}), path := tmp_path / "f")

    (footer,) = read_footers([(f"file:{path}", path.stat().st_size)], ())

    assert footer.columns == ("a.b", "S")


def test_only_a_column_that_loses_little_by_it_is_compressed_quickly(tmp_path):
    rng = random.Random(0)
    words = [rng.randbytes(4).hex() for _ in range(30)]
    columns = {"text": [" ".join(rng.choices(words, k=9)) for _ in range(50_000)]}
    rows = pa.table(columns | {"noise": [[rng.random()] for _ in range(50_000)]})
    pq.write_table(rows, tmp_path / "0.parquet", compression="gzip", compression_level=1, use_dictionary=False)

    data = Path(file := output(merge(tmp_path))).read_bytes()

    starts = (pq.read_metadata(file).row_group(0).column(index).data_page_offset for index in range(2))
    # The ninth byte of a gzip header is 4 for the quickest level, 2 for the slowest, and otherwise 0.
    assert [data[data.index(b"\x1f\x8b\x08", start) + 8] for start in starts] == [0, 4]
