"""Merging by copying pages, run in this process. pyarrow and DuckDB are the readers."""

import datetime as dt
import decimal
import json
import random
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.arrow import verification
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import thrift
from airflow_provider_layout.formats.parquet.arrow import reading
from airflow_provider_layout.formats.parquet.arrow.splice import assembly, merging, selection
from tests.formats.test_arrow import MEASURE, merge, output, writes_bloom_filters

COPYABLE = {
    "use_dictionary": False,
    "data_page_version": "1.0",
    "write_page_checksum": True,
    "write_page_index": True,
    "store_schema": False,
}


@pytest.fixture
def eager(monkeypatch):
    """Splices files however small they are."""
    monkeypatch.setattr(selection, "MIN_ROWS", 1)
    monkeypatch.setattr(selection, "MIN_PAGE_BYTES", 1)
    monkeypatch.setattr(selection, "MIN_COPIED", 0)
    monkeypatch.setattr(selection, "MAX_GROWTH", 1000)


def chunks(file, name):
    """The bytes of a column in each row group."""
    footer, data = pq.read_metadata(file), Path(file).read_bytes()
    index = [column.path for column in footer.schema].index(name)
    for group in range(footer.num_row_groups):
        chunk = footer.row_group(group).column(index)
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        yield data[start : start + chunk.total_compressed_size]


def copied(directory, file):
    """The columns whose bytes in the new file are those of the old files, end to end."""
    olds = sorted(directory.glob("*.parquet"))
    return {
        name
        for name in (column.path for column in pq.read_metadata(file).schema)
        if b"".join(chunks(file, name)) == b"".join(chunk for old in olds for chunk in chunks(old, name))
    }


def rows_of(*files):
    """As text, in which NaN equals itself and -0.0 is not 0.0."""
    tables = (pq.ParquetFile(file, page_checksum_verification=True).read() for file in files)
    return [repr(row) for table in tables for row in table.to_pylist()]


def wide_decimal(rng):
    return decimal.Decimal(rng.randrange(-(10**25), 10**25)).scaleb(-3)


KINDS = {
    "int": (pa.int32(), lambda rng: rng.randrange(-(2**31), 2**31)),
    "long": (pa.int64(), lambda rng: rng.randrange(-(2**63), 2**63)),
    "unsigned": (pa.uint64(), lambda rng: rng.randrange(2**64)),
    "float": (pa.float32(), lambda rng: rng.uniform(-1, 1)),
    "double": (
        pa.float64(),
        lambda rng: rng.choice([0.0, -0.0, float("inf")]) if rng.random() < 0.02 else rng.random(),
    ),
    "text": (pa.string(), lambda rng: "".join(rng.choices("aZé\U0001f600", k=12))),
    "bytes": (pa.binary(), lambda rng: rng.randbytes(rng.randrange(2, 9))),
    "decimal": (pa.decimal128(28, 3), wide_decimal),
    "time": (pa.timestamp("us"), lambda rng: dt.datetime(2000, 1, 1) + dt.timedelta(seconds=rng.randrange(10**9))),
    "flag": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "few": (pa.string(), lambda rng: rng.choice("abc")),
    "list": (pa.list_(pa.int64()), lambda rng: [rng.randrange(10**9) for _ in range(rng.randrange(3))]),
    "struct": (pa.struct({"a": pa.int64(), "b": pa.string()}), lambda rng: {"a": rng.randrange(10**9), "b": None}),
    "map": (pa.map_(pa.string(), pa.float64()), lambda rng: [(key, rng.random()) for key in "ab"[: rng.randrange(3)]]),
}


