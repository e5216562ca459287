"""The operator that rebuckets a table."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow_provider_layout.model.rebucketing import RebucketRequest
from airflow_provider_layout.operators.base import LayoutOperator


class RebucketTableOperator(LayoutOperator):
    """Give a table the buckets that are wanted, or mend its misplaced files. What is left out stays as it is.

    :param table: The table's name, such as db.events, or a directory's URI. (templated)
    :param num_buckets: The number of buckets that the table should have. (templated)
    :param bucket_by: The columns whose hash decides a row's bucket. (templated)
    :param sort_by: The columns that each bucket's files are sorted by, or [] for no order. (templated)
    :param like: Take the number of buckets from this other table, and its bucket columns too if there are none yet.
        (templated)
    :param into: Write a new table of this name, and leave the source as it is. (templated)
    :param stage_only: Write the new files and stop before the commit, so that a later run only has to commit them.
        (templated)
    :param reader_cache_ttl: The longest that any Spark application keeps a table's bucket spec in its cache. A change
        to the buckets of a partitioned table waits this long. Give 0s if no application outlives the change. The
        default is [layout] reader_cache_ttl in Airflow's configuration. (templated)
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

    request_type = RebucketRequest

    def __init__(
        self,
        *,
        table: str,
        num_buckets: int | str | None = None,
        bucket_by: Sequence[str] | None = None,
        sort_by: Sequence[str] | None = None,
        like: str | None = None,
        into: str | None = None,
        stage_only: bool | str = False,
        reader_cache_ttl: timedelta | float | str | None = None,
        settle_time: timedelta | float | str | None = None,
        dry_run: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.num_buckets = num_buckets
        self.bucket_by = bucket_by
        self.sort_by = sort_by
        self.like = like
        self.into = into
        self.stage_only = stage_only
        self.reader_cache_ttl = reader_cache_ttl
        self.settle_time = settle_time
        self.is_dry_run = dry_run
