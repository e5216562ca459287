"""Lists files through Spark's own readers, since a Spark Connect client has no file system."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from airflow_provider_layout.catalogs.selection import resolve_spec
from airflow_provider_layout.checks.directories import Lister
from airflow_provider_layout.model.names import Spec, partition_name
from airflow_provider_layout.model.table import Entry, File, Table
from airflow_provider_layout.planning.partitions import is_text
from airflow_provider_layout.planning.placement import DataFile
from airflow_provider_layout.spark.paths import literal_path, location_of, path_of
from airflow_provider_layout.spark.session import settings

# No content is read, so one task for each core will do, however large the files are.
_FEW_TASKS = {"spark.sql.files.maxPartitionBytes": str(2**60)}


def input_files(frame: DataFrame) -> set[str]:
    """The files that a query would read. For a table that Hive's readers read, Spark gives its directory instead."""
    return set(map(location_of, frame.inputFiles()))


def list_files(spark: SparkSession, directories: Collection[str]) -> list[DataFile]:
    """Everything in and below the directories that a reader could see: no hidden file, and no empty one."""
    if not directories:
        return []
    reader = spark.read.format("binaryFile").options(recursiveFileLookup="true", ignoreMissingFiles="false")
    with settings(spark, _FEW_TASKS):
        frame = reader.load([literal_path(directory) for directory in sorted(directories)])
        rows = frame.selectExpr("path", "length", "unix_millis(modificationTime)").collect()
    return sorted({DataFile(*row) for row in rows})


def tree(spark: SparkSession, table: Table, wanted: Sequence[Spec] | None) -> Lister:
    """Readers list only files, so this has only the directories that hold one. They are all listed at once."""
    held: dict[str, set[Entry]] = defaultdict(set)
    for top in {_spelled_once(table, resolve_spec(table, spec)) for spec in wanted or [{}]}:
        for file in list_files(spark, [top]) if exists(spark, top) else ():
            names = path_of(file.location).removeprefix(path_of(table.location)).strip("/").split("/")
            for depth, name in enumerate(names):
                entry = Entry(File(name, 0, 0), is_directory=depth < len(names) - 1)
                held["/".join([table.location, *names[:depth]])].add(entry)
    return lambda directories: [list(held[directory]) for directory in directories]


def _spelled_once(table: Table, spec: Spec) -> str:
    """The deepest directory that holds all of a spec. Unlike text, a number has several spellings."""
    leading = itertools.takewhile(lambda column: column.name in spec and is_text(column), table.partition_columns)
    return f"{table.location}/{partition_name({column.name: spec[column.name] for column in leading})}".rstrip("/")


def exists(spark: SparkSession, location: str) -> bool:
    """Also for a hidden or empty file: a reader passes over those, but first makes sure that its path is there."""
    try:
        spark.read.format("binaryFile").load(literal_path(location)).inputFiles()
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        return False
    return True
