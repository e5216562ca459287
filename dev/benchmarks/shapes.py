"""The tables that are compacted and rebucketed: their columns, their sizes, and who writes their files."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

from dev.benchmarks.harness import events

BUCKET_KEY = "user_id"


@dataclass(frozen=True)
class Shape:
    name: str
    partitions: int
    """The values of the column `p`, from 0. A bucketed table has no such column, and counts as one partition."""
    files: int
    """In each partition."""
    rows_per_file: int
    rows: Callable = events
    format: str = "parquet"
    codec: str = "snappy"
    writer: str = "Spark"
    buckets: int | None = None

    @property
    def options(self):
        """For its readers and writers."""
        return {"header": "true"} if self.format == "csv" else {}

    def scaled(self, factor):
        """With that share of its partitions or of the files in each, whichever it has more of."""
        if factor == 1:
            return self
        name, step = f"{self.name}_x{factor:g}".replace(".", "_"), self.buckets or 1
        if self.partitions > self.files:
            return dataclasses.replace(self, name=name, partitions=math.ceil(self.partitions * factor))
        return dataclasses.replace(self, name=name, files=step * max(2, math.ceil(self.files * factor / step)))


def _wide(spark, rows, tasks):
    kinds = ("xxhash64(id, {0})", "int(pmod(xxhash64(id, {0}), 100))", "rand({0})", "concat('v', pmod(id + {0}, 20))")
    return spark.range(0, rows, 1, tasks).selectExpr(*(f"{kinds[n % 4].format(n)} AS c{n}" for n in range(300)))


def _nested(spark, rows, tasks):
    def some(salt, most):
        return f"sequence(0, int(pmod(xxhash64(id, {salt}), {most})))"

    item = "named_struct('sku', pmod(xxhash64(id, n), 100000), 'price', pmod(xxhash64(n, id), 10000) / 100)"
    place = "named_struct('lat', rand(1), 'lon', rand(2))"
    return spark.range(0, rows, 1, tasks).selectExpr(
        "id",
        f"named_struct('name', md5(string(id)), 'place', if(id % 10 = 0, NULL, {place})) AS customer",
        f"transform({some(1, 4)}, n -> concat('tag-', pmod(xxhash64(id, n), 50))) AS tags",
        f"transform({some(2, 5)}, n -> {item}) AS items",
        f"map_from_entries(transform({some(3, 3)}, n -> (concat('key-', n), string(hash(id, n))))) AS attributes",
    )


def _strings(spark, rows, tasks):
    def word(salt):
        return f"conv(pmod(xxhash64(id, {salt}), 5000) * 7919, 10, 36)"

    return spark.range(0, rows, 1, tasks).selectExpr(
        "id",
        "md5(string(id)) AS session",
        f"concat({word(1)}, '.', {word(2)}, '@example.com') AS email",
        f"concat('https://example.com/', {word(3)}, '/', {word(4)}, '?ref=', hex(xxhash64(id))) AS url",
        f"concat_ws(' ', transform(sequence(0, int(pmod(xxhash64(id, 5), 30))), n -> {word('n')})) AS comment",
        f"if(id % 3 = 0, NULL, to_json(named_struct('user', {word(6)}, 'at', id))) AS payload",
    )


def _dictionaries(spark, rows, tasks):
    sizes = (2, 5, 20, 50, 200, 1000)
    return spark.range(0, rows, 1, tasks).selectExpr(
        *(f"concat('label-', pmod(xxhash64(id, {size}), {size})) AS label{size}" for size in sizes),
        *(f"int(pmod(xxhash64({size}, id), {size})) AS code{size}" for size in sizes),
    )


SHAPES = {
    shape.name: shape
    for shape in (
        Shape("small", 8, 500, 1000),
        Shape("medium", 4, 30, 100_000),
        Shape("bucketed", 1, 640, 6250, buckets=16),
        Shape("wide", 4, 50, 1000, _wide),
        Shape("nested", 4, 100, 5000, _nested),
        Shape("strings", 4, 100, 5000, _strings),
        Shape("dictionaries", 4, 100, 20_000, _dictionaries),
        Shape("zstd", 4, 100, 10_000, codec="zstd"),
        Shape("pyarrow", 4, 100, 10_000, writer="pyarrow"),
        Shape("tiny_files", 8, 1000, 100),
        Shape("huge_partition", 1, 320, 25_000),
        Shape("tiny_partitions", 2000, 4, 100),
        Shape("thousand", 1, 1000, 1000),
        Shape("large", 1, 40, 100_000),
        Shape("json", 8, 500, 250, format="json", codec="none"),
        Shape("csv", 8, 500, 500, format="csv", codec="none"),
        Shape("json_gzip", 8, 500, 250, format="json", codec="gzip"),
        # These two have their writers' default codecs.
        Shape("trino", 4, 30, 10_000, codec="gzip", writer="Trino"),
        Shape("orc", 8, 500, 1000, format="orc", codec="zstd"),
    )
}
