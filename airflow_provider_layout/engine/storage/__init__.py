"""File systems, behind the few operations that the commit needs."""

from __future__ import annotations

from pyspark.sql import SparkSession

from airflow_provider_layout.engine.jvm import Jvm
from airflow_provider_layout.engine.storage.base import Store
from airflow_provider_layout.engine.storage.hadoop import HadoopStore
from airflow_provider_layout.engine.storage.local import LocalStore
from airflow_provider_layout.engine.storage.s3 import S3Store

__all__ = ["Store", "open_store"]


def open_store(spark: SparkSession, location: str) -> Store:
    """The store that holds a location. One without a scheme is on Hadoop's default file system."""
    store = HadoopStore(spark, location)
    if store.root == LocalStore.root:
        return LocalStore()
    return S3Store(Jvm(spark), store.root) if store.is_modern_s3a else store
