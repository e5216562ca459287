"""Everything through one Spark session. Each adapter is made when first used, since Spark Connect has no JVM."""

from __future__ import annotations

from functools import cached_property

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from airflow_provider_layout.catalogs.iceberg.base import Version
from airflow_provider_layout.catalogs.iceberg.spark.finding import open_version
from airflow_provider_layout.catalogs.spark.catalog import SparkCatalog
from airflow_provider_layout.catalogs.spark.selection import SparkSelector
from airflow_provider_layout.checks.spark.observer import SparkObserver
from airflow_provider_layout.engines.base import Engine
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.requests import Request
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.runners.spark.copying import SparkCopier
from airflow_provider_layout.runners.spark.runner import SparkRunner
from airflow_provider_layout.spark.jvm import Jvm
from airflow_provider_layout.spark.session import is_connect
from airflow_provider_layout.stores import Store
from airflow_provider_layout.stores.hadoop import open_store


class SparkEngine(Engine):
    errors = (Py4JError, PySparkException)

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    @cached_property
    def catalog(self) -> SparkCatalog:
        return SparkCatalog(self._spark)

    @cached_property
    def selector(self) -> SparkSelector:
        return SparkSelector(self._spark)

    @cached_property
    def copier(self) -> SparkCopier:
        return SparkCopier(self._spark)

    @cached_property
    def observer(self) -> SparkObserver:
        return SparkObserver(self._spark)

    @property
    def has_catalog(self) -> bool:
        return not is_connect(self._spark)

    def require_able(self, request: Request) -> None:
        if request.needs_jvm and is_connect(self._spark):
            cause = f"{request.operation} cannot run over Spark Connect, which gives no access to files"
            raise Refused(request.subject, cause, "Use a classic session, or a connection of type spark.")

    def store(self, location: str) -> Store:
        return open_store(self._spark, location)

    def runner(self, store: Store, work_dir: str) -> SparkRunner:
        return SparkRunner(self._spark, store, work_dir)

    def iceberg(self, table: Table) -> Version:
        return open_version(self._spark, self.catalog, table)

    def spark_settings(self) -> dict[str, str]:
        return Jvm(self._spark).settings()

    def setting(self, key: str, *, at_start: bool = False) -> str | None:
        return self._spark.sparkContext.getConf().get(key) if at_start else self._spark.conf.get(key)

    def broadcast_threshold(self) -> int:
        return Jvm(self._spark).broadcast_threshold()
