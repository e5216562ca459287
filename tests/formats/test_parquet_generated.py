"""Whoever wrote them, Parquet files are merged so that other readers see no change, or are named with a reason."""

import contextlib
import random
from collections import Counter

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_layout.formats.arrow import verification
from airflow_provider_layout.formats.parquet.arrow.footers import read_footers
from airflow_provider_layout.formats.parquet.arrow.splice import selection
from tests.formats.generated import exact_rows, seeds
from tests.formats.parquet_writers import WITH_JAVA, WITHOUT_JAVA
from tests.formats.test_appending import append_all_row_groups
from tests.formats.test_arrow import merge, output
from tests.formats.test_labels import number_all_labels
from tests.formats.test_parquet_features import features
from tests.formats.test_splice import flip, write_files


def by_pyarrow(files):
    opened = list(map(pq.ParquetFile, files))
    tables = [file.read_row_group(index) for file in opened for index in range(file.num_row_groups)]
    return {str(file.schema_arrow.types).replace("indices=int32", "indices=int8") for file in opened}, exact_rows(
        *tables
    )


def by_duckdb(files):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        each = [connection.read_parquet(str(file), hive_partitioning=False) for file in files]
        rows = Counter(row for file in each for row in file.select("COLUMNS(*)::TEXT").fetchall())
        return {str(file.types) for file in each}, rows


@pytest.mark.parametrize("writer", WITHOUT_JAVA)
@pytest.mark.parametrize("seed", seeds(12))
def test_the_fast_path_changes_no_value_and_adds_no_feature(tmp_path, monkeypatch, writer, seed):
    rng = random.Random(f"{writer} {seed}")
    WITHOUT_JAVA[writer](rng, tmp_path)
    sort_by = rng.choice([(), (), ("id",)])
    if rng.random() < 0.5:  # Copies pages however small they are.
        for name, value in {"MIN_ROWS": 1, "MIN_PAGE_BYTES": 1, "MIN_COPIED": 0, "MAX_GROWTH": 1000}.items():
            monkeypatch.setattr(selection, name, value)
    if seed % 2:
        number_all_labels(monkeypatch)
    if seed % 3 == 0:
        append_all_row_groups(monkeypatch)
    if seed % 4 < 2:
        monkeypatch.setattr(verification, "KEEP_BYTES", 0)
    olds = sorted(tmp_path.iterdir())
    footers = list(read_footers([(f"file:{old}", old.stat().st_size) for old in olds], ()))
    for old, footer in zip(olds, footers, strict=True):
        if footer.kind != footers[0].kind:
            old.unlink()
    if reason := next((footer.needs_spark for footer in footers if footer.needs_spark), None):
        assert "bloom filters" in reason
        return
    olds = sorted(tmp_path.iterdir())

    result = merge(tmp_path, sort_by=sort_by)

    if hasattr(result, "reason"):
        assert not result.failed, result.reason
        for note in result.culprits:
            with pytest.raises((OSError, pa.ArrowException)):
                by_pyarrow([note.name.removeprefix("file:")])
        assert result.culprits or "nanoseconds" in result.reason
        return
    file = output(result)
    assert features(file) <= features(*olds)
    assert (by_pyarrow([file]), by_duckdb([file])) == (by_pyarrow(olds), by_duckdb(olds))


@pytest.mark.parametrize("seed", seeds(2))
def test_each_writers_files_are_merged_and_read_the_same_or_are_named(spark, layout, tmp_path, seed):
    from tests.support import data_files  # It imports PySpark, without which the test above can run.

    session = spark.newSession()
    session.conf.set("spark.sql.parquet.enableVectorizedReader", "false")  # It garbles some version 2 pages.

    def by_spark(files):
        frame = session.read.option("mergeSchema", "true").parquet(*map(str, files))
        return frame.dtypes, Counter(map(tuple, frame.selectExpr("hex(cast(struct(*) AS string))").collect()))

    def readings(directory):
        """By each reader that can read it."""
        found = {}
        for reader in (by_pyarrow, by_duckdb, by_spark):
            with contextlib.suppress(Exception):
                found[reader.__name__] = reader(data_files(directory))
        return found

    directories = {name: tmp_path / "t" / f"w={name}" for name in WITHOUT_JAVA | WITH_JAVA}
    for name, directory in directories.items():
        directory.mkdir(parents=True)
        rng = random.Random(f"{name} {seed}")
        WITH_JAVA[name](rng, directory, spark) if name in WITH_JAVA else WITHOUT_JAVA[name](rng, directory)
    before, olds = {name: readings(directory) for name, directory in directories.items()}, data_files(tmp_path / "t")

    report = layout.compact(str(tmp_path / "t"))

    assert {name: readings(directory) for name, directory in directories.items()} == before
    named = {note.name.removeprefix("file:") for note in report.left_alone if note.reason}
    assert {str(old) for old in olds if old.exists()} == named
    assert len(named) < len(olds) / 2
    assert all(len(before[name]) >= 2 or str(directory) in str(named) for name, directory in directories.items())


def test_geometries_that_spark_wrote_are_merged(spark, layout, tmp_path):
    point = "unhex(concat('0101000000', repeat('0', 28), hex(id + 16), '40'))"
    frame = spark.range(0, 6, 1, 3).selectExpr(f"st_geomfromwkb({point}, 4326) AS g", f"st_geogfromwkb({point}) AS h")
    frame.write.parquet(root := str(tmp_path / "t"))

    def reading():
        rows = spark.read.parquet(root)
        return rows.dtypes, sorted(
            rows.selectExpr("hex(st_asbinary(g))", "st_srid(g)", "hex(st_asbinary(h))").collect()
        )

    before = reading()
    report = layout.compact(root)

    assert (reading(), report.files_after, report.rewrites[0].path) == (before, 1, "pyarrow")


def test_a_file_that_cannot_be_decoded_is_named_and_the_rest_are_merged(layout, tmp_path):
    (root := tmp_path / "t").mkdir()
    *sound, bad = write_files(root)
    chunk, rows = pq.read_metadata(bad).row_group(0).column(0), by_pyarrow(sound)
    flip(bad, chunk.data_page_offset + chunk.total_compressed_size - 1)

    report = layout.compact(str(root))

    assert [note.name for note in report.left_alone] == [f"file:{bad}"]
    assert (report.files_after, by_pyarrow(set(root.glob("*.parquet")) - {bad})) == (2, rows)
