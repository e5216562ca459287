"""The operator that compacts a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.operators.base import LayoutOperator


class CompactTableOperator(LayoutOperator):
    """Merge a table's small files, and split those that are too large. The report is the task's XCom.

    :param table: The table's name, such as db.events, or a directory's URI. (templated)
    :param partitions: Compact only these partitions. Each is a dict or a name such as dt=2024-01-01/country=RO, and may
        leave out columns. (templated)
    :param where: Work only on the partitions that match this Spark SQL predicate on partition columns. (templated)
    :param target_file_size: The size that new files should have. A file under half of it counts as small. The default
        is [layout] target_file_size in Airflow's configuration, or else 256MB. (templated)
    :param max_file_size: Split the files that are over this size. Without it, that is twice the target size.
        (templated)
    :param min_input_files: Merge small files once there are this many, whatever that rewrites. Without it, a file is
        merged only when that is worth its bytes. (templated)
    :param cluster_by: Sort each partition by range on these columns, so that filters can skip files. Large files are
        rewritten too. Put desc after a column to sort it downwards. (templated)
    :param zorder_by: Put each partition in Z-order on these columns, so that filters on any of them can skip files.
        Large files are rewritten too. (templated)
    :param compression: The codec of new files: zstd, snappy, gzip, zlib, lz4 or uncompressed. No file is rewritten only
        for its codec. Without it, or with keep, new files have the codec of the old. (templated)
    :param read_options: For a directory of text files, a dict of the Spark options that it is read with, such as
        format, header and multiLine. (templated)
    :param min_age: Do not compact a partition whose newest file is younger than this, such as 2h. (templated)
    :param settle_time: How old the files of Trino, Flink and other writers that commit in place must be before they are
        touched. The default is [layout] settle_time in Airflow's configuration, or else 6h. (templated)
    :param max_bytes: Rewrite at most this much data, such as 50GB, starting where that removes the most files.
        (templated)
    :param max_duration: Start no further batch after this long, such as 30min. The first batch always runs. (templated)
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

    request_type = CompactRequest

    def __init__(
        self,
        *,
        table: str,
        partitions: Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | None = None,
        where: str | None = None,
        target_file_size: int | str | None = None,
        max_file_size: int | str | None = None,
        min_input_files: int | str | None = None,
        cluster_by: Sequence[str] | None = None,
        zorder_by: Sequence[str] | None = None,
        compression: str | None = None,
        read_options: Mapping[str, str | bool] | None = None,
        min_age: timedelta | float | str | None = None,
        settle_time: timedelta | float | str | None = None,
        max_bytes: int | str | None = None,
        max_duration: timedelta | float | str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partitions = partitions
        self.where = where
        self.target_file_size = target_file_size
        self.max_file_size = max_file_size
        self.min_input_files = min_input_files
        self.cluster_by = cluster_by
        self.zorder_by = zorder_by
        self.compression = compression
        self.read_options = read_options
        self.min_age = min_age
        self.settle_time = settle_time
        self.max_bytes = max_bytes
        self.max_duration = max_duration
        self.is_dry_run = dry_run
