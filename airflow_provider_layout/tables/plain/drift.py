"""Compares a table's directories with its registered partitions. It only reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from airflow_provider_layout.model.errors import LayoutError, describe
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.table import Entry, Partition, in_one_scheme
from airflow_provider_layout.planning import files, formats, leftovers
from airflow_provider_layout.planning import partitions as planner
from airflow_provider_layout.planning.partitions import Directory
from airflow_provider_layout.tables.plain.refusals import refuse_if_owned
from airflow_provider_layout.tables.plain.table import PlainTable

LeaveOut = Callable[[Sequence[Spec]], Sequence[str | None]]
"""Says of each directory why it is not to be registered, such as `PAST_RETENTION`."""

PAST_RETENTION = "it is past retention"


@dataclass
class Drift:
    registered: int
    unregistered: list[tuple[Directory, tuple[Entry, ...]]] = field(default_factory=list)
    """Directories that are safe to register, each with its listing."""
    expired: list[Directory] = field(default_factory=list)
    """Directories that are left out as past retention."""
    missing: list[Partition] = field(default_factory=list)
    """Partitions whose location is known not to exist."""
    skipped: list[Note] = field(default_factory=list)
    failed: list[Note] = field(default_factory=list)
    """What could not be looked at. It counts as neither there nor missing."""
    traps: list[Note] = field(default_factory=list)
    """Skipped too, and Spark's MSCK would register them, or fail on them."""
    levels: dict[str, list[Entry]] = field(default_factory=dict)
    """Each directory that was listed above the partitions, with the entries that dead jobs may have left."""


def find_drift(
    target: PlainTable, where: str | None, leave_out: LeaveOut | None, *, add: bool = True, drop: bool = True
) -> Drift:
    """`add` looks for unregistered directories, and `drop` for missing ones."""
    registry = target.registry
    found = Drift(len(specs := registry.specs()))
    in_scope = [specs[index] for index in target.select(specs, where=where)]
    difference = planner.compare(list_directories(target, where, found), in_scope)
    unregistered = difference.unregistered if add else ()
    reasons = leave_out([directory.spec for directory in unregistered]) if leave_out and unregistered else ()
    unwanted = {directory.path: reason for directory, reason in zip(unregistered, reasons, strict=False) if reason}
    found.traps += [Note(*item) for item in unwanted.items()]
    new = [directory for directory in unregistered if directory.path not in unwanted]
    if add and (new or difference.twins):
        # The unwanted are planned too, or a link to one would bring its rows back.
        candidates = [*unregistered, *difference.twins]
        typed = typed_by_key(target, [*specs, *(directory.spec for directory in candidates)])
        # A directory that can never be registered must not make every run fetch every partition.
        hopeful = any(not planner.misfit(target.table, d.spec, typed[planner.key(d.spec)]) for d in new)
        twins = {planner.key(directory.spec): directory.spec for directory in difference.twins}
        known = registry.partitions(None if hopeful else [*twins.values()])
        if late := [partition.spec for partition in known if planner.key(partition.spec) not in typed]:
            typed |= typed_by_key(target, late)
        additions, notes = planner.plan_additions(target.table, candidates, known, typed)
        found.traps += [note for note in notes if note.name not in unwanted]
        _look_inside(target, [directory for directory in additions if directory.path not in unwanted], found)
    elsewhere = registry.partitions(difference.absent) if drop else []
    _find_missing(target, elsewhere, found)
    in_use = {in_one_scheme(partition.location) for partition in elsewhere}  # A renamed one may keep its directory.
    expired = (directory for directory in unregistered if unwanted.get(directory.path) == PAST_RETENTION)
    found.expired = [directory for directory in expired if in_one_scheme(directory.location) not in in_use]
    return found


def typed_by_key(target: PlainTable, specs: Sequence[Spec]) -> dict[planner.Key, Spec]:
    """Each spec as its columns' types print it."""
    return dict(zip(map(planner.key, specs), target.engine.selector.typed(target.table, specs), strict=True))


def list_directories(target: PlainTable, where: str | None, found: Drift) -> list[Directory]:
    """The directories at the last level that `where` chooses. Nothing below one that it rules out is listed."""
    table, store = target.table, target.store
    level = [Directory({}, "", table.location)]
    for column in table.partition_columns:
        above, level = level, []
        for directory, entries in zip(above, _list(target, above), strict=True):
            if isinstance(entries, OSError):
                _note_error(target, directory, entries, found)
                continue
            found.levels[directory.location] = leftovers.candidates(entries)
            for entry in sorted(entries, key=lambda entry: entry.name):
                refuse_if_owned(target, formats.owner_by_name(entry.name))
                path, location = f"{directory.path}/{entry.name}".lstrip("/"), f"{directory.location}/{entry.name}"
                value = planner.read_entry(entry, column)
                if isinstance(value, dict):
                    location = store.canonical(location) if entry.is_link else location
                    level.append(Directory(directory.spec | value, path, location))
                elif value:
                    is_trap = entry.is_directory and entry.name.lower().startswith(f"{column.name.lower()}=")
                    (found.traps if is_trap else found.skipped).append(Note(path, value))
        if where and level:
            specs = [directory.spec for directory in level]
            level = [level[index] for index in target.engine.selector.may_select(table, specs, where=where)]
    return level


def _list(target: PlainTable, directories: Sequence[Directory]) -> tuple[tuple[Entry, ...] | OSError, ...]:
    def listing(directory: Directory) -> tuple[Entry, ...] | OSError:
        try:
            return tuple(target.store.list(directory.location))
        except OSError as error:
            return error

    return target.store.each(listing, directories)


def _note_error(target: PlainTable, directory: Directory, error: OSError, found: Drift) -> None:
    gone = isinstance(error, FileNotFoundError)
    if directory.path:
        found.failed += [] if gone else [Note(directory.path, f"it cannot be listed: {describe(error)}")]
    elif gone and not found.registered:
        found.skipped.append(Note(directory.location, "the table's directory does not exist yet"))
    else:
        state = "is missing" if gone else f"cannot be listed: {describe(error)}"
        remedy = "Nothing was changed. Check the mount, the permissions and the table's location."
        raise LayoutError(target.table.name, f"its directory {directory.location} {state}", remedy) from error


def _look_inside(target: PlainTable, directories: Sequence[Directory], found: Drift) -> None:
    for directory, entries in zip(directories, _list(target, directories), strict=True):
        if isinstance(entries, OSError):
            _note_error(target, directory, entries, found)
        elif fence := files.first_fence(entries):
            found.traps.append(Note(directory.path, f"another run has fenced it; {fence} says how to recover it"))
        else:
            found.unregistered.append((directory, entries))


def _find_missing(target: PlainTable, partitions: Sequence[Partition], found: Drift) -> None:
    def is_missing(partition: Partition) -> bool | OSError:
        try:
            return target.store_of(partition.location).stat(partition.location) is None
        except OSError as error:
            return error

    for partition, missing in zip(partitions, target.store.each(is_missing, partitions), strict=True):
        if isinstance(missing, OSError):
            found.failed.append(Note(partition.name, f"{partition.location} cannot be looked at: {describe(missing)}"))
        elif missing:
            found.missing.append(partition)
