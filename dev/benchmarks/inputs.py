"""A shape's files, Spark's own rewrite of them, and the check of anybody's output. What is slow to make is kept.

Every partition has a copy of the same files, so that Spark has to write and to rewrite only one.
"""

import itertools
import json
import math
import os
import shutil
import time

from pyspark.sql import functions as F

from dev.benchmarks import writers
from dev.benchmarks.harness import data_files, expect, link_tree
from dev.benchmarks.shapes import BUCKET_KEY

TARGET_FILE_SIZE = 256 * 2**20
"""The provider's default, which the peers are given."""
_AGE_SECONDS = 24 * 3600
"""Trino's files are left alone until they have settled."""
_numbers = itertools.count()


class Inputs:
    """`root` is the table as it is before any work, and is never changed."""

    def __init__(self, site, shape, data):
        self.spark, self.shape = site.spark, shape
        self.root, self.kept = data / shape.name, data / "_kept" / shape.name
        manifest, definition = self.kept / "manifest.json", vars(shape) | {"rows": shape.rows.__name__}
        if not manifest.exists() or json.loads(manifest.read_text())["shape"] != definition:
            manifest.write_text(json.dumps({"shape": definition, **self._generate(site)}))
        kept = json.loads(manifest.read_text())
        self.columns, self._digest = kept["columns"], tuple(kept["digest"])
        size = sum(file.stat().st_size for file in data_files(self.partitions(self.root)[0]))
        self.size = size * shape.partitions
        self.files_out = math.ceil(size / TARGET_FILE_SIZE)
        """For each partition, if there are no buckets."""

    def cache(self):
        """Has the system keep the files in memory, so that whoever comes first does not wait for the disk."""
        for file in data_files(self.root):
            file.read_bytes()

    def partitions(self, root):
        return [root] if self.shape.buckets else [root / f"p={number}" for number in range(self.shape.partitions)]

    def define(self, location):
        """The name of a new table over files that are there. A used one would have its statistics set already."""
        shape, name = self.shape, f"{self.shape.name}_{next(_numbers)}"
        options = "".join(f"OPTIONS ({key} '{value}') " for key, value in shape.options.items())
        layout = f"({self.columns}, p INT) USING {shape.format} {options}PARTITIONED BY (p)"
        if shape.buckets:
            buckets = f"CLUSTERED BY ({BUCKET_KEY}) SORTED BY ({BUCKET_KEY}) INTO {shape.buckets} BUCKETS"
            layout = f"({self.columns}) USING {shape.format} {buckets}"
        self.spark.sql(f"CREATE TABLE {name} {layout} LOCATION '{location}'")
        if not shape.buckets:
            self.spark.sql(f"MSCK REPAIR TABLE {name}")
        return name

    def read(self, *locations):
        reader = self.spark.read.schema(self.columns).format(self.shape.format).options(**self.shape.options)
        return reader.load([str(each) for each in locations])

    def writer(self, rows):
        return rows.write.format(self.shape.format).options(compression=self.shape.codec, **self.shape.options)

    def write_buckets(self, rows, buckets, location):
        writers.save_bucketed(self.spark, self.writer(rows), buckets, location)

    def sparks_own(self, buckets):
        """The directory of what Spark makes of these files, against which sizes and scans are measured."""
        done, making = self.kept / f"by-spark-{buckets or 0}", self.kept / "making"
        if not done.exists():
            shutil.rmtree(making, ignore_errors=True)
            rows, (first, *others) = self.read(self.partitions(self.root)[0]), self.partitions(making)
            if buckets:
                self.write_buckets(rows.repartition(buckets, BUCKET_KEY), buckets, first)
            else:
                self.writer(rows.coalesce(self.files_out)).save(str(first))
            for other in others:
                link_tree(first, other)
            making.rename(done)
        return done

    def check(self, who, location, buckets, times=1):
        """The number of files. Spark must find `times` the rows in each partition, and each in its bucket's file."""
        rows, misplaced = self.read(location), "false"
        if buckets:
            bucket = r"int(regexp_extract(_metadata.file_name, '_([0-9]+)[.][^_]*$'))"
            misplaced = f"pmod(hash({BUCKET_KEY}), {buckets}) != {bucket}"
        expected = (*(times * figure for figure in self._digest), 0)
        found = _digests(rows, misplaced)
        expect(f"The rows of {who}", (len(found), set(found)), (self.shape.partitions, {expected}))
        return len(rows.inputFiles())

    def _generate(self, site):
        for directory in (self.root, self.kept):
            shutil.rmtree(directory, ignore_errors=True)
        self.kept.mkdir(parents=True)
        first, *others = self.partitions(self.root)
        writers.write(site, self.shape, first)
        for marker in first.glob("*_SUCCESS*"):
            marker.unlink()
        expect(f"The files of {self.shape.name}", len(data_files(first)), self.shape.files)
        for file in first.iterdir():
            os.utime(file, (time.time() - _AGE_SECONDS,) * 2)
        for other in others:
            shutil.copytree(first, other)
        reader = self.spark.read.format(self.shape.format).options(**self.shape.options)
        if self.shape.format in ("json", "csv"):  # Their files do not say what their types are.
            reader = reader.schema(self.shape.rows(self.spark, 1, 1).schema)
        rows = reader.load(str(first))
        [(*digest, _)] = _digests(rows, "false")
        return {"columns": rows.schema.toDDL(), "digest": digest}


def _digests(rows, misplaced):
    """For each partition: its rows, a checksum of all their values, and how many are misplaced."""
    checksum = F.sum(F.hash(*(name for name in rows.columns if name != "p")))
    partitions = rows.withColumn("misplaced", F.expr(misplaced)).groupBy(*{"p"} & set(rows.columns))
    return [tuple(row[-3:]) for row in partitions.agg(F.count("*"), checksum, F.count_if("misplaced")).collect()]
