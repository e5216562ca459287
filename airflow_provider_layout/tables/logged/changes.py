"""The history of a table with a log, the undoing of a change, and the expiry of what only old snapshots need."""

from __future__ import annotations

import time
from collections.abc import Sequence

from airflow_provider_layout.commit import backups
from airflow_provider_layout.commit.journal import read_journal
from airflow_provider_layout.model.changes import (
    ChangeEntry,
    ExpireBackupsReport,
    ExpireBackupsRequest,
    HistoryReport,
    RestoreReport,
    RestoreRequest,
)
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from airflow_provider_layout.model.reports import MAX_LISTED, format_time, listed, plural
from airflow_provider_layout.model.table import Partition
from airflow_provider_layout.tables.logged.base import CHANGE_ID, OPERATION, TASK, LiveFile, LoggedTable, Snapshot
from airflow_provider_layout.tables.logged.run import Run


def history(target: LoggedTable) -> HistoryReport:
    """Other writers' snapshots are in it too, since they are why a change can no longer be undone."""
    entries: dict[str, ChangeEntry] = {}
    kept_for, is_undoable = target.undo_time().total_seconds(), True
    for snapshot in target.snapshots():  # A change of several snapshots ends up with what holds for its oldest.
        change, until = snapshot.change, snapshot.time + kept_for
        if change not in entries and len(entries) == MAX_LISTED:
            break
        is_ours = CHANGE_ID in snapshot.stamp
        has_undo = is_ours and is_undoable and until > time.time()
        entries[change] = ChangeEntry(
            change_id=change,
            operation=snapshot.stamp.get(OPERATION, snapshot.operation),
            state="done",
            started_at=format_time(snapshot.time),
            task=snapshot.stamp.get(TASK),
            backup_until=format_time(until) if is_ours and until > time.time() else None,
            undo=target.command("restore", change) if has_undo else None,
            report=None,
        )
        is_undoable = is_undoable and not snapshot.is_write
    return HistoryReport(table=target.table.name, changes=listed(entries.values()), seconds=target.context.elapsed())


def restore(target: LoggedTable, request: RestoreRequest) -> RestoreReport:
    if request.where:
        cause = f"it is {target.title}, whose snapshots are of the whole table"
        raise InvalidArgument(target.table.name, cause, "Leave out where.")
    back: list[LiveFile] = []
    gone: list[LiveFile] = []

    def attempt() -> bool:
        first = _first_snapshot(target, request.change_id)
        back[:], gone[:] = _difference(target, first, request.change_id)
        if (back or gone) and not request.dry_run:
            target.roll_back(first, run.stamp)
            return True
        return False

    with Run(target, request.operation, dry_run=request.dry_run).opened() as run:
        run.commit(attempt)
        names = sorted({Partition(spec=file.spec, location="").name for file in back or gone})
        report = RestoreReport(
            table=target.table.name,
            undoes=request.change_id,
            partitions_restored=len(names),
            files_restored=len(back),
            files_removed=len(gone),
            restored=listed(names),
            warnings=() if names else (f"It has the files from before {request.change_id} already.",),
        )
        return run.finish(report)


def expire_backups(target: LoggedTable, request: ExpireBackupsRequest) -> ExpireBackupsReport:
    with Run(target, request.operation, dry_run=request.dry_run).opened() as run:
        own = target.retention()
        asked = target.context.settings.keep_backups if request.older_than is None else request.older_than
        expiry = target.expire(max(asked, own), dry_run=request.dry_run)
        warnings, (earlier, freed) = list(expiry.warnings), _expire_plain_backups(target, request)
        if request.older_than is not None and asked < own:
            hours = f"{own.total_seconds() / 3600:g} hours"
            warnings.append(f"The table's own retention of {hours} holds, since its readers may rely on it.")
        report = ExpireBackupsReport(
            table=target.table.name,
            expired=listed([*earlier, *expiry.expired]),
            bytes_freed=freed + expiry.bytes_freed,
            kept=listed(expiry.kept),
            warnings=tuple(warnings),
        )
        return run.finish(report, expiry.needs_spark)


def _expire_plain_backups(target: LoggedTable, request: ExpireBackupsRequest) -> tuple[list[str], int]:
    """Those from before the table was converted, and their bytes. They are in the work directory."""
    due = []
    for change in read_journal(target.work):
        until = None if change.unfinished else backups.backup_until(change)
        if until is None or backups.unresolved(change) or backups.expiry_unknown(change):
            continue
        until = backups.kept_until(change.header, until, request.older_than)
        if until <= time.time() and backups.belongs_to(change.header, target.table):
            due.append(change)
    freed = sum(backups.size_of(target.work, target.work.backup(change.id)) for change in due)
    for change in () if request.dry_run else due:
        backups.expire(change)
    return [change.id for change in due], freed


def _first_snapshot(target: LoggedTable, change: str) -> Snapshot:
    """That of a change which no other write has followed."""
    name, snapshots = target.table.name, list(target.snapshots())
    own = [index for index, snapshot in enumerate(snapshots) if snapshot.change == change]
    if not own:
        raise Refused(name, f"its log has no change {change}", f"`{target.command('history')}` lists them.")
    if CHANGE_ID not in (first := snapshots[own[-1]]).stamp:
        cause = f"{change} is another writer's {first.operation}"
        raise Refused(name, cause, "Only this product's changes are undone here. Use that format's own restore.")
    if later := [found for found in snapshots[: own[-1]] if found.is_write and found.change != change]:
        oldest = f"{later[-1].operation} {later[-1].change} of {format_time(later[-1].time)}"
        cause = f"going back to before {change} would discard {plural(len(later), 'later write')}, from {oldest} on"
        raise Refused(name, cause, "Nothing was changed. Read the older snapshot by time travel.")
    return first


def _difference(target: LoggedTable, first: Snapshot, change: str) -> tuple[Sequence[LiveFile], Sequence[LiveFile]]:
    """The files that come back, each of which is still there, and those that go."""
    name, remedy = target.table.name, "It can no longer be undone."
    is_late = first.time + target.undo_time().total_seconds() <= time.time()
    if is_late or (before := target.files_before(first)) is None:
        raise Refused(name, f"the snapshot before {change} has expired", remedy)
    then, now = ({file.location for file in files} for files in (before, target.files()))
    back = [file for file in before if file.location not in now]
    found = target.store.each(lambda file: target.store_of(file.location).stat(file.location), back)
    for file, entry in zip(back, found, strict=True):
        if entry is None or entry.file.size != file.size:
            raise Refused(name, f"{file.location}, which {change} replaced, is gone or has changed", remedy)
    return back, [file for file in target.files() if file.location not in then]
