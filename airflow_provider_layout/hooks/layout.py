"""Runs an order on the Spark that an Airflow connection names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_provider_layout.engine.job import Order, Outcome
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.submission import credentials
from airflow_provider_layout.submission.spark_job import SparkJob


class LayoutHook(BaseHook):
    """Submits the engine with the command that the Spark provider's hook builds for a `spark` connection."""

    def __init__(self, spark_conn_id: str = "spark_default") -> None:
        super().__init__()
        self.spark_conn_id = spark_conn_id
        self._job: SparkJob | None = None

    def run(self, order: Order, show: Callable[[str], None] | None = None) -> Outcome:
        """Run the order to its end. The job's output goes to `show`, by default the log."""
        # The Spark provider takes a while to import, and parsing a DAG does not need it.
        from airflow_provider_layout.hooks.command import connection_command

        try:
            connection = self.get_connection(self.spark_conn_id)
        except AirflowNotFoundException:
            subject = credentials.Redactor().text(order.request.subject)
            cause = f"the connection {self.spark_conn_id!r} does not exist"
            remedy = "Create a connection of type spark with the master as its host, or name another in spark_conn_id."
            return Outcome(error=Refused(subject, cause, remedy))
        self._job = SparkJob(order, show or (lambda line: self.log.info("%s", line)), _secrets(connection))
        return self._job.run(lambda launch: connection_command(launch, connection))

    def on_kill(self) -> None:
        if self._job:
            self._job.stop()


def _secrets(connection: Any) -> set[str]:
    fields = {**connection.extra_dejson, "host": connection.host, "password": connection.password}
    return credentials.in_settings({name: str(value) for name, value in fields.items() if value})
