"""What a directory's listing says about a swap. A listing is None when the directory is gone."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

from airflow_provider_layout.model.journal import Incoming, Swap
from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning.files import is_fence, is_hidden

Present = Mapping[str, File] | None


class Finding(Enum):
    COMPLETE = auto()
    DAMAGED = auto()
    """The directory is still the one that was fenced, but someone removed or changed a file of the swap."""
    REPLACED = auto()
    """The partition was overwritten or dropped."""
    UNCLEAR = auto()


def objection(swap: Swap, present: Present, *, moved_in: bool) -> str | None:
    """Why a fenced swap must not go on."""
    if present is None:
        return "its directory is gone"
    if fence := next((name for name in present if is_fence(name) and name not in swap.fences), None):
        return f"another run has fenced it ({fence})"
    if changed := next((file for file in old_files(swap) if present.get(file.name) != file), None):
        return f"{changed.name} was {'changed' if changed.name in present else 'removed'} by another writer"
    if not all(fence in present for fence in swap.fences):
        return "its fence was removed"
    if not moved_in and (taken := next((item.file.name for item in swap.incoming if item.file.name in present), None)):
        return f"another writer has used the name {taken}"
    if moved_in and not all(has_arrived(item, present) for item in swap.incoming):
        return "a new file was removed"
    return None


def examine(swap: Swap, present: Present) -> Finding:
    """Judge a swap whose old files have been moved out or renamed, as far as they were there."""
    if present is None:
        return Finding.REPLACED
    arrived = [has_arrived(item, present) for item in swap.incoming]
    renamed = [rename.to in present for rename in swap.renames]
    if all(arrived) and all(renamed) and not any(file.name in present for file in old_files(swap)):
        return Finding.COMPLETE
    if any(arrived) or any(renamed) or any(fence in present for fence in swap.fences):
        return Finding.DAMAGED
    return examine_remains(swap, present)


def examine_remains(swap: Swap, present: Present) -> Finding:
    """Judge a directory by what it holds apart from the swap's own new files and fences."""
    if present is None:
        return Finding.REPLACED
    old = {file.name: file for file in (*old_files(swap), *swap.bystanders)}
    # Hive's overwrite spares hidden files, so only a visible survivor counts.
    if any(present.get(name) == file and not is_hidden(name) for name, file in old.items()):
        return Finding.DAMAGED
    ours = {*swap.fences, *(item.file.name for item in swap.incoming if has_arrived(item, present))}
    strangers = [name for name, file in present.items() if name not in ours and old.get(name) != file]
    return Finding.REPLACED if strangers else Finding.UNCLEAR


def has_arrived(item: Incoming, present: Mapping[str, File]) -> bool:
    # Nobody else uses a new file's name. A restored file's name may well be used again by its writer.
    return item.file.was(present.get(item.file.name)) if item.origin else item.file.name in present


def old_files(swap: Swap) -> list[File]:
    return [*swap.outgoing, *(rename.file for rename in swap.renames)]
