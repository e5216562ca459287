"""The spark-submit command for a connection. The Spark provider's private methods are touched here only."""

from __future__ import annotations

import base64
import re
from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.submission.launch import Launch

_MASTER = re.compile(r"local|yarn|(spark|k8s)://.")


def connection_command(launch: Launch, connection: Any) -> list[str]:
    try:
        return _Builder(launch, connection).command()
    except (ValueError, RuntimeError) as error:
        cause = f"the connection {connection.conn_id} cannot be used: {error}"
        raise Refused(launch.subject, cause, "Correct the connection.") from None


class _Builder(SparkSubmitHook):
    """Only builds. The provider's `submit` logs credentials, and its `on_kill` orphans the Python driver."""

    def __init__(self, launch: Launch, connection: Any) -> None:
        self._launch = launch
        self._found = connection
        super().__init__(conn_id=connection.conn_id, conf=launch.conf, py_files=str(launch.bundle), name=launch.name)

    def command(self) -> list[str]:
        application = [str(self._launch.application), *self._launch.arguments]
        return [*self._get_spark_binary_path(), *self._build_spark_common_args(), *application]

    def get_connection(self, conn_id: str) -> Any:  # type: ignore[override]
        return self._found  # If a second look-up failed, the provider would fall back to YARN.

    def _resolve_connection(self) -> dict[str, Any]:
        resolved = super()._resolve_connection()
        if not _MASTER.match(resolved["master"]):
            raise ValueError("it needs the type spark and a master as its host, such as yarn or spark://host:7077")
        master = self._launch.master(resolved["master"], resolved["deploy_mode"])
        return {**resolved, "master": master, "deploy_mode": "client"}

    def _create_keytab_path_from_base64_keytab(self, base64_keytab: str, principal: str | None) -> str:
        # The provider leaves the keytab in the shared temporary directory, readable by all.
        path = self._launch.directory / "connection.keytab"
        try:
            path.write_bytes(base64.b64decode(base64_keytab))
        except ValueError:
            raise ValueError("its keytab is not base64") from None
        return str(path)
