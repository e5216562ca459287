"""Finds the partitions of a copy that no longer hold the source's rows.

Rows decide, and not files, so that a compaction of either table is no reason to write. Only files that no manifest has
seen are read, so that a run with nothing new needs no Spark.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile

from airflow_provider_layout.model.changes import RestoreRequest
from airflow_provider_layout.model.copies import NO_ROWS, Fingerprint, History, Manifest, Shape, Tally, Version
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.names import parse_partition_name
from airflow_provider_layout.model.reports import plural
from airflow_provider_layout.model.rewriting import Listing
from airflow_provider_layout.model.table import Partition
from airflow_provider_layout.planning import copies
from airflow_provider_layout.tables.plain.copies.snapshot import Snapshot, registered
from airflow_provider_layout.tables.plain.table import PlainTable, PlainTransaction

_NEVER_DISCARDED = "Nothing was changed, since catching up would undo that. Copy the source's late rows by hand."


@dataclass(frozen=True)
class Backlog:
    manifest: Manifest
    """With all that was learnt."""
    stale: Mapping[str, Listing]
    """The data files that each partition has now, which are all that a catch-up may replace."""
    unregistered: Collection[str]
    tally: Tally
    """The rows that the stale partitions should have."""


def observe(transaction: PlainTransaction, source: Snapshot, manifest: Manifest) -> Backlog:
    target = transaction.target
    digests = {directory: source.digest(directory) for directory in source.listings}
    known = {at: counted for at, counted in manifest.sources.items() if digests.get(at) == counted.digest}
    changed = {at: digest for at, digest in digests.items() if at not in known}
    tally = _tally(source, manifest.shape, changed)
    sources = known | copies.counted(changed, tally.shares)
    expected = copies.expected(sources)
    _require_source(target, source, manifest, expected)

    histories = {name: manifest.partitions.get(name, History()) for name in sorted({*expected, *manifest.partitions})}
    there = {partition.name: partition for partition in registered(target)}
    partitions = {name: there.get(name) or _partition(target, name) for name in histories}
    copy = Snapshot.of(target, list(partitions.values()))
    found = _versions(copy, partitions, there, histories, manifest.shape)

    stale, foreign, undone = {}, [], _emptied_by_restore(transaction)
    for name, version in found.items():
        history, wanted = histories[name], expected.get(name, NO_ROWS)
        if name in undone and version.fingerprint == NO_ROWS:
            history = dataclasses.replace(history, copied=NO_ROWS)
        listing = copy.listings[partitions[name].location]
        # An unregistered directory's files are not ours, and must not become rows.
        is_clear = name in there or not listing.entries
        if version.fingerprint == wanted:
            histories[name] = dataclasses.replace(copies.with_own(history, version), copied=wanted)
        elif is_clear and copies.is_own(history, version.fingerprint):
            histories[name], stale[name] = copies.with_own(history, version), listing
        elif wanted == history.copied:
            histories[name] = dataclasses.replace(history, foreign=version)
            foreign.append(name)
        else:
            cause = f"{name} has changed in {source.target.table.name}, and another writer has changed it here too"
            raise Refused(target.table.name, cause, _NEVER_DISCARDED)
    if foreign:
        outcome = "They are left as they are, and may lack rows of the source."
        transaction.warnings.append(f"Other writers have changed {_some(foreign)}. {outcome}")
    if shrunk := [name for name in stale if expected.get(name, NO_ROWS)[0] < found[name].fingerprint[0]]:
        transaction.warnings.append(f"The source has lost rows of {_some(shrunk)}, so the new table loses them too.")

    rest = _tally(source, manifest.shape, [at for at in known if not stale.keys().isdisjoint(known[at].shares)])
    shares = tuple(share for share in (*tally.shares, *rest.shares) if share.partition in stale)
    if copies.by_partition(shares) != {name: expected[name] for name in stale if name in expected}:
        cause = f"files of {source.target.table.name} that have not changed no longer give the rows that they gave"
        raise Refused(target.table.name, cause, "Run with the settings of the first run, or give into a new name.")
    manifest = dataclasses.replace(manifest, sources=sources, partitions=histories)
    return Backlog(manifest, stale, stale.keys() - there.keys(), Tally(shares, tally.files | rest.files))


def _some(partitions: Sequence[str]) -> str:
    return f"{plural(len(partitions), 'partition')}, such as {partitions[0]}"


def _require_source(target: PlainTable, source: Snapshot, manifest: Manifest, expected: Collection[str]) -> None:
    """Storage that is not mounted looks like a source whose rows were all deleted."""
    name, had_rows = source.target.table.name, {at for at, counted in manifest.sources.items() if counted.shares}
    if had_rows and not expected:
        cause = f"{name} has no rows, so catching up would remove every row"
        raise Refused(target.table.name, cause, "Check the source's storage. If it was retired, stop these runs.")
    if gone := next((partition for partition in source.missing if partition.location in had_rows), None):
        cause = f"{gone.name} of {name} is registered but {gone.location} is gone, so catching up would remove its rows"
        raise Refused(target.table.name, cause, "Check the source's storage. If that is meant, drop that partition.")


def _tally(snapshot: Snapshot, shape: Shape, directories: Collection[str]) -> Tally:
    filled = [directory for directory in directories if snapshot.listings[directory].entries]
    return snapshot.tally(shape, filled) if filled else Tally()


def _partition(target: PlainTable, name: str) -> Partition:
    return Partition(spec=parse_partition_name(name), location=f"{target.table.location}/{name}")


def _versions(
    copy: Snapshot,
    partitions: Mapping[str, Partition],
    there: Collection[str],
    histories: Mapping[str, History],
    shape: Shape,
) -> dict[str, Version]:
    """What readers find in each partition now."""
    digests = {
        name: copies.copy_digest(copy.files([partition.location]) if name in there else ())
        for name, partition in partitions.items()
    }
    known: dict[str, Fingerprint | None] = {name: copies.rows_of(histories[name], digests[name]) for name in partitions}
    unknown = {partitions[name].location for name, rows in known.items() if rows is None}
    read = copies.by_partition(_tally(copy, Shape.of(copy.target.table, shape.time_zone), unknown).shares)
    return {name: Version(digests[name], rows or read.get(name, NO_ROWS)) for name, rows in known.items()}


def _emptied_by_restore(transaction: PlainTransaction) -> set[str]:
    """The partitions that are empty because the catch-up that filled them was undone, and not by anybody's choice."""
    names: set[str] = set()
    for change in dropwhile(lambda change: change.header.operation != RestoreRequest.operation, transaction.changes):
        is_restore = change.header.operation == RestoreRequest.operation and transaction.owns(change)
        for swap in change.committed():
            (names.add if is_restore and not swap.incoming else names.discard)(swap.partition.name)
    return names
