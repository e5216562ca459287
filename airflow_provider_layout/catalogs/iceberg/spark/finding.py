"""Finds the catalog of a session through which a metastore's Iceberg table may be committed to."""

from __future__ import annotations

from pyspark.sql import SparkSession

from airflow_provider_layout.catalogs.base import Catalog, full_name
from airflow_provider_layout.catalogs.iceberg.base import METADATA_LOCATION
from airflow_provider_layout.catalogs.iceberg.spark.runtime import FAULTS, Runtime
from airflow_provider_layout.catalogs.iceberg.spark.version import SparkVersion
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.planning.iceberg.catalogs import GLUE, SET_UP

_FOUND_IN = "airflow.layout.iceberg-catalog"
_LOOKS = 5
"""A commit between the catalog's answer and the metastore's makes them differ."""


def open_version(spark: SparkSession, metastore: Catalog, table: Table) -> SparkVersion:
    """Another catalog may have a table of the same name, so the right one has the metastore's metadata file."""
    runtime, name = Runtime(spark), table.name
    runtime.require(name)
    parts, only = metastore.resolve(name), table.options.get(_FOUND_IN)
    faults = []
    for catalog in [only] if only else runtime.catalogs:
        for _ in range(_LOOKS):
            try:
                if not (found := runtime.load(catalog, *parts)):
                    break
            except FAULTS as error:  # It may be one that has nothing to do with this table.
                faults.append(error)
                break
            current = found.operations().current().metadataFileLocation()
            if only or current == metastore.parameters(name).get(METADATA_LOCATION):
                return SparkVersion(runtime, name, (catalog, *parts), found)
    if faults:
        raise faults[0]
    raise Refused(name, "it is an Iceberg table, and no Hive or Glue catalog of Iceberg's in this Spark has it", SET_UP)


def table_in_glue(spark: SparkSession, database: str, name: str) -> Table | None:
    """From the session's one Glue catalog, if it has just one."""
    runtime = Runtime(spark)
    if len(catalogs := [catalog for catalog, kind in runtime.catalogs.items() if kind == GLUE]) != 1:
        return None
    runtime.require(full_name(database, name))
    if not (found := runtime.load(catalogs[0], database, name)):
        return None
    return Table(
        name=full_name(database, name),
        location=found.location(),
        created=0,
        format="iceberg",
        options={_FOUND_IN: catalogs[0]},
    )
