"""Opens Google Cloud Storage and Azure, for either engine. Each library is imported when its store is first opened."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import AZURE_SCHEMES
from airflow_provider_layout.stores.base import Store

if TYPE_CHECKING:
    from airflow_provider_layout.stores.azure.settings import AzureSettings
    from airflow_provider_layout.stores.gcs.settings import GcsSettings
    from airflow_provider_layout.stores.objects.versioned import VersionedClient

CLOUD_SCHEMES = ("gs", *AZURE_SCHEMES)
HADOOP_PREFIXES = ("fs.gs.", "google.cloud.auth.", "fs.azure.", "hadoop.security.credential.provider.")
"""Of the settings that bear on these stores."""

_LOCK = threading.Lock()


@dataclass(frozen=True)
class Clouds:
    """What Airflow's connections say. Credentials in Hadoop's settings come before them."""

    gcs: GcsSettings | None = field(default=None, repr=False)
    azure: AzureSettings | None = field(default=None, repr=False)


def open_cloud_store(root: str, hadoop: Mapping[str, str], clouds: Clouds) -> Store:
    """Raises `NeedsSpark` if only Hadoop's connector can reach it."""
    from airflow_provider_layout.stores.azure.settings import container_settings
    from airflow_provider_layout.stores.gcs.settings import gcs_settings
    from airflow_provider_layout.stores.objects.versioned import VersionedStore

    def of_bucket(bucket: str) -> VersionedClient:
        if bucket.startswith("gs:"):
            return connect(gcs_settings(bucket, hadoop, clouds.gcs).access(bucket))
        return connect(container_settings(bucket, hadoop, clouds.azure).access(bucket))

    of_bucket(root)  # What only Spark can do is known before the first request to the store.
    return VersionedStore(root, of_bucket)


def connect(access: ArrowAccess) -> VersionedClient:
    """Many tables share a client, with its token and its connections."""
    with _LOCK:
        return _client(access)


@lru_cache(maxsize=32)
def _client(access: ArrowAccess) -> VersionedClient:
    try:
        if access.kind == "gcs":
            from airflow_provider_layout.stores.gcs.client import GcsClient

            return GcsClient(access)
        from airflow_provider_layout.stores.azure.client import AzureClient

        return AzureClient(access)
    except ImportError as error:
        extra = "google" if access.kind == "gcs" else "azure"
        cause = f"the Python packages of the extra `{extra}` are not installed, for {access.root.partition(':')[0]}://"
        raise NeedsSpark(cause) from error
