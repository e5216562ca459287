"""The work directories that a database's dropped tables have left, which no run on a table would ever expire."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from airflow_provider_layout.commit.journal import Change, read_journal
from airflow_provider_layout.commit.lease import Lease
from airflow_provider_layout.commit.workdir import WorkDir
from airflow_provider_layout.engines.context import Context
from airflow_provider_layout.model.names import is_path
from airflow_provider_layout.model.table import Table, parent
from airflow_provider_layout.tables.plain.table import PlainTable

_HOLDING_ROWS = ("backup", "staging", "staged")


def default_place(context: Context, database: str) -> str | None:
    """Where the work directories of the tables in a database's own directory are, even if none is left."""
    home = context.engine.catalog.database_location(database)
    return parent(PlainTable(context, f"{home.rstrip('/')}/table").work.location) if home and is_path(home) else None


def work_dirs(context: Context, place: str, in_use: Collection[str]) -> Iterator[WorkDir]:
    store = context.engine.store(place)
    for entry in store.scan_if_there(place):
        if entry.is_directory and not entry.is_link and (location := f"{place}/{entry.name}") not in in_use:
            yield WorkDir(store, Table(name=location, location=location), location, location, "")


def former_table(context: Context, work: WorkDir, database: str) -> PlainTable | None:
    """As a directory, the table of this database whose work directory this was. None if it was no such table's."""
    catalog = context.engine.catalog
    for header in (change.header for change in reversed(read_journal(work))):
        if header.table_created is not None and catalog.resolve(header.table)[0] == database:
            target = PlainTable(context, header.location)
            return target if target.work.location == work.location else None
    return None


def reason_to_stay(target: PlainTable, changes: Iterable[Change]) -> str | None:
    """A table that was renamed mid-swap looks dropped, and only this journal can lift its fences."""
    if unfinished := next((change for change in changes if change.unfinished), None):
        return f"change {unfinished.id} is unfinished; if the table was dropped, `{target.command('recover')}` ends it"
    return None


def remove(target: PlainTable) -> str | None:
    """Delete a work directory whose table's directory is gone, and which holds no rows. Or say why it stays."""
    work, store, context = target.work, target.store, target.context
    with Lease(work).held("vacuum", context.task, context.settings.lease_wait):
        if reason := reason_to_stay(target, read_journal(work)) or reason_to_keep_journal(target):
            return reason
        if held := next((part for part in _HOLDING_ROWS if store.scan_if_there(f"{work.location}/{part}")), None):
            return f"its directory {held} is not empty"
        store.delete(f"{work.location}/retention.json")
        for part in (*_HOLDING_ROWS, "journal", "lease"):
            store.delete_tree(f"{work.location}/{part}")
    store.remove_if_empty(work.location)
    return None


def reason_to_keep_journal(target: PlainTable) -> str | None:
    if target.store.stat(target.work.root):
        return f"{target.work.root} is still there, and may be read by its path or under another name"
    return None
