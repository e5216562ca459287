"""The sensor that guards a join."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_provider_layout.compat import AirflowFailException
from airflow_provider_layout.model import values
from airflow_provider_layout.model.copartitioning import CoPartitioningRequest
from airflow_provider_layout.operators.base import template_fields_of
from airflow_provider_layout.sensors.base import CheckSensor


class CoPartitioningSensor(CheckSensor):
    """Wait until tables join without a shuffle, and without missing rows.

    :param tables: Two or more tables or views. The first is joined with each of the others in turn. (templated)
    :param join_keys: The columns of the join, or a dict from each table to its columns. (templated)
    :param where: Check only the partitions that match this Spark SQL predicate. A dict gives each table its own.
        (templated)
    :param join_conf: The Spark settings of the job that runs the join, since they decide whether it shuffles.
        (templated)
    :param verify: How deep to check: rows, names or metadata. The first hashes every row's keys, the second checks file
        names and fences, and the third looks at no file. The default is rows. (templated)
    :param max_skew: Fail the check if the largest bucket is more than this many times the average. (templated)
    :param accept_broadcast: Pass a join that needs no shuffle only because Spark would broadcast its small side.
        (templated)
    :param on_shuffle: What to do if the join would shuffle: wait, fail, or warn and pass. Misplaced rows never pass.
        The default is wait. (templated)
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

    request_type = CoPartitioningRequest
    template_fields = (*template_fields_of(request_type), "on_shuffle")

    def __init__(
        self,
        *,
        tables: Sequence[str] | str,
        join_keys: Sequence[str] | Mapping[str, Sequence[str]] | str,
        where: Mapping[str, str] | str | None = None,
        join_conf: Mapping[str, Any] | str | None = None,
        verify: str = "rows",
        max_skew: float | str | None = None,
        accept_broadcast: bool | str = False,
        on_shuffle: str = "wait",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tables = tables
        self.join_keys = join_keys
        self.where = where
        self.join_conf = join_conf
        self.verify = verify
        self.max_skew = max_skew
        self.accept_broadcast = accept_broadcast
        self.on_shuffle = on_shuffle

    def _on_shuffle(self) -> str:
        try:
            return values.choice("wait", "fail", "warn")(self.on_shuffle)
        except ValueError as error:
            raise AirflowFailException(f"on_shuffle is wrong: {error}.") from None
