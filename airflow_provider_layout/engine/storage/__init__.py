"""File systems, behind the few operations that the commit needs."""

from __future__ import annotations

from pyspark.sql import SparkSession

from airflow_provider_layout.engine.storage.base import Store
from airflow_provider_layout.engine.storage.hadoop import HadoopStore
from airflow_provider_layout.engine.storage.local import LocalStore

__all__ = ["Store", "open_store"]


def open_store(spark: SparkSession, location: str) -> Store:
    """The store that holds a location. One without a scheme is on Hadoop's default file system."""
    store = HadoopStore(spark, location)
    return LocalStore() if store.root == LocalStore.root else store
