"""Iceberg's classes in a session's JVM, and the catalogs by which the session reaches tables."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from py4j.java_gateway import JavaMember
from py4j.protocol import STATIC_PREFIX, Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.planning.iceberg.catalogs import SET_UP, declared
from airflow_provider_layout.spark.jvm import Jvm

FAULTS = (Py4JJavaError, PySparkException)
_OLDEST = (1, 10)


class Runtime:
    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark
        self.jvm = Jvm(spark)

    def __getitem__(self, name: str) -> Any:
        """One of Iceberg's classes, by its name below org.apache.iceberg."""
        return self.jvm.type(f"org.apache.iceberg.{name}")

    def instance(self, name: str) -> Any:
        """By its static `get`. py4j's own look-up fails if the JVM lists an instance method of that name first."""
        return JavaMember("get", None, f"{STATIC_PREFIX}org.apache.iceberg.{name}", self[name]._gateway_client)()

    def require(self, table: str) -> None:
        loader = self.jvm.type("java.lang.Thread").currentThread().getContextClassLoader()
        if loader.getResource("org/apache/iceberg/spark/Spark3Util.class") is None:
            raise Refused(table, "it is an Iceberg table, and this Spark has no Iceberg runtime", SET_UP)
        version = self["IcebergBuild"].version()
        if (known := re.match(r"(\d+)\.(\d+)", version)) and (int(known[1]), int(known[2])) < _OLDEST:
            raise Refused(table, f"it is an Iceberg table, and this Spark has only Iceberg {version}", SET_UP)

    @cached_property
    def catalogs(self) -> dict[str, str]:
        return declared(self.jvm.settings(), self.jvm.hadoop_conf.get("hive.metastore.uris", ""))

    def load(self, catalog: str, database: str, table: str) -> Any:
        """The table as it is now, or None."""
        with self.active():
            tables = self["spark.Spark3Util"].loadIcebergCatalog(self.jvm.session, catalog)
        identifier = self["catalog.TableIdentifier"].of(self.strings([database, table]))
        tables.invalidateTable(identifier)
        try:
            return tables.loadTable(identifier)
        except Py4JJavaError as error:
            if is_a(error, "NoSuchTableException", "NoSuchIcebergTableException"):
                return None
            raise

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Iceberg takes its settings from the thread's active session, and adds its own catalogs to that."""
        sessions = self.jvm.type("org.apache.spark.sql.SparkSession")
        before = sessions.getActiveSession()
        sessions.setActiveSession(self.jvm.session)
        try:
            yield
        finally:
            if before.isDefined():
                sessions.setActiveSession(before.get())
            else:
                sessions.clearActiveSession()

    def frame(self, dataset: Any) -> DataFrame:
        return DataFrame(dataset, self.spark)

    def strings(self, items: list[str]) -> Any:
        array = self.jvm.gateway.new_array(self.jvm.type("java.lang.String"), len(items))
        for index, item in enumerate(items):
            array[index] = item
        return array

    def collection(self, kind: str, items: Iterable[Any]) -> Any:
        found = self.jvm.type(f"java.util.{kind}")()
        for item in items:
            found.add(item)
        return found

    def items(self, iterable: Any) -> Iterable[Any]:
        """By index, since iterating ends in an exception, which takes a hundred round trips."""
        found = self["relocated.com.google.common.collect.Lists"].newArrayList(iterable)
        return (found.get(index) for index in range(found.size()))


def is_a(error: Py4JJavaError, *names: str) -> bool:
    return error.java_exception.getClass().getName() in [f"org.apache.iceberg.exceptions.{name}" for name in names]
