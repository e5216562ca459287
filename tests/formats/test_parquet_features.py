"""New Parquet files ask nothing of a reader that the old ones did not, whichever pyarrow writes them."""

import random
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import thrift
from airflow_provider_layout.formats.parquet.arrow import reading
from airflow_provider_layout.formats.parquet.arrow.footers import read_footers
from tests.formats.generated import exact_rows
from tests.formats.test_arrow import merge, output, writes_bloom_filters
from tests.formats.test_splice import COPYABLE, copied, flip, write_files

PLAIN_AND_RLE = {("encoding", 0), ("encoding", 3), ("page type", 0)}


def features(*files):
    """What the footers and every page's header say, by the numbers in `parquet.thrift`. All readers know the rest."""
    found = set()
    for file in files:
        footer = fmt.read_footer(data := Path(file).read_bytes())
        found |= {("version", footer[1][1]), *(("element", repr(element)) for element in fmt.items(footer, 2))}
        for chunk in (chunk for chunks in fmt.chunks(footer) for chunk in chunks):
            meta = chunk[3][1]
            found |= {("codec", meta[4][1]), *(("encoding", number) for number in fmt.items(meta, 2))}
            found |= {"page index"} if chunk.keys() & {4, 6} else set()
            found |= {"bloom filter"} if 14 in meta else set()
            start = meta.get(11, (0, 0))[1] or meta[9][1]
            pages = data[start : start + meta[7][1]]
            while pages:
                header, size = thrift.load_start(pages)
                number, field = {0: (5, 2), 2: (7, 2), 3: (8, 4)}[header[1][1]]
                found |= {("page type", header[1][1]), ("encoding", header[number][1][field][1])}
                pages = pages[size + header[3][1] :]
    return found - PLAIN_AND_RLE


def footers(directory):
    paths = sorted(directory.glob("*.parquet"))
    return list(read_footers([(f"file:{path}", path.stat().st_size) for path in paths], ()))


def amend(file, change):
    footer = fmt.read_footer(data := file.read_bytes())
    change(footer)
    file.write_bytes(data[: -fmt.footer_size(data)] + fmt.write_footer(footer))


