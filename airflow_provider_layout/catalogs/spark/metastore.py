"""The metastore's records, through Spark's private API."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession
from pyspark.sql.types import StructField

from airflow_provider_layout.catalogs.base import Parameters
from airflow_provider_layout.catalogs.client import MetastoreClient
from airflow_provider_layout.catalogs.raw import Raw
from airflow_provider_layout.catalogs.records import Record, StoredSpec
from airflow_provider_layout.catalogs.spark.hive_client import HiveClient
from airflow_provider_layout.catalogs.spark.raw_table import RawTable
from airflow_provider_layout.model.table import Column
from airflow_provider_layout.spark.jvm import Jvm, scala_mapper
from airflow_provider_layout.spark.paths import location_of

_PARTITION_LIST = "java.util.ArrayList<org.apache.spark.sql.catalyst.catalog.CatalogTablePartition>"


class Metastore(MetastoreClient):
    title = "the metastore that Spark connects to"
    named_fetch_cost = 2

    def __init__(self, spark: SparkSession) -> None:
        self._jvm = Jvm(spark)

    def table(self, database: str, name: str) -> Record | None:
        if not self.table_exists(database, name):
            return None
        table = self._catalog.getTable(database, name)
        fields = map(StructField.fromJson, json.loads(table.schema().json())["fields"])
        return {
            "type": table.tableType().name(),
            "created": table.createTime() // 1000,
            "columns": tuple(Column(field.name, field.dataType.simpleString()) for field in fields),
            "tracksPartitions": table.tracksPartitionsInCatalog(),
            "hiveBuckets": self._raw(database, name).hive_buckets(),
        } | {
            field: self._jvm.plain(getattr(table, field)())
            for field in ("provider", "storage", "partitionColumnNames", "bucketSpec", "properties")
        }

    def database_names(self) -> list[str]:
        return list(self._jvm.plain(self._catalog.listDatabases()))

    def table_names(self, database: str) -> list[str]:
        return list(self._jvm.plain(self._catalog.listTables(database)))

    def table_exists(self, database: str, name: str) -> bool:
        return bool(self._catalog.tableExists(database, name))

    def database_exists(self, database: str) -> bool:
        return bool(self._catalog.databaseExists(database))

    def database_location(self, database: str) -> str | None:
        return location_of(self._catalog.getDatabase(database).locationUri().toString())

    def partition_names(self, database: str, name: str) -> list[str]:
        return list(self._jvm.plain(self._client.getPartitionNames(self._client.getTable(database, name), self._none)))

    def partitions(
        self, database: str, name: str, specs: Sequence[StoredSpec] | None = None, *, whole: bool = False
    ) -> list[Record]:
        return self._raw(database, name).partitions(specs, whole=whole)

    def create_partitions(self, database: str, name: str, records: Sequence[Record]) -> None:
        if whole := [record for record in records if "details" in record]:
            self._raw(database, name).add_partitions(whole)
        if others := [record for record in records if "details" not in record]:
            self._catalog.createPartitions(database, name, self._from_records(others), True)

    def alter_partitions(
        self, database: str, name: str, specs: Sequence[StoredSpec], edit: Callable[[Record], Record]
    ) -> None:
        self._raw(database, name).alter_partitions(specs, edit)

    def drop_partition(self, database: str, name: str, spec: StoredSpec) -> None:
        # Spark's client looks a spec up as a pattern, so that dropping v=1.0 also drops v=100.
        try:
            self._hive().call("dropPartition", database, name, list(spec.values()), False)
        except Py4JJavaError:
            if self.partitions(database, name, [spec]):
                raise

    def table_parameters(self, database: str, name: str) -> dict[str, str]:
        return dict(self._jvm.plain(self._client.getRawHiveTable(database, name).hiveTableProps()))

    def edit_table_parameters(
        self, database: str, name: str, edit: Callable[[Parameters], Parameters], buckets: Raw | None = None
    ) -> None:
        self._raw(database, name).edit_parameters(edit, buckets)

    def _raw(self, database: str, name: str) -> RawTable:
        return RawTable(
            self._hive(), database, name, lambda: self._client.getRawHiveTable(database, name).rawTable().getTTable()
        )

    def _hive(self) -> HiveClient:
        """Spark replaces its Hive after a lost connection, so this is never kept."""
        self._client.getState()  # This makes one, if there is none.
        return HiveClient(self._jvm.gateway, self._client.clientLoader().cachedHive(), self._client.withHiveState)

    def _from_records(self, records: Sequence[Record]) -> Any:
        mapper = scala_mapper(self._jvm.gateway)
        kind = mapper.getTypeFactory().constructFromCanonical(_PARTITION_LIST)
        # Spark derives `stats` from the parameters.
        partitions = mapper.readValue(json.dumps([record | {"stats": None} for record in records]), kind)
        return self._jvm.type("org.apache.spark.api.python.PythonUtils").toSeq(partitions)

    @cached_property
    def _catalog(self) -> Any:
        return self._jvm.session.sharedState().externalCatalog()

    @cached_property
    def _client(self) -> Any:
        return self._catalog.unwrapped().client()

    @cached_property
    def _none(self) -> Any:
        return self._jvm.type("scala.Option").empty()
