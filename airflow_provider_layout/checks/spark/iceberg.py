"""An Iceberg table as a side of a join, under the name that the session's Iceberg catalog has for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from airflow_provider_layout.catalogs.iceberg.spark.finding import open_version
from airflow_provider_layout.catalogs.iceberg.spark.runtime import Runtime
from airflow_provider_layout.catalogs.iceberg.spark.version import SparkVersion
from airflow_provider_layout.catalogs.spark.catalog import SparkCatalog
from airflow_provider_layout.checks.iceberg import IcebergRelation
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.iceberg import PartitionField
from airflow_provider_layout.model.names import quote
from airflow_provider_layout.model.table import Column, Table
from airflow_provider_layout.planning.formats import ICEBERG, owner_by_metadata
from airflow_provider_layout.planning.iceberg.joins import FileRows
from airflow_provider_layout.spark import session

_BUCKET = "layout_iceberg_bucket"


def describe_iceberg(spark: SparkSession, name: str) -> IcebergRelation | None:
    """None for any other table or view, and in a session that cannot reach Iceberg's."""
    if session.is_connect(spark) or not Runtime(spark).catalogs:
        return None
    try:
        table = (metastore := SparkCatalog(spark)).table(name)
    except Refused:
        return None
    if owner_by_metadata(table) != ICEBERG:
        return None
    version = open_version(spark, metastore, table)
    schema = spark.table(quote(*version.identifier)).schema
    columns = tuple(Column(field.name, field.dataType.simpleString()) for field in schema)
    # A query does not name a hidden partition, but the column that it is made from.
    sources = {item.source.name for item in version.metadata.spec if not item.num_buckets and item.transform != "void"}
    table = Table(
        name=table.name,
        location=table.location,
        created=table.created,
        format="iceberg",
        columns=tuple(column for column in columns if column.name not in sources),
        partition_columns=tuple(column for column in columns if column.name in sources),
    )
    return _Relation(name, columns, table, version)


@dataclass(frozen=True)
class _Relation(IcebergRelation):
    version: SparkVersion

    @property
    def sql_name(self) -> str:
        return quote(*self.version.identifier)

    def read_keys(self, field: PartitionField, spec_ids: Sequence[int], where: str | None) -> dict[str, FileRows]:
        runtime = Runtime(self.version.runtime.jvm.session_with({}))  # The caller's session gets no new function.
        rows = runtime.spark.table(self.sql_name).where(F.expr(where or "true"))
        key_type = runtime.jvm.session.parseDataType(rows.schema[field.source.name].dataType.json())
        runtime["spark.IcebergSpark"].registerBucketUDF(runtime.jvm.session, _BUCKET, key_type, field.num_buckets)
        is_placed = F.expr(f"{_BUCKET}({quote(field.source.name)}) <=> {quote('_partition', field.name)}")
        rows = rows.select("_file", "_spec_id", is_placed.alias("is_placed")).where(F.col("_spec_id").isin(*spec_ids))
        counted = rows.groupBy("_file").agg(F.count(F.lit(1)), F.min("is_placed"))
        return {location: FileRows(count, is_whole) for location, count, is_whole in counted.collect()}
