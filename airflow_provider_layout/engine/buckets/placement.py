"""Which buckets the rows of files belong in, by Spark's own reading and Spark's own hash."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from airflow_provider_layout.engine.rewrite.spark_recipe import STRICT_READING, file_reader
from airflow_provider_layout.engine.target import Target
from airflow_provider_layout.model.names import quote
from airflow_provider_layout.model.table import BucketSpec


class Placement:
    """Files are read by path. Read through its table, a file whose id is out of range would be dropped."""

    def __init__(self, target: Target, spec: BucketSpec) -> None:
        self._target = target
        self._spec = spec

    def misplaced(self, expected: Mapping[str, int]) -> set[str]:
        """Those locations that hold a row of another bucket than the one expected."""
        if not expected:
            return set()
        by_path = {_path(location): location for location in expected}
        ranges = self._buckets(list(expected)).groupBy("file").agg(F.min("bucket"), F.max("bucket")).collect()
        found = ((by_path[_path(unquote(file))], low, high) for file, low, high in ranges)
        return {location for location, low, high in found if not low == high == expected[location]}

    def rows_by_bucket(self, locations: Sequence[str]) -> list[int]:
        return [row[1] for row in self._buckets(locations).groupBy("bucket").count().collect()] if locations else []

    def _buckets(self, locations: Sequence[str]) -> DataFrame:
        table = self._target.table
        # A few rows leave each task, so one task can add them up, with no second thoughts from adaptive execution.
        settings = {"spark.sql.adaptive.enabled": "false", "spark.sql.shuffle.partitions": "1"}
        session = self._target.catalog.jvm.session_with(STRICT_READING | settings)
        session.catalog.refreshTable(table.sql_name)
        # The table's types decide the hash, whatever the files' are.
        schema = StructType(session.table(table.sql_name).schema.fields[: len(table.columns)])
        rows = file_reader(session, str(table.format)).schema(schema).load(list(locations))
        bucket = F.pmod(F.hash(*map(quote, self._spec.bucket_by)), F.lit(self._spec.num_buckets))
        return rows.select(F.input_file_name().alias("file"), bucket.alias("bucket"))


def _path(location: str) -> str:
    return re.sub(r"^[^/]*(//[^/]*)?", "", location)