def write_random_files(directory, rng):
    names = rng.sample(sorted(KINDS), rng.randint(0, len(KINDS)))
    fields = [pa.field(name, KINDS[name][0], nullable=rng.random() < 0.7) for name in names]
    fields.insert(rng.randint(0, len(fields)), pa.field("id", pa.int64(), nullable=False))
    options = COPYABLE | {
        "compression": rng.choice(["none", "snappy", "gzip", "zstd", "lz4"]),
        "use_deprecated_int96_timestamps": rng.random() < 0.5,
        "use_dictionary": ["few", "struct.b"],
        "data_page_size": 1,
    }
    start = 0
    for number in range(6):
        count = rng.choice([0, 1, 150, 300]) if number else 200
        columns = {"id": range(start, start := start + count)}
        for field in fields:
            nulls = rng.choice([0, 0, 0.3, 1]) if field.nullable else 0
            if field.name != "id":
                columns[field.name] = [
                    None if rng.random() < nulls else KINDS[field.name][1](rng) for _ in range(count)
                ]
        shape = {"write_batch_size": rng.choice([40, 1000]), "row_group_size": rng.choice([110, 1000])}
        pq.write_table(pa.table(columns, pa.schema(fields)), directory / f"{number}.parquet", **options | shape)


def require_true_indexes(file):
    """Each page is where the page index says, and each bound and count is that of the values."""
    data, parquet = Path(file).read_bytes(), pq.ParquetFile(file)
    for number, entries in enumerate(fmt.chunks(fmt.read_footer(data))):
        table = parquet.read_row_group(number)
        for index, entry in enumerate(entries):
            chunk = parquet.metadata.row_group(number).column(index)
            pages = fmt.items(thrift.loads(data[entry[4][1] :]), 1)
            ends = [page[1][1] + page[2][1] for page in pages]
            assert [page[1][1] for page in pages] == [chunk.data_page_offset, *ends[:-1]]
            assert ends[-1] == (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
            if parquet.schema.column(index).max_repetition_level:
                levels = [thrift.loads(data[page[1][1] :])[5][1][1][1] for page in pages]
                lists = table[chunk.path_in_schema.partition(".")[0]].to_pylist()
                before = [sum(max(len(each or ()), 1) for each in lists[: page[3][1]]) for page in pages]
                assert before == [sum(levels[:end]) for end in range(len(levels))]
            if chunk.path_in_schema not in table.schema.names or chunk.physical_type == "INT96":
                continue
            values, statistics = table[chunk.path_in_schema], chunk.statistics
            assert [statistics.min, statistics.max] == list(pc.min_max(values).as_py().values())
            assert statistics.null_count == values.null_count
            counts = [thrift.loads(data[page[1][1] :])[5][1][1][1] for page in pages]
            assert [page[3][1] for page in pages] == [sum(counts[:end]) for end in range(len(counts))]
            bounds = thrift.loads(data[entry[6][1] :])
            for page, count, *found in zip(pages, counts, *(fmt.items(bounds, n) for n in (1, 2, 3, 5)), strict=True):
                assert found == page_bounds(values.slice(page[3][1], count))


def page_bounds(values):
    """What pyarrow puts in the page index for these values as one page."""
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"v": values}), sink, **COPYABLE)
    data = sink.getvalue().to_pybytes()
    index = thrift.loads(data[fmt.chunks(fmt.read_footer(data))[0][0][6][1] :])
    return [fmt.items(index, field)[0] for field in (1, 2, 3, 5)]


@pytest.mark.parametrize("seed", range(10))
def test_a_spliced_file_has_the_same_rows_and_true_statistics(tmp_path, eager, monkeypatch, seed):
    rng = random.Random(seed)
    write_random_files(tmp_path, rng)
    olds = sorted(tmp_path.glob("*.parquet"))
    sizes = [(f := pq.read_metadata(old)).row_group(0).total_byte_size + 4 * f.num_rows for old in olds]
    if rng.random() < 0.5:  # Several new row groups.
        monkeypatch.setattr(selection, "ROW_GROUP_BYTES", 2 * max(sizes))
        monkeypatch.setattr(reading, "_SMALL_BYTES", 0)
    monkeypatch.setattr(verification, "KEEP_BYTES", rng.choice([0, 2**30]))

    file = output(merge(tmp_path))

    names = pq.read_schema(file).names
    assert rows_of(file) == rows_of(*olds)
    assert pq.read_schema(file) == pq.read_schema(olds[0])
    assert b"".join(chunks(file, "id")).startswith(next(chunks(olds[0], "id")))
    require_true_indexes(file)
    for name in sorted(set(names) - {"list", "struct", "map"}):
        ((value,),) = duckdb.sql(
            f"""SELECT "{name}" FROM read_parquet('{file}') OFFSET {rng.randrange(200)} LIMIT 1"""
        ).fetchall()
        for test in ("= $1", "< $1", "> $1", "IS NULL", "IS NOT NULL"):
            query = f"""SELECT id FROM read_parquet($2) WHERE "{name}" {test} AND ($1 IS NULL OR true) ORDER BY id"""
            old, new = (duckdb.execute(query, [value, files]).fetchall() for files in (list(map(str, olds)), [file]))
            assert new == old, (name, test, value)


