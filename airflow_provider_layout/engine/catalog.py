"""Tables and partitions, as the Hive metastore has them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql.types import StructField

from airflow_provider_layout.engine.jvm import Jvm, Record
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.names import NULL_PARTITION, Spec, parse_partition_name, quote, split_name
from airflow_provider_layout.model.table import BucketSpec, Column, Partition, Table
from airflow_provider_layout.planning.formats import format_of

# Fetching one partition by its spec takes about as long as this many in a list of all.
_SINGLE_FETCH_COST = 15


class Catalog:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self.jvm = Jvm(spark)

    def table(self, name: str) -> Table:
        database, table = self._resolve(name)
        if not self.exists(name):
            remedy = "Check the name and the metastore that Spark connects to, or give the directory as a URI."
            raise Refused(name, "there is no such table", remedy)
        record = self.jvm.table(database, table)
        if record["type"] not in ("MANAGED", "EXTERNAL"):
            raise Refused(name, "it is a view", "Name the table that it reads.")
        provider, storage, buckets = record["provider"] or "hive", record["storage"], record["bucketSpec"]
        columns = {field["name"]: _column(field) for field in record["schema"]["fields"]}
        partition_columns = tuple(columns.pop(column) for column in record["partitionColumnNames"])
        hive_serde = provider.lower() == "hive"
        if not storage["locationUri"]:
            raise Refused(name, f"it is a {provider} table with no directory", "Name a table that is kept in files.")
        return Table(
            name=".".join(part if re.fullmatch(r"\w+", part) else quote(part) for part in (database, table)),
            location=unquote(storage["locationUri"]),
            created=record["created"],
            format=format_of(provider, storage["serde"]),
            columns=tuple(columns.values()),
            partition_columns=partition_columns,
            buckets=buckets
            and BucketSpec(buckets["numBuckets"], (*buckets["bucketColumnNames"],), (*buckets["sortColumnNames"],)),
            managed=record["type"] == "MANAGED",
            hive_serde=hive_serde,
            tracks_partitions=bool(partition_columns) and (hive_serde or record["tracksPartitions"]),
            properties=record["properties"] | {"inputformat": storage["inputFormat"] or ""},
        )

    def exists(self, name: str) -> bool:
        parts = self._resolve(name)
        # Hive reads `*` and `|` in a name as a pattern, and allows neither.
        return not re.search(r"[*|]", "".join(parts)) and self.jvm.table_exists(*parts)

    def table_names(self, database: str) -> list[str]:
        if not self.jvm.database_exists(database.lower()):
            raise Refused(database, "there is no such table or database", "Check the name.")
        return [quote(database, table) for table in sorted(self.jvm.table_names(database.lower()))]

    def specs(self, table: Table) -> list[Spec]:
        """Every registered partition. This is many times faster than `partitions`."""
        names = [column.name for column in table.partition_columns]
        return [
            dict(zip(names, parse_partition_name(name).values(), strict=True))
            for name in self.jvm.partition_names(*split_name(table.name))
        ]

    def partitions(self, table: Table, specs: Sequence[Spec], among: int) -> list[Partition]:
        """Those of `specs` that exist, of the `among` that the table has."""
        one_by_one = len(specs) * _SINGLE_FETCH_COST < among
        database, name = split_name(table.name)
        records = self.jvm.partitions(database, name, [*map(stored_spec, specs)] if one_by_one else None)
        wanted = {tuple(spec.values()) for spec in specs}
        found = (self.partition(table, record) for record in records)
        return [partition for partition in found if tuple(partition.spec.values()) in wanted]

    def partition(self, table: Table, record: Record) -> Partition:
        values = {column.name: record["spec"][column.name.lower()] for column in table.partition_columns}
        return Partition(
            spec={column: None if value == NULL_PARTITION else value for column, value in values.items()},
            location=unquote(record["storage"]["locationUri"]),
            created=record["createTime"] // 1000,
            format=format_of("hive", record["storage"]["serde"]) if table.hive_serde else None,
        )

    def _resolve(self, name: str) -> tuple[str, str]:
        if self._spark.conf.get("spark.sql.catalogImplementation") != "hive":
            remedy = "Build the session with enableHiveSupport(), or give the table's directory as a URI."
            raise Refused(name, "this Spark session has no Hive metastore", remedy)
        parts = [part.lower() for part in split_name(name)]
        if len(parts) == 1:
            parts.insert(0, self._spark.catalog.currentDatabase())
        if parts[:-2] not in ([], ["spark_catalog"]):
            raise Refused(name, "it is not in Spark's own catalog", "Name a Hive metastore table as db.table.")
        return parts[-2], parts[-1]


def stored_spec(spec: Spec) -> dict[str, str]:
    """A spec as the metastore spells it."""
    return {column.lower(): NULL_PARTITION if value is None else value for column, value in spec.items()}


def _column(field: dict[str, Any]) -> Column:
    return Column(field["name"], StructField.fromJson(field).dataType.simpleString())
