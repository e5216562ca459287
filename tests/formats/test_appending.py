"""Merging by copying whole row groups, run in this process."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet.arrow import reading
from airflow_provider_layout.formats.parquet.arrow.splice import appending, assembly
from tests.formats.test_arrow import merge, output
from tests.formats.test_splice import (
    COPYABLE,
    copied,
    flip,
    require_true_indexes,
    rows_of,
    write_files,
    write_random_files,
)


def append_all_row_groups(monkeypatch):
    for name, value in {"MIN_ROWS": 0, "MIN_BYTES": 0, "MAX_WASTE": 2**30}.items():
        monkeypatch.setattr(appending, name, value)


@pytest.fixture
def eager(monkeypatch):
    append_all_row_groups(monkeypatch)


def row_groups(*files):
    footers = map(pq.read_metadata, files)
    return [rows for each in footers for n in range(each.num_row_groups) if (rows := each.row_group(n).num_rows)]


@pytest.mark.parametrize("seed", range(6))
def test_appended_row_groups_have_the_same_rows_and_true_statistics(tmp_path, eager, seed):
    write_random_files(tmp_path, random.Random(seed))
    olds = sorted(tmp_path.glob("*.parquet"))

    file = output(merge(tmp_path))

    assert (rows_of(file), pq.read_schema(file)) == (rows_of(*olds), pq.read_schema(olds[0]))
    require_true_indexes(file)


def test_row_groups_are_kept_only_if_they_are_large_on_average(tmp_path, monkeypatch):
    monkeypatch.setattr(appending, "MIN_BYTES", 0)
    monkeypatch.setattr(appending, "MAX_WASTE", 2**30)
    write_files(tmp_path, count=2, rows=appending.MIN_ROWS)
    file = output(merge(tmp_path))
    assert (row_groups(file), copied(tmp_path, file)) == ([appending.MIN_ROWS] * 2, {"n", "few", "x"})

    write_files(tmp_path, count=2, rows=appending.MIN_ROWS, odd={"row_group_size": appending.MIN_ROWS // 2})
    assert row_groups(output(merge(tmp_path))) == [2 * appending.MIN_ROWS]


@pytest.mark.parametrize(
    "odd",
    [{"compression": "zstd"}, {"write_page_checksum": False}, {"write_page_index": False}, {"version": "1.0"}],
    ids=str,
)
def test_files_that_are_not_alike_or_cannot_be_checked_are_merged(tmp_path, eager, odd):
    olds = write_files(tmp_path, odd=odd)

    file = output(merge(tmp_path))

    assert (rows_of(file), row_groups(file)) == (rows_of(*olds), [400])


def test_row_groups_whose_dictionaries_repeat_each_other_are_merged(tmp_path, eager, monkeypatch):
    monkeypatch.setattr(appending, "MAX_WASTE", 100)  # Bytes, since these groups count each file as one.
    write_files(tmp_path)
    assert row_groups(output(merge(tmp_path))) == [100] * 4

    write_files(tmp_path, use_dictionary=True)
    assert row_groups(output(merge(tmp_path))) == [400]


def test_a_column_whose_dictionary_overflowed_is_made_plain(tmp_path, eager):
    olds = write_files(tmp_path, use_dictionary=["few", "x"], dictionary_pagesize_limit=200, write_batch_size=10)

    file = output(merge(tmp_path))

    assert (rows_of(file), row_groups(file), copied(tmp_path, file)) == (rows_of(*olds), [100] * 4, {"n", "few"})
    assert not pq.read_metadata(file).row_group(3).column(2).has_dictionary_page
    require_true_indexes(file)


def test_a_flipped_bit_in_an_old_files_pages_is_never_copied(tmp_path, eager):
    olds, rng = write_files(tmp_path, count=2, rows=20), random.Random(0)
    expected, group = rows_of(*olds), pq.read_metadata(olds[1]).row_group(0)
    few, refused = group.column(1), 0
    end = group.column(2).data_page_offset + group.column(2).total_compressed_size

    for position in [*range(few.dictionary_page_offset, few.data_page_offset + 25), *range(4, end, 11)]:
        flip(olds[1], position, bit := 1 << rng.randrange(8))
        result = merge(tmp_path)
        flip(olds[1], position, bit)
        if not hasattr(result, "outputs"):
            refused += 1
        elif row_groups(output(result)) == [20, 20]:  # Some bits of a header mean nothing to a flat column.
            assert rows_of(output(result)) == expected, position

    assert refused > 50


def test_verification_rejects_a_flipped_bit_in_any_part_of_the_new_file(tmp_path, eager, monkeypatch):
    write_files(tmp_path, count=2, rows=20)
    size, verify = len(Path(output(merge(tmp_path))).read_bytes()), appending._verify

    for position in {*range(0, size, 29), size - 1}:

        def damaged(location, *rest, position=position):
            flip(location.removeprefix("file:"), position)
            verify(location, *rest)

        monkeypatch.setattr(appending, "_verify", damaged)
        assert "failed verification" in getattr(merge(tmp_path), "reason", ""), position


@pytest.mark.parametrize(
    "damage",
    [
        lambda chunk: chunk._replace(meta=assembly._moved(chunk.meta, 1)),
        lambda chunk: chunk._replace(pages=[(at, size, row + 1) for at, size, row in chunk.pages]),
        lambda chunk: chunk._replace(data=[pa.py_buffer(bytes(chunk.data[0])[::-1])]),
    ],
    ids=["offset", "page index", "bytes"],
)
def test_verification_rejects_a_chunk_that_was_laid_out_wrongly(tmp_path, eager, monkeypatch, damage):
    write_files(tmp_path)
    add = assembly.FileWriter._add_chunk
    monkeypatch.setattr(assembly.FileWriter, "_add_chunk", lambda writer, chunk: add(writer, damage(chunk)))

    assert "failed verification" in merge(tmp_path).reason


def test_a_column_index_that_cannot_be_read_is_made_anew(tmp_path, eager):
    olds = write_files(tmp_path)
    data = bytearray(olds[1].read_bytes())
    entry = fmt.chunks(fmt.read_footer(bytes(data)))[0][1]
    start, size = fmt.value(entry, fmt.Chunk.COLUMN_INDEX), fmt.value(entry, fmt.Chunk.COLUMN_INDEX_SIZE)
    data[start : start + size] = b"\xff" * size
    olds[1].write_bytes(data)

    require_true_indexes(file := output(merge(tmp_path)))
    assert row_groups(file) == [400]


@pytest.mark.parametrize(("module", "limit"), [(appending, "PIECE_BYTES"), (reading, "MAX_ROW_BYTES")])
def test_a_page_or_a_row_past_the_limits_is_left_to_the_decoder(tmp_path, eager, monkeypatch, module, limit):
    olds = write_files(tmp_path)
    monkeypatch.setattr(module, limit, 1)
    monkeypatch.setattr(reading, "PIECE_BYTES", 1 if module is reading else reading.PIECE_BYTES)

    result = merge(tmp_path)

    if module is reading:
        assert (result.failed, len(result.culprits)) == (False, len(olds))
    else:
        assert row_groups(output(result)) == [400]


def test_the_footer_is_that_of_the_files_with_rows(tmp_path, eager):
    for number, (rows, version) in enumerate([(0, "3.5.0"), (9, "3.5.1"), (9, "3.5.1")]):
        table = pa.table({"n": pa.array(range(rows), pa.int64())})
        with pq.ParquetWriter(tmp_path / f"{number}.parquet", table.schema, **COPYABLE) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({"org.apache.spark.version": version})

    assert row_groups(output(merge(tmp_path))) == [9, 9]
