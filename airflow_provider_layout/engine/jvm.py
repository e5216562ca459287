"""The one module that touches Spark's private API. What it returns is plain Python, or Java with a public API."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from py4j.java_gateway import JavaClass
from pyspark.sql import SparkSession

Record = dict[str, Any]


class Jvm:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._session: Any = spark._jsparkSession
        self._gateway: Any = spark.sparkContext._gateway

    def type(self, name: str) -> Any:
        # Walking there from `spark._jvm` costs a round trip for each part of the name.
        return JavaClass(name, self._gateway._gateway_client)

    @cached_property
    def hadoop_conf(self) -> Any:
        return self._session.sessionState().newHadoopConf()

    def session_with(self, settings: Mapping[str, str]) -> SparkSession:
        """A copy of the session, so that the caller's own settings are never changed."""
        copy = SparkSession(self._spark.sparkContext, self._session.cloneSession())
        for key, value in settings.items():
            copy.conf.set(key, value)
        return copy

    # The metastore. Its lists cross py4j as one JSON text, since each call on a Java object is a round trip.

    def table(self, database: str, name: str) -> Record:
        table = self._catalog.getTable(database, name)
        return {
            "type": table.tableType().name(),
            "created": table.createTime() // 1000,
            "schema": json.loads(table.schema().json()),
            "tracksPartitions": table.tracksPartitionsInCatalog(),
        } | {
            field: self._plain(getattr(table, field)())
            for field in ("provider", "storage", "partitionColumnNames", "bucketSpec", "properties")
        }

    def table_names(self, database: str) -> list[str]:
        return list(self._plain(self._catalog.listTables(database)))

    def table_exists(self, database: str, name: str) -> bool:
        return bool(self._catalog.tableExists(database, name))

    def database_exists(self, database: str) -> bool:
        return bool(self._catalog.databaseExists(database))

    def partition_names(self, database: str, name: str) -> list[str]:
        return list(self._plain(self._client.getPartitionNames(self._client.getTable(database, name), self._none)))

    def partitions(self, database: str, name: str, specs: Sequence[Mapping[str, str]] | None = None) -> list[Record]:
        """All partitions, or those of `specs` that exist. Keys are in lower case."""
        return list(self._plain(self._partitions(database, name, specs)))

    def table_parameters(self, database: str, name: str) -> dict[str, str]:
        """The table's parameters as the metastore holds them, Spark's own among them."""
        return dict(self._plain(self._client.getRawHiveTable(database, name).hiveTableProps()))

    def edit_table_parameters(self, database: str, name: str, edit: Callable[[dict[str, str]], dict[str, str]]) -> None:
        """Change parameters alone. `alterTable` would rebuild the rest of the table from Spark's view of it."""
        table = self._client.getRawHiveTable(database, name)
        before = self._plain(table.hiveTableProps())
        if (after := edit(dict(before))) != before:
            self._client.alterTableProps(table, self._map(after))

    def edit_partition_parameters(
        self, database: str, name: str, specs: Sequence[Mapping[str, str]], edit: Callable[[Record], dict[str, str]]
    ) -> None:
        partitions = self._partitions(database, name, specs)
        edited = []
        for index, record in enumerate(self._plain(partitions)):
            if (parameters := edit(record)) != record["parameters"]:
                old = partitions.apply(index)
                times = old.createTime(), old.lastAccessTime()
                edited.append(old.copy(old.spec(), old.storage(), self._map(parameters), *times, old.stats()))
        if edited:
            self._client.alterPartitions(database, name, self._seq(edited))

    def _partitions(self, database: str, name: str, specs: Sequence[Mapping[str, str]] | None) -> Any:
        if specs is None:
            return self._client.getPartitions(database, name, self._none)
        table = self._client.getRawHiveTable(database, name)
        found = (self._client.getPartitionOption(table, self._map(spec)) for spec in specs)
        return self._seq([option.get() for option in found if option.isDefined()])

    @cached_property
    def _catalog(self) -> Any:
        return self._session.sharedState().externalCatalog()

    @cached_property
    def _client(self) -> Any:
        return self._catalog.unwrapped().client()

    @cached_property
    def _none(self) -> Any:
        return self.type("scala.Option").empty()

    def _plain(self, value: Any) -> Any:
        return json.loads(_scala_mapper(self._gateway).writeValueAsString(value))

    def _map(self, items: Mapping[str, str]) -> Any:
        return self.type("org.apache.spark.api.python.PythonUtils").toScalaMap(dict(items))

    def _seq(self, items: Sequence[Any]) -> Any:
        return self.type("org.apache.spark.api.python.PythonUtils").toSeq(list(items))


@cache
def _scala_mapper(gateway: Any) -> Any:
    jackson = gateway.jvm.com.fasterxml.jackson
    return jackson.databind.ObjectMapper().registerModule(jackson.module.scala.DefaultScalaModule())
