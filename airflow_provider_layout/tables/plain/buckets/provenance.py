"""What the journal says of the files that a transition finds."""

from __future__ import annotations

from collections.abc import Iterable

from airflow_provider_layout.model.journal import Swap
from airflow_provider_layout.model.table import Entry, File, is_within
from airflow_provider_layout.planning.restoring import added_by
from airflow_provider_layout.tables.plain.spool import Spool
from airflow_provider_layout.tables.plain.table import PlainTransaction

_Key = tuple[str, int]
"""Name and size, which unlike a time are the same after a move on every store."""


class Provenance:
    def __init__(self, transaction: PlainTransaction, undoes: str | None, staged_work: str) -> None:
        self._placed: Spool[_Key] = Spool()
        self._brought_back: Spool[_Key] = Spool()
        self._added_since: Spool[_Key] = Spool()
        for swap in transaction.change.committed() if transaction.change else ():
            verified = not undoes or any(is_within(item.origin or "", staged_work) for item in swap.incoming)
            (self._placed if verified else self._brought_back).add(swap.directory, _added_by(swap))
        since = [change for change in transaction.changes if undoes and change.id >= undoes]
        for change in since:
            for swap in (swap for swap, _ in change.results() if not swap.changes_rows):
                self._added_since.add(swap.directory, _added_by(swap))
        self._started_ns = since[0].header.started * 1e9 if since else 0.0

    def unplaced(self, directory: str, entries: Iterable[Entry]) -> list[Entry]:
        """Those that this change has not itself put in their buckets."""
        placed = set(self._placed.get(directory))
        return [entry for entry in entries if (entry.name, entry.file.size) not in placed]

    def restored(self, directory: str, files: Iterable[File]) -> set[str]:
        """The names of those that are back from the backup, or were there before the change that is being undone."""
        back, added = set(self._brought_back.get(directory)), set(self._added_since.get(directory))
        return {
            file.name
            for file in files
            if (key := (file.name, file.size)) in back or (file.mtime_ns < self._started_ns and key not in added)
        }


def _added_by(swap: Swap) -> list[_Key]:
    return [(file.name, file.size) for file in added_by(swap)]
