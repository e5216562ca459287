"""The metastore that a Spark session connects to."""

from __future__ import annotations

from collections.abc import Sequence

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from airflow_provider_layout.catalogs.hive import HiveCatalog
from airflow_provider_layout.catalogs.iceberg.spark.finding import table_in_glue
from airflow_provider_layout.catalogs.spark.metastore import Metastore
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.registration import Registration
from airflow_provider_layout.model.table import Table


class SparkCatalog(HiveCatalog):
    def __init__(self, spark: SparkSession) -> None:
        super().__init__(Metastore(spark))
        self._spark = spark

    def resolve(self, name: str) -> tuple[str, str]:
        if self._spark.conf.get("spark.sql.catalogImplementation") != "hive":
            remedy = "Build the session with enableHiveSupport(), or give the table's directory as a URI."
            raise Refused(name, "this Spark session has no Hive metastore", remedy)
        return super().resolve(name)

    def table(self, name: str) -> Table:
        """Glue's record of an Iceberg table has no input format, so only Iceberg's own catalog reads it."""
        try:
            return super().table(name)
        except (Refused, PySparkException, Py4JJavaError) as error:
            is_unseen = "InputFormat cannot be null" in str(error) or "there is no such table" in str(error)
            if is_unseen and (found := table_in_glue(self._spark, *self.resolve(name))):
                return found
            raise

    def track_partitions(self, table: Table, directories: Sequence[Registration]) -> None:
        self._spark.sql(f"MSCK REPAIR TABLE {table.sql_name}")

    def refresh(self, table: Table) -> None:
        self._spark.catalog.refreshTable(table.sql_name)

    def _current_database(self) -> str:
        return self._spark.catalog.currentDatabase()
