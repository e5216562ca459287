"""Runs an order with what Airflow's connections name: a metastore, storage, and Spark."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook

from airflow_provider_layout.compat import AirflowNotFoundException
from airflow_provider_layout.model.copartitioning import spark_settings
from airflow_provider_layout.model.errors import NeedsSpark, Refused
from airflow_provider_layout.submission import credentials
from airflow_provider_layout.submission.connect import ConnectJob
from airflow_provider_layout.submission.installation import mixed_pyspark
from airflow_provider_layout.submission.job import Order, Outcome, stopped
from airflow_provider_layout.submission.spark_job import SparkJob

if TYPE_CHECKING:
    from airflow_provider_layout.engines.direct import Access
    from airflow_provider_layout.submission.batch import Batch, Listener
    from airflow_provider_layout.submission.dispatch import Dispatch, Spark

_USUAL_SPARK = "spark_default"


class LayoutHook(BaseHook):
    """Works in this process where it has a direct way. Otherwise it uses the Spark connection.

    For one of type `spark` it submits the engine. For a `spark_connect` one, which serves checks, it runs it here.
    """

    may_submit = True
    """If not, what needs spark-submit raises `NeedsSpark`."""

    def __init__(
        self,
        spark_conn_id: str = _USUAL_SPARK,
        metastore_conn_id: str | None = None,
        aws_conn_id: str | None = None,
        gcp_conn_id: str | None = None,
        azure_conn_id: str | None = None,
    ) -> None:
        super().__init__()
        self.spark_conn_id = spark_conn_id
        self.metastore_conn_id = metastore_conn_id
        self.aws_conn_id = aws_conn_id
        self.gcp_conn_id = gcp_conn_id
        self.azure_conn_id = azure_conn_id
        self._dispatch: Dispatch | Batch | None = None
        self._job: SparkJob | ConnectJob | None = None
        self._is_killed = False

    def run(self, order: Order, show: Callable[[str], None] | None = None) -> Outcome:
        """Run the order to its end. A Spark job's output goes to `show`, by default the log."""
        from airflow_provider_layout.submission.dispatch import Dispatch  # Parsing a DAG does not need it.

        subject, self._job = credentials.Redactor().text(order.request.subject), None
        try:
            access, secrets = self.access(subject)
        except Refused as error:
            return Outcome(error=error)
        spark = self.spark(subject, show or (lambda line: self.log.info("%s", line)))
        self._dispatch = Dispatch(order, access, spark, secrets)
        return self._if_killed(order) or self._dispatch.run()

    def run_batch(self, orders: Sequence[Order], listener: Listener) -> None:
        """Run the orders of several tables, with at most one Spark job for all of them."""
        from airflow_provider_layout.submission.batch import Batch

        subject, self._job = orders[0].request.subject, None
        access, secrets = self.access(subject)
        spark = partial(self.spark, subject)
        self._dispatch = Batch(access, spark, secrets, listener, lambda line: self.log.info("%s", line))
        if not self._is_killed:
            self._dispatch.run(orders)

    def spark(self, subject: str, show: Callable[[str], None]) -> Spark:
        from airflow_provider_layout.submission.dispatch import Spark

        connection = self._find(self.spark_conn_id)
        conf = _settings(connection) if connection else {}
        is_named = bool(connection) or self.spark_conn_id != _USUAL_SPARK
        return Spark(partial(self._submit, connection, subject, show), is_named, conf, _secrets(connection))

    def access(self, subject: str) -> tuple[Access, set[str]]:
        """What the connections to the metastore and to storage give, and their secrets."""
        from airflow_provider_layout.hooks.access import access_of
        from airflow_provider_layout.hooks.clouds import with_clouds

        found = {}
        for name in ("metastore_conn_id", "aws_conn_id"):
            found[name] = (conn_id := getattr(self, name)) and self._find(conn_id)
            if conn_id and not found[name]:
                raise Refused(subject, _missing(conn_id), f"Create it, or name another in {name}.")
        metastore, aws = (connection or None for connection in found.values())
        access = access_of(metastore, aws, subject)
        access, of_clouds = with_clouds(access, self._find, self.gcp_conn_id, self.azure_conn_id)
        return access, set().union(*map(_secrets, (metastore, aws, *of_clouds)))

    @property
    def submitted(self) -> bool:
        """Whether the last order needed spark-submit."""
        return isinstance(self._job, SparkJob)

    def on_kill(self) -> None:
        self._is_killed = True
        if self._job:
            self._job.stop()
        elif self._dispatch:
            self._dispatch.stop()

    def _if_killed(self, order: Order) -> Outcome | None:
        """A kill may come while there is nothing to stop, as between the look here and the job."""
        return Outcome(error=stopped(order.request)) if self._is_killed else None

    def _find(self, conn_id: str) -> Any:
        try:
            return self.get_connection(conn_id)
        except AirflowNotFoundException:
            return None

    def _submit(self, connection: Any, subject: str, show: Callable[[str], None], order: Order) -> Outcome:
        if not connection:
            remedy = "Create a connection of type spark with the master as its host, or name another in spark_conn_id."
            return Outcome(error=Refused(subject, _missing(self.spark_conn_id), remedy))
        try:
            return self._run_on(connection, subject, show, order)
        except Refused as error:
            return Outcome(error=error)

    def _run_on(self, connection: Any, subject: str, show: Callable[[str], None], order: Order) -> Outcome:
        if warning := mixed_pyspark():
            self.log.warning("%s", warning)
        # The Spark provider takes a while to import, and parsing a DAG does not need it.
        if connection.conn_type == "spark_connect":
            from airflow_provider_layout.hooks.connect import connect_url

            self._job = ConnectJob(order, show, _secrets(connection))
            return self._if_killed(order) or self._job.run(connect_url(connection, subject))
        if not self.may_submit:
            raise NeedsSpark("its connection submits jobs")
        from airflow_provider_layout.hooks.command import ConnectionSubmitter

        submitter = ConnectionSubmitter(connection, subject)
        self._job = SparkJob(replace(order, conf=submitter.conf | order.conf), show, _secrets(connection))
        return self._if_killed(order) or self._job.run(submitter)


def _missing(conn_id: str) -> str:
    return f"the connection {conn_id!r} does not exist"


def _settings(connection: Any) -> dict[str, str]:
    """Those that a job would get from it. Where its driver runs decides whether it shares this machine's time zone."""
    if connection.conn_type == "spark_connect":
        return {"spark.remote": "sc://"}
    conf = {"spark.submit.deployMode": connection.extra_dejson.get("deploy-mode") or "client"}
    with suppress(ValueError):  # A job that is submitted says what is wrong with them.
        conf |= spark_settings(connection.extra_dejson.get("conf") or {})
    return conf


def _secrets(connection: Any) -> set[str]:
    if not connection:
        return set()
    fields = {**connection.extra_dejson, "host": connection.host, "password": connection.password}
    return credentials.in_settings({name: str(value) for name, value in fields.items() if value})