def write_files(directory, count=4, rows=100, odd=None, **options):
    rng = random.Random(0)
    for number in range(count):
        columns = {
            "n": range(number * rows, (number + 1) * rows),
            "few": [rng.choice("abc") for _ in range(rows)],
            "x": [rng.random() for _ in range(rows)],
        }
        own = COPYABLE | {"use_dictionary": ["few"]} | options | (odd or {} if number == count - 1 else {})
        pq.write_table(pa.table(columns), directory / f"{number}.parquet", **own)
    return sorted(directory.glob("*.parquet"))


def test_large_plain_pages_are_copied_and_dictionaries_are_not(tmp_path):
    olds = write_files(tmp_path, rows=20_000)

    file = output(merge(tmp_path))

    assert (copied(tmp_path, file), pq.read_metadata(file).num_row_groups) == ({"n", "x"}, 1)
    assert pq.read_table(file) == pq.read_table(olds)


@pytest.mark.parametrize(
    "options",
    [
        {"count": 50, "rows": 1000},
        {"row_group_size": 500},
        {"data_page_size": 1},
        {"write_page_checksum": False},
        {"write_page_index": False},
        {"data_page_version": "2.0"},
        {"use_byte_stream_split": ["n", "x"]},
        *([{"bloom_filter_options": {"few": {"ndv": 3}}}] if writes_bloom_filters else []),
    ],
    ids=str,
)
def test_pages_that_are_small_or_not_plainly_safe_are_decoded(tmp_path, options):
    olds = write_files(tmp_path, **{"rows": 15_000} | options)

    file = output(merge(tmp_path))

    assert (copied(tmp_path, file), pq.read_table(file)) == (set(), pq.read_table(olds))


@pytest.mark.core
def test_plain_columns_inside_nested_ones_are_copied_and_their_neighbours_decoded(tmp_path):
    rng = random.Random(0)
    kinds = {"items": pa.list_(pa.struct({"id": pa.int64(), "kind": pa.string()})), "map": KINDS["map"][0]}
    for number in range(2):
        items = [[(rng.getrandbits(63), rng.choice("abc"))] * (row % 2) or None for row in range(30_000)]
        rows = pa.table({"items": items, "map": [KINDS["map"][1](rng) for _ in items]}, pa.schema(kinds))
        few = {"use_dictionary": ["items.list.element.kind", "map.key_value.key"]}
        pq.write_table(rows, tmp_path / f"{number}.parquet", **COPYABLE | few)

    file = output(merge(tmp_path))

    assert copied(tmp_path, file) == {"items.list.element.id", "map.key_value.value"}
    assert pq.read_table(file) == pq.read_table(sorted(tmp_path.glob("*.parquet")))
    require_true_indexes(file)


def test_a_column_that_would_compress_better_is_compressed_again(tmp_path):
    rng = random.Random(0)
    for number in range(2):
        texts = [" ".join(rng.choices(["alpha", "beta", "gamma", "delta"], k=14)) for _ in range(20_000)]
        rows = pa.table({"text": texts})
        pq.write_table(rows, tmp_path / f"{number}.parquet", compression="zstd", compression_level=-50, **COPYABLE)

    assert not copied(tmp_path, output(merge(tmp_path)))


