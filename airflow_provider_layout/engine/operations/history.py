"""A table's changes, read from its journal."""

from __future__ import annotations

from airflow_provider_layout.engine.commit import backups
from airflow_provider_layout.engine.commit.journal import Change, read_journal
from airflow_provider_layout.engine.commit.workdir import WorkDir
from airflow_provider_layout.engine.context import Context
from airflow_provider_layout.engine.target import Target
from airflow_provider_layout.model.changes import ChangeEntry, HistoryReport, HistoryRequest
from airflow_provider_layout.model.reports import format_time, listed


def history(context: Context, request: HistoryRequest) -> HistoryReport:
    target = Target.open(context.spark, request.table)
    changes = read_journal(WorkDir.of(target.store, target.table, context.settings.work_dir))
    ours = (change for change in reversed(changes) if backups.belongs_to(change.header, target.table))
    entries = listed(_entry(context, target.table.name, change) for change in ours)
    return HistoryReport(table=target.table.name, changes=entries, seconds=context.elapsed())


def _entry(context: Context, table: str, change: Change) -> ChangeEntry:
    header, end, until = change.header, change.end, backups.backup_until(change)
    state = (
        "unfinished" if end is None or change.unfinished else "unresolved" if backups.unresolved(change) else end.state
    )
    return ChangeEntry(
        change_id=change.id,
        operation=header.operation,
        state=state,
        started_at=format_time(header.started),
        task=header.task,
        backup_until=format_time(until) if until else None,
        undo=context.command("restore", table, change.id) if until else None,
        report=end.report if end else None,
    )
