"""The other ways to do a work, with the provider's codec and its files for each partition or bucket.

`prepare` is not timed, and returns where `run` is to leave its output.
"""

import functools
import os
import shutil
import sys
from pathlib import Path

import deltalake

from dev.benchmarks import works
from dev.benchmarks.deployment import PROGRAMS, Run
from dev.benchmarks.harness import link_tree, timed
from dev.benchmarks.inputs import TARGET_FILE_SIZE
from dev.benchmarks.shapes import BUCKET_KEY

_LEVELS = {"zstd": 3, "gzip": 6}
"""Spark's, and DuckDB's too."""


class _Peer:
    def __init__(self, site, store, inputs, work):
        self._site, self._store, self._inputs, self._work = site, store, inputs, work

    def tidy(self, location):
        """Leaves only the output there."""


class DuckDb(_Peer):
    """A COPY for each partition or bucket, which is faster than one with PARTITION_BY."""

    def prepare(self):
        inputs, location = self._inputs, Path(self._store.new_location())
        for directory in inputs.partitions(location):
            directory.mkdir(parents=True)
        statements = self._for_buckets(location) if inputs.shape.buckets else self._for_partitions(location)
        (self._site.workspace / "copy.sql").write_text("\n".join(statements))
        return str(location)

    def run(self, location):
        return self._site.time(sys.executable, PROGRAMS / "by_duckdb.py", "copy.sql")

    def _for_partitions(self, location):
        inputs = self._inputs
        for source, target in zip(inputs.partitions(inputs.root), inputs.partitions(location), strict=True):
            # Trino's files have no extension. The pattern leaves out Hadoop's hidden checksums.
            rows = f"FROM read_parquet('{source}/[!.]*', hive_partitioning = false)"
            if inputs.files_out == 1:
                yield self._copy(rows, target / "part-0.parquet")
            else:
                yield self._copy(rows, target, f", FILE_SIZE_BYTES {TARGET_FILE_SIZE}")

    def _for_buckets(self, location):
        for bucket in range(self._inputs.shape.buckets):
            rows = f"FROM read_parquet('{self._inputs.root}/part-*_{bucket:05d}.c000*')"
            yield self._copy(f"{rows} ORDER BY {BUCKET_KEY} NULLS FIRST", location / f"part-0_{bucket:05d}.parquet")

    def _copy(self, rows, target, options=""):
        return f"COPY ({rows}) TO '{target}' (FORMAT parquet, COMPRESSION {self._inputs.shape.codec}{options})"


class DeltaRs(_Peer):
    """On a Delta table of the same files."""

    def prepare(self):
        return self._store.place(self._converted)

    def run(self, location):
        codec = self._inputs.shape.codec
        level = [_LEVELS[codec]] if codec in _LEVELS else []
        return self._site.time(sys.executable, PROGRAMS / "by_delta.py", location, TARGET_FILE_SIZE, codec, *level)

    def tidy(self, location):
        deltalake.DeltaTable(location).vacuum(0, dry_run=False, enforce_retention_duration=False)

    @functools.cached_property
    def _converted(self):
        table = self._inputs.kept / "delta"
        if not (table / "_delta_log").exists():
            shutil.rmtree(table, ignore_errors=True)
            link_tree(self._inputs.root, table, without=[".*"])
            for file in list(table.glob("p=*/*")):  # It finds files by their extension.
                os.rename(file, file.with_suffix(".parquet"))
            schema = deltalake.Schema([deltalake.Field("p", "integer")])
            deltalake.convert_to_deltalake(table, partition_by=schema, partition_strategy="hive")
        return table


class WarmSpark(_Peer):
    """In the session that is running, once it has done the same work untimed."""

    _source = None

    def prepare(self):
        if not self._source:
            self._source = self._store.place(self._inputs.root)
            with self._store.without_latency():
                self.run(first := self._store.new_location())
            self._store.remove(first)
        return self._store.new_location()

    def run(self, location):
        return Run(timed(lambda: self._rewrite(location)))

    def _rewrite(self, location):
        inputs, buckets = self._inputs, self._work.num_buckets
        rows = inputs.read(self._source)
        if buckets:
            inputs.write_buckets(rows.repartition(buckets, BUCKET_KEY), buckets, location)
        elif self._work.store == "s3":  # One task alone would wait for each request in turn.
            inputs.writer(rows.repartition(inputs.files_out)).partitionBy("p").save(location)
        else:
            inputs.writer(one_task_for_each(rows, inputs.shape.partitions)).partitionBy("p").save(location)


def one_task_for_each(rows, partitions):
    """Spark's way to one file in each partition with no shuffle."""
    rows.sparkSession.conf.set("spark.sql.unionOutputPartitioning", "false")
    return functools.reduce(type(rows).union, [rows.where(f"p = {p}").coalesce(1) for p in range(partitions)])


PEERS = {works.DUCKDB: DuckDb, works.DELTA: DeltaRs, works.SPARK: WarmSpark}
