"""Each engine's way to write the files of one partition of a shape into a directory."""

import contextlib
import tempfile
import time
from pathlib import Path

from dev.benchmarks.harness import CORES
from dev.benchmarks.shapes import BUCKET_KEY
from dev.servers import trino


def write(site, shape, directory):
    {"Spark": _by_spark, "pyarrow": _by_pyarrow, "Trino": _by_trino}[shape.writer](site, shape, directory)


def save_bucketed(spark, writer, buckets, location):
    """Spark writes buckets only into a table, and dropping an external one leaves its files."""
    writer.bucketBy(buckets, BUCKET_KEY).sortBy(BUCKET_KEY).option("path", str(location)).saveAsTable("written")
    spark.sql("DROP TABLE written")


def _rows(site, shape, tasks):
    return shape.rows(site.spark, shape.files * shape.rows_per_file, tasks)


def _by_spark(site, shape, directory):
    tasks = shape.files // shape.buckets if shape.buckets else 1 if shape.files % CORES else CORES
    writer = _rows(site, shape, tasks).write.format(shape.format).options(compression=shape.codec, **shape.options)
    if shape.buckets:
        save_bucketed(site.spark, writer, shape.buckets, directory)
    else:
        writer.option("maxRecordsPerFile", shape.rows_per_file).save(str(directory))


def _by_pyarrow(site, shape, directory):
    import pyarrow.parquet as pq

    rows = _rows(site, shape, CORES).toArrow()
    directory.mkdir(parents=True)
    for number in range(shape.files):
        part = rows.slice(number * shape.rows_per_file, shape.rows_per_file)
        pq.write_table(part, directory / f"part-{number}.parquet", compression=shape.codec)


def _by_trino(site, shape, directory):
    """One INSERT for each file."""
    directory.mkdir(parents=True)
    _rows(site, shape, 1).write.format("hive").option("fileFormat", "parquet").saveAsTable("for_trino")
    with tempfile.TemporaryDirectory() as home, trino.trino(Path(home), site.metastore) as server:
        options = f"format = 'PARQUET', external_location = 'file://{directory}'"
        server.sql(f"CREATE TABLE by_trino (LIKE for_trino) WITH ({options})")
        _wait_for_a_node(server)
        for number in range(shape.files):
            rows = f"SELECT * FROM for_trino WHERE id / {shape.rows_per_file} = {number}"
            server.sql(f"INSERT INTO by_trino {rows}", {"hive.compression_codec": shape.codec.upper()})
        server.sql("DROP TABLE by_trino")
    site.spark.sql("DROP TABLE for_trino")


def _wait_for_a_node(server):
    """A new Trino defines tables some seconds before its node offers to read them."""
    for _ in range(60):
        with contextlib.suppress(trino.QueryFailed):
            server.sql("SELECT max(id) FROM for_trino")
            return
        time.sleep(1)
