"""The swap that undoes a change in one directory."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from airflow_provider_layout.model.journal import Incoming, Rename, Swap
from airflow_provider_layout.model.rewriting import Listing, Replacement
from airflow_provider_layout.model.table import File

_CLOCK_SKEW_SECONDS = 2


def plan_undo(
    listing: Listing, swaps: Sequence[Swap], backups: Mapping[str, Mapping[str, File]], finished: float
) -> Replacement | str | None:
    """The undo, or why there can be none, or None if it has been done. Files added since are no part of it."""
    present = {entry.name: entry.file for entry in listing.entries}
    added = [item.file for swap in swaps for item in swap.incoming]
    removed = [Incoming(file, swap.backup) for swap in swaps for file in swap.outgoing]
    renames = [
        Rename(dataclasses.replace(rename.file, name=rename.to), rename.file.name)
        for swap in swaps
        for rename in swap.renames
    ]
    ours = [*added, *(rename.file for rename in renames)]
    lent = {item.file.name for swap in swaps for item in swap.incoming if item.origin}
    old_names = [item.file.name for item in removed] + [rename.to for rename in renames]
    in_backup = [item.file.was(backups[item.origin or ""].get(item.file.name)) for item in removed]

    if not any(file.name in present for file in ours) and not any(in_backup) and all(n in present for n in old_names):
        return None
    if gone := next((file for file in ours if not _is_untouched(file, present.get(file.name), lent, finished)), None):
        return f"it was overwritten since: {gone.name} is {'changed' if gone.name in present else 'gone'}"
    if not all(in_backup):
        return f"{removed[in_backup.index(False)].file.name} is missing from the backup, or has changed"
    if taken := next((name for name in old_names if name in present), None):
        return f"a file added since has the name of an old one, {taken}"
    return Replacement(
        listing,
        incoming=tuple(removed),
        outgoing=tuple(present[file.name] for file in added),
        renames=tuple(Rename(present[rename.file.name], rename.to) for rename in renames),
    )


def _is_untouched(file: File, found: File | None, lent: set[str], finished: float) -> bool:
    # On an object store `was` goes by size. A restored name is one that its writer may use again, at the same size.
    reused = (
        found is not None and found.etag and file.name in lent and found.mtime_ns / 1e9 > finished + _CLOCK_SKEW_SECONDS
    )
    return file.was(found) and not reused
