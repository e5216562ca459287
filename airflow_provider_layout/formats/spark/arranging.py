"""How the rows of the file groups in one Spark job are ranged, routed by bucket and sorted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from airflow_provider_layout.formats.spark.buckets import bucket_by_spec
from airflow_provider_layout.model.names import quote
from airflow_provider_layout.model.rewriting import Distribution, FileGroup

GROUP = "layoutfilegroup"
BUCKET = "layoutbucket"


def gathered(inputs: Sequence[DataFrame], groups: Sequence[FileGroup], order: Sequence[Column]) -> DataFrame:
    """All groups' rows, with one Spark partition for each range, unless a shuffle is to come."""
    if groups[0].distribution and groups[0].distribution.shuffle:
        return union(inputs)
    return union(
        [
            rows.repartitionByRange(group.ranges, *order)
            if order and group.ranges > 1 and not group.is_split
            else rows.coalesce(1)
            for rows, group in zip(inputs, groups, strict=True)
        ]
    )


def arranged(rows: DataFrame, distribution: Distribution | None, order: Sequence[Column]) -> DataFrame:
    """Rows in order. With a distribution they get their new bucket, and each bucket is in one Spark partition."""
    if not distribution:
        return rows.sortWithinPartitions(*order) if order else rows
    spec, found = distribution.spec, present(rows.columns, distribution.spec.bucket_by)
    keys = [
        found.get(name, F.lit(None)).cast(re.sub(r"\b(var)?char\(\d+\)", "string", kind))
        for name, kind in zip(spec.bucket_by, distribution.key_types, strict=True)
    ]
    if distribution.shuffle and not spec.is_hive:
        rows = rows.repartition(spec.num_buckets, *keys)
    rows = rows.withColumn(BUCKET, bucket_by_spec(spec, keys, distribution.key_types))
    if distribution.shuffle and spec.is_hive:
        rows = rows.repartition(spec.num_buckets, F.col(BUCKET))
    return rows.sortWithinPartitions(F.col(GROUP), F.col(BUCKET), *order)


def sort_columns(group: FileGroup) -> Sequence[str]:
    return group.distribution.spec.sort_by if group.distribution else group.sort_by


def directed(group: FileGroup, name: str, column: Column) -> Column:
    return column.desc() if name in group.descending else column


def rows_per_file(group: FileGroup) -> int:
    """0 for no limit."""
    return group.distribution.max_rows if group.distribution else group.rows_per_range if group.is_split else 0


def present(columns: Sequence[str], wanted: Sequence[str]) -> dict[str, Column]:
    """Spark matches names whatever their case. A column that the files lack is null."""
    names = {name.lower(): name for name in columns}
    return {name: F.col(quote(names[name.lower()])) for name in wanted if name.lower() in names}


def union(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.union(right), frames)
