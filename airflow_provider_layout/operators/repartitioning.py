"""The operator that copies a table into other partitions or another format."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.repartitioning import RepartitionRequest
from airflow_provider_layout.operators.base import LayoutOperator


class RepartitionTableOperator(LayoutOperator):
    """Copy a table into a new one with other partitions or another format, or bring that copy up to date.

    :param table: The name of the table to copy, such as db.events. It is not changed. (templated)
    :param into: The name of the new table. If an earlier run made it, it is brought up to date. (templated)
    :param partition_by: The new partition columns, each a column or a named expression such as substr(hour, 1, 7) AS
        month, or [] for none. Without it, they are the source's. (templated)
    :param file_format: The new table's format: parquet or orc. Without it, that is orc for an ORC source, and otherwise
        parquet. (templated)
    :param target_file_size: The size that new files should have. The default is [layout] target_file_size in Airflow's
        configuration, or else 256MB. (templated)
    :param settle_time: How old the files of Trino, Flink and other writers that commit in place must be before they are
        touched. The default is [layout] settle_time in Airflow's configuration, or else 6h. (templated)
    :param dry_run: Report what would be done, and write nothing. (templated)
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

    request_type = RepartitionRequest

    def __init__(
        self,
        *,
        table: str,
        into: str,
        partition_by: Sequence[str] | str | None = None,
        file_format: str | None = None,
        target_file_size: int | str | None = None,
        settle_time: timedelta | float | str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.into = into
        self.partition_by = partition_by
        self.file_format = file_format
        self.target_file_size = target_file_size
        self.settle_time = settle_time
        self.is_dry_run = dry_run