@pytest.mark.parametrize(
    "options",
    [
        {"version": "1.0"},
        {"version": "1.0", "use_dictionary": False},
        {"version": "2.6", "compression": "lz4"},
        {"version": "2.6", "use_dictionary": False, "compression": "none"},
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [100, 15_000], ids=["decoded", "copied"])
def test_a_new_file_has_the_features_of_the_old_ones_and_no_other(tmp_path, options, rows):
    olds = write_files(tmp_path, rows=rows, write_page_index=rows > 100, **options)

    file = output(merge(tmp_path))

    assert features(file) == features(*olds)
    assert ("x" in copied(tmp_path, file), pq.read_table(file)) == (rows > 100, pq.read_table(olds))


def test_files_of_both_versions_give_one_of_the_older(tmp_path):
    olds = write_files(tmp_path, version="2.6", odd={"version": "1.0"})

    assert features(output(merge(tmp_path))) == features(olds[-1])


def test_types_that_pyarrow_has_only_in_version_2_stay_in_version_1(tmp_path):
    numbers = [7, 7, 7, 2**32 - 1]
    rows = pa.table({"u": pa.array(numbers, pa.uint32()), "ns": pa.array(numbers, pa.timestamp("ns"))})
    stored = pa.table({"u": rows["u"].cast(pa.int32(), safe=False), "ns": rows["ns"].cast(pa.int64())})
    pq.write_table(rows, typed := tmp_path / "typed", store_schema=False)
    pq.write_table(
        stored,
        old := tmp_path / "0.parquet",
        version="1.0",
        **COPYABLE | {"use_dictionary": True, "write_statistics": False},
    )
    amend(old, lambda footer: footer.update({2: fmt.read_footer(typed.read_bytes())[2]}))

    file = output(merge(tmp_path))

    assert (features(file), pq.read_table(file)) == (features(old), rows)
    assert duckdb.execute("SELECT count(*) FROM read_parquet($1) WHERE u > 4e9", [file]).fetchall() == [(1,)]


def test_the_names_and_annotations_of_the_old_schema_are_kept(tmp_path):
    rows = pa.table({"l": [[1, 1, 1], None], "s": ["a", "a"], "t": pa.array([1, 1], pa.timestamp("us"))})
    pq.write_table(
        rows, old := tmp_path / "0.parquet", use_compliant_nested_type=False, **COPYABLE | {"use_dictionary": True}
    )

    def as_others_write(footer):
        *_, text, time = fmt.items(footer, 2)
        text[6] = thrift.I32, 4  # ENUM, as Avro's writer has it.
        del text[10], time[6]  # Impala leaves the converted type out, since that would mean UTC.

    amend(old, as_others_write)

    file = output(merge(tmp_path))

    assert (footers(tmp_path)[0].needs_spark, features(file)) == (None, features(old))
    assert pq.read_metadata(file).row_group(0).column(0).has_dictionary_page
    assert duckdb.read_parquet(file).fetchall() == duckdb.read_parquet(str(old)).fetchall()


def write_annotated(file, logical_type):
    point = bytes.fromhex("0101000000000000000000f03f0000000000000040")
    pq.write_table(pa.table({"g": [point]}), file, **COPYABLE)
    amend(file, lambda footer: fmt.items(footer, 2)[1].update({10: (thrift.STRUCT, logical_type)}))


def test_geometries_merge_within_one_reference_system_and_get_no_bounds(tmp_path):
    for name, system in {"0": b"srid:4326", "1": b"srid:4326", "2": b"srid:3857"}.items():
        write_annotated(tmp_path / f"{name}.parquet", {17: (thrift.STRUCT, {1: (thrift.BINARY, system)})})
    first, second, third = footers(tmp_path)
    assert first.kind == second.kind != third.kind
    if first.needs_spark and pa.__version__ < "21":
        assert first.needs_spark.endswith("cannot read GEOMETRY")
        return
    (tmp_path / "2.parquet").unlink()

    file = output(merge(tmp_path))

    assert (first.needs_spark, features(file)) == (None, features(tmp_path / "0.parquet"))
    assert fmt.chunks(fmt.read_footer(Path(file).read_bytes()))[0][0][3][1][12][1].keys() == {fmt.Statistics.NULLS}


def test_a_logical_type_of_the_future_is_left_alone(tmp_path):
    write_annotated(tmp_path / "0.parquet", {999: (thrift.STRUCT, {})})

    assert footers(tmp_path) == ["column g has a logical type that is not known"]


@pytest.mark.parametrize("page_counts", [False, True])
def test_a_bloom_filter_is_kept_or_left_to_spark(tmp_path, page_counts):
    duckdb.sql(f"COPY (SELECT range n, range % 3 few FROM range(3000)) TO '{(old := tmp_path / '0.parquet')}'")

    def as_parquet_java_writes(footer):
        for chunk in fmt.chunks(footer)[0]:
            counts = {1: (thrift.I32, 0), 2: (thrift.I32, 0), 3: (thrift.I32, 1)}
            chunk[3][1][13] = thrift.LIST, (thrift.STRUCT, [counts])

    if page_counts:
        amend(old, as_parquet_java_writes)

    (footer,) = footers(tmp_path)

    assert (footer.bloom_columns, footer.needs_spark is None) == (("few",), writes_bloom_filters)
    if writes_bloom_filters:
        probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe($1, 'few', $2)"
        file = output(merge(tmp_path))
        assert [duckdb.execute(probe, [file, value]).fetchall() for value in (1, 77)] == [[(False,)], [(True,)]]
        assert features(file) <= features(old)


@pytest.mark.parametrize("sort_by", [(), ("n",)])
@pytest.mark.parametrize("labels", [[60] * 4, [100, 200, 3]], ids=str)
def test_categorical_columns_with_other_labels_in_each_file_merge(tmp_path, labels, sort_by):
    frames = [
        pd.DataFrame({"n": range(count), "c": pd.Categorical([f"{number} {label}" for label in range(count)])})
        for number, count in enumerate(labels)
    ]
    for number, frame in enumerate(frames):
        frame.to_parquet(tmp_path / f"{number}.parquet")

    file = output(merge(tmp_path, sort_by=sort_by))

    assert len({footer.kind for footer in footers(tmp_path)}) == 1
    merged = pd.read_parquet(file)
    assert merged["c"].dtype == "category"
    assert sorted(merged.itertuples(index=False)) == sorted(pd.concat(frames).itertuples(index=False))


def test_an_ordered_category_keeps_its_order_and_its_unused_labels(tmp_path):
    sizes, rng = pd.CategoricalDtype(["small", "unused", "medium", "large"], ordered=True), random.Random(0)
    for number in range(3):
        values = ["large", *rng.choices(["medium", "small", None], k=9)]
        pd.DataFrame({"c": pd.Series(values, dtype=sizes)}).to_parquet(tmp_path / f"{number}.parquet")
    olds = [pq.read_table(old) for old in sorted(tmp_path.glob("*.parquet"))]

    file = output(merge(tmp_path))

    assert (pd.read_parquet(file)["c"].dtype, pq.read_schema(file)) == (sizes, olds[0].schema)
    assert exact_rows(pq.read_table(file)) == exact_rows(*olds)


def test_timestamps_that_int96_cannot_hold_are_left_alone(tmp_path):
    rows = pa.table({"t": pa.array([0, 2**63 - 10**6], pa.timestamp("us"))})
    rows = rows.replace_schema_metadata({"org.apache.spark.version": "4.0.0"})
    pq.write_table(rows, tmp_path / "0.parquet", use_deprecated_int96_timestamps=True)

    result = merge(tmp_path)

    assert (result.failed, result.reason) == (False, "it has timestamps outside the years that INT96 can hold")


def test_a_footer_that_miscounts_its_rows_is_left_alone(tmp_path):
    (old,) = write_files(tmp_path, count=1)
    amend(old, lambda footer: footer.update({fmt.File.ROWS: (thrift.I64, 0)}))

    assert footers(tmp_path) == ["its footer counts 0 rows, and its row groups 100"]


def test_files_whose_pages_cannot_be_decoded_are_singled_out(tmp_path):
    olds = write_files(tmp_path)
    for old in olds[1::2]:
        chunk = pq.read_metadata(old).row_group(0).column(0)
        flip(old, chunk.data_page_offset + chunk.total_compressed_size - 1)

    result = merge(tmp_path)

    assert (result.failed, [note.name for note in result.culprits]) == (False, [f"file:{old}" for old in olds[1::2]])
    assert all("checksum" in note.reason for note in result.culprits)


def test_a_store_that_fails_once_does_not_get_a_file_left_alone(tmp_path, monkeypatch):
    write_files(tmp_path)
    faults, bounded = [OSError("the connection was reset")], reading.Reader._bounded

    def failing(reader, piece):
        if faults:
            raise faults.pop()
        return bounded(reader, piece)

    monkeypatch.setattr(reading.Reader, "_bounded", failing)
    monkeypatch.setattr(reading, "_SMALL_BYTES", 0)  # Small files are read again at once, one by one.
    result = merge(tmp_path)

    assert (result.failed, "the connection was reset" in result.reason) == (True, True)


@pytest.mark.parametrize("sort_by", [(), ("n",)])
def test_types_that_only_arrow_has_are_merged(tmp_path, sort_by):
    mixed = pa.struct({"none": pa.list_(pa.null()), "u": pa.uint32(), "x": pa.float64()})
    columns = {
        "n": [2, 1],
        "mixed": pa.array([[{"none": [None] * 9, "u": 1, "x": float("nan")}, None], None], pa.list_(mixed)),
        "uuid": pa.array([b"a" * 16, None], pa.uuid()),
        "tensor": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint32(), 2)),
        "view": pa.array(["a" * 20, None], pa.string_view() if pa.__version__ >= "21" else pa.large_string()),
        "day": pa.array([0, 86_400_000], pa.date64()),
        "second": pa.array([1, 2], pa.timestamp("s", "Asia/Tokyo")),
    }
    pq.write_table(pa.table(columns), old := tmp_path / "0.parquet")
    (tmp_path / "1.parquet").hardlink_to(old)

    new, old = (pq.ParquetFile(file).read() for file in (output(merge(tmp_path, sort_by=sort_by)), old))

    assert (new.schema, exact_rows(new)) == (old.schema, exact_rows(old, old))
