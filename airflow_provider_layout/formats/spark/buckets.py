"""A row's bucket, worked out by Spark. It works over Spark Connect too."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from airflow_provider_layout.formats.spark.hive_hashing import hive_bucket_of
from airflow_provider_layout.model.names import quote
from airflow_provider_layout.model.table import BucketSpec


def bucket_of(keys: Sequence[str | Column], num_buckets: int) -> Column:
    return F.pmod(F.hash(*(quote(key) if isinstance(key, str) else key for key in keys)), F.lit(num_buckets))


def bucket_by_spec(spec: BucketSpec, keys: Sequence[Column], types: Sequence[str]) -> Column:
    """`types` are the table's, since Hive's hash tells a varchar from a string."""
    if spec.is_hive:
        return hive_bucket_of(list(zip(keys, types, strict=True)), spec.num_buckets, spec.hashing)
    return bucket_of(keys, spec.num_buckets)
