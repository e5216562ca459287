"""The sensor that waits for partitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.readiness import CheckPartitionsRequest
from airflow_provider_layout.sensors.base import CheckSensor


class PartitionReadySensor(CheckSensor):
    """Wait until partitions are ready to be read.

    :param table: The table's name, such as db.events. (templated)
    :param partitions: The partitions that must be ready. Each is a dict or a name such as dt=2024-01-01/country=RO, and
        may leave out columns. (templated)
    :param where: Check the partitions that match this Spark SQL predicate on partition columns. (templated)
    :param min_partitions: How many partitions must match in all, such as 24 for the hours of a day. (templated)
    :param success_file: The name of a file that each partition's directory must hold, such as _SUCCESS. (templated)
    :param min_age: How old each partition's newest file must be, such as 10min. (templated)
    :param max_small_files: How many files under 128MB each partition may have. (templated)
    :param mode: How to wait between pokes: reschedule frees the worker's slot, and poke keeps it. The default is
        reschedule.
    :param poke_interval: How long to wait between pokes, in seconds or as a timedelta. The default is 5 minutes.
    :param timeout: How long to wait in all, in seconds or as a timedelta. The default is 6 hours.
    :param deferrable: Wait in the triggerer, whatever the mode is. The default is [operators] default_deferrable in
        Airflow's configuration.
    :param spark_conn_id: The Airflow connection to Spark, of type spark. A sensor also takes one of type spark_connect.
        The default is [layout] spark_conn_id in Airflow's configuration, or else spark_default. (templated)
    :param metastore_conn_id: The Airflow connection to the metastore, of type hive_metastore, or aws for Glue. With it,
        only work that needs Spark starts it. The default is [layout] metastore_conn_id in Airflow's configuration.
        (templated)
    :param aws_conn_id: The Airflow connection through which S3 is reached without Spark. The default is [layout]
        aws_conn_id in Airflow's configuration, or else Glue's connection, or else boto3's usual chain. (templated)
    :param gcp_conn_id: The same for Google Cloud Storage, of type google_cloud_platform. (templated)
    :param azure_conn_id: The same for Azure Data Lake Storage, of type wasb or adls. (templated)
    :param spark_conf: A dict of Spark settings, which override those of the connection and of spark-defaults.conf.
        (templated)
    :param work_dir: The directory for journals, staged files and backups. Without it, they go to _layout/ beside the
        table. The default is [layout] work_dir in Airflow's configuration. (templated)
    :param keep_backups: How long a change's backup is kept, and so how long the change can be undone. The default is
        [layout] keep_backups in Airflow's configuration, or else 7d. (templated)
    :param lease_wait: How long to wait for another run on the same table to end. The default is [layout] lease_wait in
        Airflow's configuration, or else 90s. (templated)
    :param engine: Where rows are rewritten: auto, local or spark. With auto, Spark gets only what needs it or is large.
        With local, what needs Spark is refused. The default is [layout] engine in Airflow's configuration, or else
        auto. (templated)
    :param max_local_bytes: The most that engine auto reads or rewrites without Spark. Without it, that is 1GB if there
        is a Spark master or connection, and otherwise any amount. The default is [layout] max_local_bytes in Airflow's
        configuration. (templated)
    """

    request_type = CheckPartitionsRequest

    def __init__(
        self,
        *,
        table: str,
        partitions: Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str | None = None,
        where: str | None = None,
        min_partitions: int | str | None = None,
        success_file: str | None = None,
        min_age: timedelta | float | str | None = None,
        max_small_files: int | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partitions = partitions
        self.where = where
        self.min_partitions = min_partitions
        self.success_file = success_file
        self.min_age = min_age
        self.max_small_files = max_small_files