def test_a_column_that_a_dictionary_would_shrink_gets_one(tmp_path):
    olds = write_files(tmp_path, rows=15_000, use_dictionary=False, odd={"use_dictionary": ["few"]})

    file = output(merge(tmp_path))

    assert (copied(tmp_path, file), pq.read_table(file)) == ({"n", "x"}, pq.read_table(olds))
    assert pq.read_metadata(file).row_group(0).column(1).has_dictionary_page


@pytest.mark.parametrize(
    "odd",
    [{"use_dictionary": True}, {"compression": "zstd"}, {"write_page_checksum": False}, {"data_page_version": "2.0"}],
    ids=str,
)
def test_one_odd_file_is_decoded_and_the_rest_are_copied(tmp_path, eager, odd):
    olds = write_files(tmp_path, count=5, odd=odd)

    file = output(merge(tmp_path))

    assert rows_of(file) == rows_of(*olds)
    assert next(chunks(file, "n")).startswith(b"".join(next(chunks(old, "n")) for old in olds[:-1]))
    require_true_indexes(file)


def test_no_bounds_are_claimed_where_one_file_had_none(tmp_path, eager):
    write_files(tmp_path, odd={"write_statistics": ["few", "x"]})

    file = output(merge(tmp_path))

    n, _, x = map(pq.read_metadata(file).row_group(0).column, range(3))
    assert copied(tmp_path, file) == {"n", "x"}
    assert (n.statistics, n.has_column_index, x.statistics.has_min_max, x.has_column_index) == (None, False, True, True)


def set_statistic(file, field, kind, value):
    """Of the first column."""
    data = file.read_bytes()
    statistics = fmt.value(fmt.value(fmt.chunks(footer := fmt.read_footer(data))[0][0], 3), fmt.Meta.STATISTICS)
    statistics[field] = kind, value
    file.write_bytes(data[: -fmt.footer_size(data)] + fmt.write_footer(footer))


def test_a_bound_that_is_too_short_fails_its_group_and_not_the_process(tmp_path, eager, monkeypatch):
    monkeypatch.setattr(selection, "SAMPLE_ROWS", 100)  # The trial must not be what finds it.
    olds = write_files(tmp_path)
    set_statistic(olds[-1], fmt.Statistics.MIN, thrift.BINARY, b"\x01")

    assert f"{olds[-1]} cannot be read" in merge(tmp_path).reason


@pytest.mark.parametrize(
    ("rare", "field", "count", "where"),
    [(None, 3, -1, "x IS NULL"), (float("nan"), 9, 1, "x > 1000")],
    ids=["a null beside a count of -1 for unknown", "a NaN that is counted and not in the bounds"],
)
def test_a_filter_finds_the_row_that_it_found_in_the_old_files(tmp_path, eager, rare, field, count, where):
    olds = [tmp_path / f"{number}.parquet" for number in range(2)]
    values = [[*range(100)], [*range(100, 200), rare]]
    for old, column in zip(olds, values, strict=True):
        pq.write_table(pa.table({"x": pa.array(column, pa.float64())}), old, **COPYABLE)
    set_statistic(olds[rare is not None], field, thrift.I64, count)

    file = output(merge(tmp_path))

    query = f"SELECT count(*) FROM read_parquet($1) WHERE {where}"
    assert copied(tmp_path, file) == {"x"}
    assert [duckdb.execute(query, [files]).fetchall() for files in (list(map(str, olds)), [file])] == [[(1,)]] * 2


def test_a_nan_among_half_floats_stays_findable(tmp_path):
    pq.write_table(pa.table({"x": pa.array([0.5, 1.0, float("nan")]).cast(pa.float16())}), tmp_path / "0.parquet")

    assert duckdb.execute("FROM read_parquet($1) WHERE x > 2", [output(merge(tmp_path))]).fetchall()


