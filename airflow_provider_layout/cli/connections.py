"""Airflow's connections, for a process that is not a task."""

from __future__ import annotations

from typing import Any

from airflow.configuration import ensure_secrets_loaded
from airflow.sdk.exceptions import AirflowNotFoundException
from sqlalchemy.exc import SQLAlchemyError

from airflow_provider_layout.hooks import LayoutHook


class StandaloneHook(LayoutHook):
    """Outside a task, a hook's own look-up does not reach Airflow's database."""

    @classmethod
    def get_connection(cls, conn_id: str) -> Any:
        for backend in ensure_secrets_loaded():
            try:
                if connection := backend.get_connection(conn_id=conn_id):
                    return connection
            except SQLAlchemyError as error:
                if "no such table" not in str(error):  # Otherwise this machine simply has no Airflow database.
                    raise
        raise AirflowNotFoundException(conn_id)
