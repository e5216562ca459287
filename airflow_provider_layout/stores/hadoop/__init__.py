"""The stores that are reached through the Hadoop client in the JVM of a Spark driver."""

from __future__ import annotations

from functools import partial

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from airflow_provider_layout.model.errors import NeedsSpark, Refused
from airflow_provider_layout.spark.jvm import Jvm
from airflow_provider_layout.stores.base import Store
from airflow_provider_layout.stores.clouds import CLOUD_SCHEMES, HADOOP_PREFIXES, Clouds, open_cloud_store
from airflow_provider_layout.stores.hadoop.s3_client import S3AClient
from airflow_provider_layout.stores.hadoop.store import HadoopStore, why_unsupported
from airflow_provider_layout.stores.local import LocalStore
from airflow_provider_layout.stores.roots import ROOT, refuse_directory_bucket
from airflow_provider_layout.stores.s3 import S3Store

__all__ = ["open_store"]


def open_store(spark: SparkSession, location: str) -> Store:
    """The store that holds a location. One without a scheme is on Hadoop's default file system."""
    jvm = Jvm(spark)
    if root := ROOT.match(location) or ROOT.match(jvm.hadoop_conf.get("fs.defaultFS")):
        if root[1] == "file":
            return LocalStore()
        _require_readable(jvm, location, root[0], root[1])
        if root[1] in CLOUD_SCHEMES:
            return _open_cloud(jvm, location, root[0])
    store = HadoopStore(jvm, location)
    if store.root == LocalStore.root:
        return LocalStore()
    return S3Store(store.root, partial(S3AClient, jvm)) if store.is_modern_s3a else store


def _open_cloud(jvm: Jvm, location: str, root: str) -> Store:
    """Hadoop's connectors offer no conditional copy or delete, so the driver uses the cloud's own library."""
    conf = jvm.hadoop_conf
    settings = {
        prefix + name: str(value).strip()
        for prefix in HADOOP_PREFIXES
        for name, value in conf.getPropsWithPrefix(prefix).items()
    }
    try:
        return open_cloud_store(root, settings, Clouds())
    except NeedsSpark as error:
        return HadoopStore(jvm, location, f"Hadoop's connector can only read it, and on Spark's driver {error.reason}")


def _require_readable(jvm: Jvm, location: str, root: str, scheme: str) -> None:
    """It makes no client, and so no connection. A store that can only be read is refused when a change begins."""
    refuse_directory_bucket(location, root)
    try:
        jvm.type("org.apache.hadoop.fs.FileSystem").getFileSystemClass(scheme, jvm.hadoop_conf)
    except (Py4JJavaError, PySparkException) as error:
        reason = why_unsupported(scheme)
        raise Refused(
            location, f"Spark has no connector for {scheme}://", f"{reason[0].upper()}{reason[1:]}."
        ) from error