def test_the_page_index_keeps_the_short_bounds_of_long_values(tmp_path, eager):
    rng, short = random.Random(0), {2: [b"a"], 3: [b"b"]}
    for number in range(2):
        texts = ["a" + rng.randbytes(500).hex() for _ in range(30)]
        pq.write_table(pa.table({"text": texts}), old := tmp_path / f"{number}.parquet", **COPYABLE)
        # parquet-mr cuts the bounds in the page index short, and not those in the footer.
        data = old.read_bytes()
        start = fmt.value(fmt.chunks(fmt.read_footer(data))[0][0], fmt.Chunk.COLUMN_INDEX)
        cut = {field: (thrift.LIST, (thrift.BINARY, bounds)) for field, bounds in short.items()}
        index = thrift.dumps(thrift.loads(data[start:]) | cut)
        old.write_bytes(data[:start] + index + data[start + len(index) :])

    data = Path(output(merge(tmp_path))).read_bytes()

    index = thrift.loads(data[fmt.value(fmt.chunks(fmt.read_footer(data))[0][0], fmt.Chunk.COLUMN_INDEX) :])
    assert [fmt.items(index, field) for field in short] == [[b"a", b"a"], [b"b", b"b"]]


def flip(path, position, bit=1):
    with open(path, "r+b") as stream:
        stream.seek(position)
        byte = stream.read(1)[0]
        stream.seek(position)
        stream.write(bytes([byte ^ bit]))


def test_no_flipped_bit_in_an_old_page_or_its_header_reaches_the_new_file(tmp_path, eager, monkeypatch):
    monkeypatch.setattr(selection, "SAMPLE_ROWS", 1)  # The trial must not be what finds it.
    olds = write_files(tmp_path, count=5, rows=20)
    expected, chunk, rng = rows_of(*olds), pq.read_metadata(olds[-1]).row_group(0).column(0), random.Random(0)
    reasons = []

    for offset in [*range(30), chunk.total_compressed_size - 1]:
        flip(olds[-1], position := chunk.data_page_offset + offset, bit := 1 << rng.randrange(8))
        result = merge(tmp_path)
        flip(olds[-1], position, bit)
        if hasattr(result, "outputs"):  # Some bits of a header mean nothing to a flat column.
            assert rows_of(output(result)) == expected
        else:
            reasons.append(result.reason)

    assert len(reasons) > 20
    assert all(f"{olds[-1]} cannot be read" in reason for reason in reasons)


@pytest.mark.parametrize("kept", [0, 2**30])
def test_verification_rejects_a_flipped_bit_in_any_part_of_the_new_file(tmp_path, eager, monkeypatch, kept):
    monkeypatch.setattr(verification, "KEEP_BYTES", kept)
    write_files(tmp_path, count=2, rows=20)
    sound, write = output(merge(tmp_path)), merging._write
    size, few = len(Path(sound).read_bytes()), pq.read_metadata(sound).row_group(0).column(1)
    assert copied(tmp_path, sound) == {"n", "x"}
    # A column that is compared by value may have bits in its pages' headers that mean nothing.
    spared = range(few.dictionary_page_offset, few.dictionary_page_offset + few.total_compressed_size - 1)

    for position in {*range(0, size, 23), spared.stop, size - 1}.difference(spared):

        def damaged(location, *rest, position=position):
            tail = write(location, *rest)
            flip(location.removeprefix("file:"), position)
            return tail

        monkeypatch.setattr(merging, "_write", damaged)
        assert "failed verification" in getattr(merge(tmp_path), "reason", ""), position


def with_meta(field, kind, change):
    def damage(column, runs, codec):
        chunk = assembly.spliced(column, runs, codec)
        return chunk._replace(meta=chunk.meta | {field: (kind, change(fmt.value(chunk.meta, field)))})

    return damage


def with_runs(change):
    return lambda column, runs, codec: assembly.spliced(column, change(runs) if column.name == "x" else runs, codec)


