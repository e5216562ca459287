"""The swap that undoes a change in one directory."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from airflow_provider_layout.model.journal import Incoming, Rename, Swap
from airflow_provider_layout.model.rewriting import Listing, Replacement
from airflow_provider_layout.model.table import File


def plan_undo(
    listing: Listing, swaps: Sequence[Swap], backups: Mapping[str, Mapping[str, File]]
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
    old_names = [item.file.name for item in removed] + [rename.to for rename in renames]
    in_backup = [backups[item.origin or ""].get(item.file.name) == item.file for item in removed]

    if not any(file.name in present for file in ours) and not any(in_backup) and all(n in present for n in old_names):
        return None
    if gone := next((file for file in ours if present.get(file.name) != file), None):
        return f"it was overwritten since: {gone.name} is {'changed' if gone.name in present else 'gone'}"
    if not all(in_backup):
        return f"{removed[in_backup.index(False)].file.name} is missing from the backup, or has changed"
    if taken := next((name for name in old_names if name in present), None):
        return f"a file added since has the name of an old one, {taken}"
    return Replacement(listing, tuple(removed), tuple(added), tuple(renames))
