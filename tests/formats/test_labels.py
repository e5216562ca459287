"""Strings of few distinct values, which are held as numbers between decoding and encoding."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.parquet.arrow import labels, writing
from tests.formats.test_arrow import merge, output


def number_all_labels(monkeypatch):
    for name, value in {"MIN_ROWS": 0, "MAX_VALUE_BYTES": 2**30, "MAX_LABELS_PER_ROW": 1000}.items():
        monkeypatch.setattr(labels, name, value)


@pytest.fixture
def spelled(monkeypatch):
    """How many columns of row groups were written from numbers."""
    calls, spelling = [], labels._Numbering.spelling
    monkeypatch.setattr(labels._Numbering, "spelling", lambda *arguments: calls.append(1) or spelling(*arguments))
    return calls


def write(directory, *columns, last=None):
    for number, values in enumerate(columns):
        nested = [[{"n": 1, "s": value}] if value else None for value in values]
        rows = pa.table({"id": range(len(values), 0, -1), "s": pa.array(values, pa.string()), "nested": nested})
        options = last if last and number == len(columns) - 1 else {}
        pq.write_table(rows, directory / f"{number}.parquet", store_schema=False, **options)
    return pq.read_table(sorted(directory.glob("*.parquet")))


def drawn(values):
    return random.Random(0).choices(values, k=labels.MIN_ROWS)


@pytest.mark.parametrize("sort_by", [(), ("id",), ("s",)], ids=str)
def test_files_with_other_dictionaries_keep_their_values(tmp_path, spelled, sort_by):
    old = write(tmp_path, drawn(["a", "b", None]), drawn(["é", "b", "", "a"]), drawn(["z"]))

    new = pq.read_table(output(merge(tmp_path, sort_by=sort_by)))

    expected = sorted(old.to_pylist(), key=lambda row: [row[key] for key in sort_by if row[key] is not None])
    assert new.to_pylist() == expected
    assert len(spelled) == (1 if sort_by == ("s",) else 2)


def test_a_row_group_has_only_its_own_labels_and_bounds(tmp_path, monkeypatch, spelled):
    monkeypatch.setattr(writing, "ROW_GROUP_BYTES", 1)
    old = write(tmp_path, drawn(["a", "z"]) * 20, drawn(["m", "n"]) * 20)

    file = pq.ParquetFile(output(merge(tmp_path)), read_dictionary=["s"])

    last = file.num_row_groups - 1
    statistics = file.metadata.row_group(last).column(1).statistics
    assert sorted(file.read_row_group(last)["s"].chunk(0).dictionary.to_pylist()) == ["m", "n"]
    assert (statistics.min, statistics.max, len(spelled)) == ("m", "n", 2 * file.num_row_groups)
    assert file.read(["s"])["s"].to_pylist() == old["s"].to_pylist()


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([str(number) for number in range(3 * labels.MIN_ROWS)], None),
        ([*drawn(["b"]), "c" * labels.MAX_BYTES], None),
        (drawn(["b"]), {"use_dictionary": False, "column_encoding": {"s": "DELTA_BYTE_ARRAY"}}),
        (drawn(["b"]), {"use_dictionary": False, "column_encoding": {"s": "DELTA_LENGTH_BYTE_ARRAY"}}),
        (drawn(["b"]), {"use_dictionary": False}),
    ],
    ids=["many", "long", "delta", "delta of lengths", "plain"],
)
def test_a_later_file_need_not_be_like_the_first(tmp_path, values, options):
    old = write(tmp_path, drawn(["a"]), values, last=options)

    assert pq.read_table(output(merge(tmp_path))) == old


def test_verification_rejects_a_numbering_that_confuses_two_labels(tmp_path, monkeypatch):
    write(tmp_path, drawn(["a", "b"]), drawn(["b", "a"]))
    monkeypatch.setattr(
        labels.pc,
        "index_in",
        lambda values, value_set, find=labels.pc.index_in: (
            find(values, value_set=value_set) if not len(value_set) else pa.array([0] * len(values), pa.int32())
        ),
    )

    assert "numbering its labels changed some" in merge(tmp_path).reason


def test_verification_rejects_labels_that_were_written_in_another_order(tmp_path, monkeypatch):
    write(tmp_path, drawn(["a", "b"]), drawn(["b", "a"]))
    monkeypatch.setattr(
        labels._Numbering,
        "spelling",
        lambda self, _: lambda codes: pa.DictionaryArray.from_arrays(codes, self.labels.take([1, 0])),
    )

    assert "failed verification: column s differs" in merge(tmp_path).reason


@pytest.mark.core
@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int32(), pa.string())], ids=str)
def test_a_required_label_in_a_null_struct_is_not_counted_as_present(tmp_path, kind):
    struct = pa.struct([pa.field("a", kind, nullable=False)])
    for number in range(2):
        values = pa.array(drawn([{"a": "a"}, {"a": "b"}, None]), struct)
        pq.write_table(pa.table({"v": values}), tmp_path / f"{number}.parquet")

    statistics = pq.read_metadata(output(merge(tmp_path))).row_group(0).column(0).statistics

    assert (statistics and statistics.null_count) == (2 * values.null_count if kind == pa.string() else None)
