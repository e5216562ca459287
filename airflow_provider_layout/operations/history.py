"""A table's changes, newest first."""

from __future__ import annotations

import dataclasses

from airflow_provider_layout.engines.context import Context
from airflow_provider_layout.model.changes import HistoryReport, HistoryRequest
from airflow_provider_layout.tables.logged import changes as logged
from airflow_provider_layout.tables.logged.base import LoggedTable
from airflow_provider_layout.tables.opening import find_table


def history(context: Context, request: HistoryRequest) -> HistoryReport:
    target = find_table(context, request.table)
    report = logged.history(target) if isinstance(target, LoggedTable) else target.history()
    return dataclasses.replace(report, seconds=context.elapsed())
