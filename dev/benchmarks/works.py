"""The work that is timed from a process's start to its exit: on which table, against whom, and what it must reach."""

from dataclasses import dataclass

DUCKDB, DELTA, SPARK = "DuckDB", "delta-rs", "Spark, warm"


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    shape: str
    must: float = 0.8
    """The fastest peer's seconds over the provider's, like `goal`."""
    goal: float = 2
    peers: tuple[str, ...] = (DUCKDB, DELTA)
    store: str = "disk"
    num_buckets: int | None = None
    """Makes it a rebucket."""
    fenced_seconds: float | None = None
    """The longest that a partition may be fenced."""


MAIN = (
    Work("small", "4,000 Parquet files of 1,000 rows", "small", 1, 2),
    Work("medium", "120 Parquet files of 6 MB", "medium", 2, 4),
    Work("bucketed", "640 files in sorted buckets", "bucketed", 1, 2, (DUCKDB,)),
    Work("orc", "4,000 ORC files", "orc", 3, 8, (SPARK,)),
    Work("rebucket-32", "Rebucket 16 to 32", "bucketed", 3, 5, (SPARK,), num_buckets=32),
    Work("rebucket-25", "Rebucket 16 to 25", "bucketed", 1.5, 3, (SPARK,), num_buckets=25),
)
LANDING = (
    Work("json", "4,000 JSON files of 250 rows", "json", 5, 8, (SPARK,)),
    Work("csv", "4,000 CSV files with a header", "csv", 5, 8, (SPARK,)),
    Work("json-gzip", "4,000 JSON files in gzip", "json_gzip", peers=(SPARK,)),
)
ON_STORES = (
    Work("disk", "1,000 files on local disk", "thousand", fenced_seconds=0.5),
    Work("s3", "1,000 files on slowed S3", "thousand", 2, 4, (SPARK,), "s3", fenced_seconds=2),
    Work("s3-large", "40 files of 6 MB on slowed S3", "large", peers=(SPARK,), store="s3", fenced_seconds=2),
    Work("hdfs", "1,000 files on HDFS", "thousand", 2, 4, (SPARK,), "hdfs", fenced_seconds=0.5),
)
OTHER_SHAPES = (
    Work("wide", "300 columns", "wide"),
    Work("nested", "Structs, lists and maps", "nested"),
    Work("strings", "Mostly strings", "strings"),
    Work("dictionaries", "Mostly dictionaries", "dictionaries"),
    Work("zstd", "zstd", "zstd"),
    Work("pyarrow", "Files from pyarrow", "pyarrow"),
    Work("trino", "Files from Trino, in gzip", "trino"),
    Work("tiny-files", "8,000 files of 100 rows", "tiny_files"),
    Work("huge-partition", "One huge partition", "huge_partition"),
    Work("tiny-partitions", "2,000 tiny partitions", "tiny_partitions"),
)
WORKS = {work.name: work for work in (*MAIN, *LANDING, *ON_STORES, *OTHER_SHAPES)}
