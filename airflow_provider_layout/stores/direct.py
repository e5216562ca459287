"""The stores that are reached with no JVM. Each library is imported when its store is first opened."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.table import S3_SCHEMES
from airflow_provider_layout.stores.aws import Aws
from airflow_provider_layout.stores.base import Store
from airflow_provider_layout.stores.clouds import CLOUD_SCHEMES, Clouds, open_cloud_store
from airflow_provider_layout.stores.hadoop_conf import hadoop_settings
from airflow_provider_layout.stores.local import LocalStore
from airflow_provider_layout.stores.roots import ROOT, refuse_directory_bucket

if TYPE_CHECKING:
    from airflow_provider_layout.stores.s3.client import Client


def open_direct_store(location: str, conf: Mapping[str, str], aws: Aws, clouds: Clouds | None = None) -> Store:
    """The store that holds a location, given Spark's settings. One without a scheme is on the default file system."""
    root = ROOT.match(location) or ROOT.match(hadoop_settings(conf).get("fs.defaultFS", "file:"))
    if root is None or root[1] == "file":
        return LocalStore()
    try:
        if root[1] in S3_SCHEMES:
            refuse_directory_bucket(location, root[0])
            if not root[2] or "@" in root[2]:
                raise NeedsSpark("its location does not begin with the plain name of a bucket")
            return _open_s3(root[0], conf, aws)
        if root[1] in CLOUD_SCHEMES:
            return open_cloud_store(root[0], hadoop_settings(conf), clouds or Clouds())
        if root[1] == "hdfs":
            return _open_hdfs(root[2] or "", conf)
    except ModuleNotFoundError as error:
        raise NeedsSpark(f"{root[1]}:// needs the Python package {error.name}, which is not installed") from error
    raise NeedsSpark(f"only Spark has a connector for {root[1]}://")


def _open_s3(root: str, conf: Mapping[str, str], aws: Aws) -> Store:
    from airflow_provider_layout.stores.s3 import S3Store
    from airflow_provider_layout.stores.s3.settings import bucket_settings

    def connect(bucket: str) -> Client:
        settings = bucket_settings(bucket, conf)
        from airflow_provider_layout.stores.s3.boto_client import BotoClient

        return aws.kept((bucket, settings), lambda: BotoClient(bucket, settings, aws))

    connect(root)  # What only Spark can do is known before the first request.
    return S3Store(root, connect)


def _open_hdfs(authority: str, conf: Mapping[str, str]) -> Store:
    from airflow_provider_layout.stores.hdfs.settings import cluster_access

    access = cluster_access(authority, conf)
    from airflow_provider_layout.stores.hdfs.store import HdfsStore

    return HdfsStore(access)
