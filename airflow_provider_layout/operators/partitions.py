"""The operators that add and drop partitions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.partitions import AddPartitionsRequest, DropPartitionsRequest, RepairRequest
from airflow_provider_layout.operators.base import LayoutOperator

Partitions = Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str


class MsckRepairOperator(LayoutOperator):
    """Make the metastore's partitions agree with the directories.

    :param table: The table's name, such as db.events, or a directory's URI. (templated)
    :param action: What to do: add, drop or sync. With add the repair registers new directories, with drop it drops the
        partitions that have no directory, and with sync it does both. The default is add. (templated)
    :param where: Work only on the partitions that match this Spark SQL predicate on partition columns. (templated)
    :param max_drops: Refuse to drop more partitions than this. It replaces the default limits on a drop. (templated)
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

    request_type = RepairRequest

    def __init__(
        self,
        *,
        table: str,
        action: str = "add",
        where: str | None = None,
        max_drops: int | str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.action = action
        self.where = where
        self.max_drops = max_drops
        self.is_dry_run = dry_run


class AddPartitionsOperator(LayoutOperator):
    """Register partitions.

    :param table: The table's name, such as db.events, or a directory's URI. (templated)
    :param partitions: The partitions to register. Each is a dict or a name such as dt=2024-01-01/country=RO, and gives
        every partition column. (templated)
    :param location: The partition's directory, if it is not the default one. Only one partition can be added with it.
        (templated)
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

    request_type = AddPartitionsRequest

    def __init__(
        self,
        *,
        table: str,
        partitions: Partitions,
        location: str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partitions = partitions
        self.location = location
        self.is_dry_run = dry_run


class DropPartitionsOperator(LayoutOperator):
    """Drop partitions by spec, by predicate or by age.

    :param table: The table's name, such as db.events, or a directory's URI. (templated)
    :param partitions: Drop only these partitions. Each is a dict or a name such as dt=2024-01-01/country=RO, and may
        leave out columns. (templated)
    :param where: Work only on the partitions that match this Spark SQL predicate on partition columns. (templated)
    :param older_than: Drop only the partitions whose value is a date older than this, such as 90d or 13 months.
        (templated)
    :param date_from: Where a partition's date is written, such as dt=yyyyMMdd or year/month/day. Without it, the one
        partition column that holds dates is read. (templated)
    :param delete_data: Move the files of an external table's dropped partitions to the backup, which deletes them when
        it expires. Without it, they stay where they are. (templated)
    :param max_drops: Refuse to drop more partitions than this. It replaces the default limits on a drop. (templated)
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

    request_type = DropPartitionsRequest

    def __init__(
        self,
        *,
        table: str,
        partitions: Partitions | None = None,
        where: str | None = None,
        older_than: timedelta | str | None = None,
        date_from: str | None = None,
        delete_data: bool | str = False,
        max_drops: int | str | None = None,
        settle_time: timedelta | float | str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partitions = partitions
        self.where = where
        self.older_than = older_than
        self.date_from = date_from
        self.delete_data = delete_data
        self.max_drops = max_drops
        self.settle_time = settle_time
        self.is_dry_run = dry_run