@pytest.mark.parametrize(
    "damage",
    [
        with_runs(lambda runs: runs[:-1]),
        with_runs(lambda runs: [*runs, runs[-1]]),
        with_runs(lambda runs: [*runs[:-2], runs[-1], runs[-2]]),
        with_runs(lambda runs: [run._replace(bounds=(0.4, 2.0)) for run in runs]),
        with_runs(lambda runs: [run._replace(bounds=(-1.0, 0.6)) for run in runs]),
        with_runs(lambda runs: [run._replace(nulls=1) for run in runs]),
        with_meta(fmt.Meta.DATA_OFFSET, thrift.I64, lambda offset: offset + 1),
        with_meta(fmt.Meta.UNCOMPRESSED_SIZE, thrift.I64, lambda size: size - 1),
        with_meta(fmt.Meta.CODEC, thrift.I32, lambda codec: 0),
    ],
    ids=["lost", "doubled", "out of line", "minimum", "maximum", "nulls", "offset", "size", "codec"],
)
def test_verification_rejects_a_column_that_was_put_together_wrongly(tmp_path, eager, monkeypatch, damage):
    write_files(tmp_path)
    monkeypatch.setattr(merging, "spliced", damage)

    assert "failed verification" in merge(tmp_path).reason


@pytest.mark.parametrize(
    ("name", "shift"), [("n", (1, 0, 0)), ("n", (0, 1, 0)), ("n", (0, 0, 1)), ("few", (1, 0, 0))], ids=str
)
def test_verification_rejects_a_page_index_that_misplaces_a_page(tmp_path, eager, monkeypatch, name, shift):
    write_files(tmp_path)
    add = assembly.FileWriter._add_chunk

    def misplaced(writer, chunk):
        if fmt.items(chunk.meta, fmt.Meta.PATH) == [name.encode()]:
            chunk.pages[-1] = tuple(map(sum, zip(chunk.pages[-1], shift, strict=True)))
        return add(writer, chunk)

    monkeypatch.setattr(assembly.FileWriter, "_add_chunk", misplaced)

    assert f"its page index misplaces pages of column {name}" in getattr(merge(tmp_path), "reason", "")


def test_verification_rejects_a_decoded_column_that_is_out_of_line(tmp_path, eager, monkeypatch):
    write_files(tmp_path)
    encoded = merging.encoded
    monkeypatch.setattr(merging, "encoded", lambda rows, *rest: encoded(pa.concat_tables([rows[1:], rows[:1]]), *rest))

    assert "failed verification: column few differs" in merge(tmp_path).reason


def test_thrift_writes_again_what_pyarrow_wrote(tmp_path):
    pq.write_table(pa.table({f"c{n}": pa.array([-n, None], pa.int8()) for n in range(20)}), file := tmp_path / "f")
    data = file.read_bytes()

    assert data.endswith(fmt.write_footer(footer := fmt.read_footer(data)))
    assert (fmt.value(footer, fmt.File.ROWS), len(fmt.chunks(footer)[0])) == (2, 20)
    # A field more than 15 after the last has its number spelled out, and -3 is 5 in zigzag.
    assert thrift.loads(b"\x05\x28\x05\x00") == {20: (thrift.I32, -3)}
    assert thrift.dumps({20: (thrift.I32, -3)}) == b"\x05\x28\x05\x00"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_task_that_splices_more_than_1_gb_stays_under_it(tmp_path):
    rng = random.Random(0)
    rows = pa.table({"b": [rng.randbytes(1000) for _ in range(50_000)]})
    pq.write_table(rows, first := tmp_path / "0.parquet", compression="none", **COPYABLE)
    for number in range(1, 21):
        (tmp_path / f"{number}.parquet").hardlink_to(first)

    run = subprocess.run([sys.executable, "-c", MEASURE, tmp_path], capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    (file,) = (path for path in tmp_path.iterdir() if not path.suffix)
    sizes = [pq.read_metadata(path).row_group(0).column(0).total_compressed_size for path in (first, file)]
    file.unlink()
    peak, count = json.loads(run.stdout)
    assert (count, sizes[1]) == (21 * 50_000, 3 * sizes[0])
    assert peak < 10**9
