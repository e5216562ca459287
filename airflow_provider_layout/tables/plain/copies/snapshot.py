"""The files that a table had at one moment, which are what a copy of it must hold.

A job commits file by file, so Spark's own listing may catch half of a write. A copy that has the rows of these files
and no others has not. Appends may therefore go on while it is made.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property

from airflow_provider_layout.commit.preconditions import foreign_fence
from airflow_provider_layout.model.copies import Shape, Tally, name_of
from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.reports import plural
from airflow_provider_layout.model.rewriting import Listing
from airflow_provider_layout.model.table import Entry, File, Partition, base_name, parent
from airflow_provider_layout.planning import copies, files
from airflow_provider_layout.runners.copier import Selection
from airflow_provider_layout.tables.plain.buckets.survey import require_settled, survey_when_quiet
from airflow_provider_layout.tables.plain.table import PlainTable, PlainTransaction

_RUN_AGAIN = "Nothing was copied. Run again, or pause the table's writers first."


class Snapshot:
    def __init__(self, target: PlainTable, listings: Iterable[Listing]) -> None:
        """Partitions that share a location may each have a listing."""
        self.target, self._reading = target, copies.reading_digest(target.table)
        self.listings: dict[str, Listing] = {}
        """By location, with the data files alone."""
        self._specs: dict[str, list[Spec]] = defaultdict(list)
        for listing in listings:
            _require_readable(target, listing)
            self.listings[listing.partition.location] = Listing(
                listing.partition, (*files.data_files(listing.entries),)
            )
            self._specs[listing.partition.location].append(listing.partition.spec)

    @staticmethod
    def of(target: PlainTable, partitions: Sequence[Partition]) -> Snapshot:
        return Snapshot(target, target.store.each(lambda partition: _listing(target, partition), partitions))

    @staticmethod
    def when_quiet(transaction: PlainTransaction) -> Snapshot:
        """That of the registered partitions, at a moment when no job is writing."""
        target, table = transaction.target, transaction.target.table
        found = survey_when_quiet(transaction, lambda cause: LayoutError(table.name, cause, _RUN_AGAIN), choose=list)
        for note in found.notes.failed:
            raise LayoutError(table.name, f"{note.name}: {note.reason}", _RUN_AGAIN)
        seen, listings = {listing.partition.location: listing.entries for listing in found.chosen}, []
        for partition in registered(target):  # One that has come since may be half of a write, and is left out.
            if partition.location in seen:
                listings.append(Listing(partition, seen[partition.location]))
            elif not target.store.holds(partition.location):
                listings.append(_listing(target, partition))
        require_settled(transaction, listings, only_queries=True)
        snapshot = Snapshot(target, listings)
        transaction.warnings += left_out(target, len(seen.keys() - snapshot.listings.keys()))
        if missing := [partition.name for partition in snapshot.missing if partition.spec]:
            partitions = f"{plural(len(missing), 'partition')} of {table.name}, such as {missing[0]}"
            transaction.warnings.append(f"There is no directory for {partitions}, so the copy has no rows of them.")
        return snapshot

    @cached_property
    def missing(self) -> list[Partition]:
        """Those with no directory, which readers take for empty. So do they if the storage is not mounted."""
        target, empty = self.target, [listing.partition for listing in self.listings.values() if not listing.entries]
        found = target.store.each(lambda partition: target.store_of(partition.location).stat(partition.location), empty)
        return [partition for partition, entry in zip(empty, found, strict=True) if entry is None]

    def files(self, directories: Iterable[str]) -> list[File]:
        return [entry.file for directory in directories for entry in self.listings[directory].entries]

    def digest(self, directory: str) -> str:
        return copies.source_digest(self._reading, map(name_of, self._specs[directory]), self.files([directory]))

    def tally(self, shape: Shape, directories: Collection[str]) -> Tally:
        """What the files in these directories hold."""
        tally = self.target.engine.copier.tally(self.selection(directories), shape)
        self.require_unchanged(directories)
        return tally

    def selection(self, directories: Collection[str]) -> Selection:
        target, names = self.target, {at: {file.name for file in self.files([at])} for at in directories}
        canonical = cache(lambda directory: _canonical(target, directory))
        now = cache(lambda: {partition.location for partition in registered(target)})
        there = cache(lambda at: {entry.name for entry in target.store_of(at).scan_if_there(at)})

        def directory_of(location: str) -> str | None:
            directory, name = canonical(parent(location)) if location else "", base_name(location)
            if name in names.get(directory, ()):
                return directory
            # Rows are passed over only if their file is shown to be another one, and not just spelled otherwise.
            if (directory in self.listings or directory in now()) and name in there(directory):
                return None
            cause = f"Spark read rows from {location or 'its cache'}, which is no file of a partition's directory"
            raise LayoutError(target.table.name, cause, _RUN_AGAIN if location else "Run UNCACHE TABLE first.")

        specs = None if len(names) == len(self.listings) else [spec for at in names for spec in self._specs[at]]
        return Selection(target.table, [self.listings[at] for at in sorted(names)], specs, directory_of)

    def require_unchanged(self, directories: Collection[str]) -> None:
        """Files may have been added. If any has gone, nothing can show what was read."""
        target, before = self.target, [self.listings[directory] for directory in directories]
        after = target.store.each(lambda listing: _listing(target, listing.partition), before)
        for old, new in zip(before, after, strict=True):
            if gone := {entry.file for entry in old.entries} - {entry.file for entry in new.entries}:
                file = f"{old.partition.location}/{gone.pop().name}"
                raise LayoutError(target.table.name, f"{file} was overwritten or deleted meanwhile", _RUN_AGAIN)
        # Readers pass over the files of a partition that has been dropped, even where they stay.
        now = {partition.location for partition in registered(target)}
        if gone_at := next((at for at in before if at.entries and at.partition.location not in now), None):
            raise LayoutError(target.table.name, f"{gone_at.partition.name} was dropped meanwhile", _RUN_AGAIN)


def registered(target: PlainTable) -> list[Partition]:
    """Unlike `partitions`, with each of those that share a location."""
    if not target.table.tracks_partitions:
        return target.partitions()
    found = target.catalog.partitions(target.table)
    return [dataclasses.replace(each, location=_canonical(target, each.location)) for each in found]


def left_out(target: PlainTable, unregistered: int) -> list[str]:
    """The warning, if there is one."""
    partitions, repair = plural(unregistered, "unregistered partition"), target.command("repair")
    return [f"The copy leaves out {partitions}, which `{repair}` would register."] if unregistered else []


def _canonical(target: PlainTable, location: str) -> str:
    store = target.store_of(location := target.store.canonical(location))
    return location if store is target.store else store.canonical(location)


def _listing(target: PlainTable, partition: Partition) -> Listing:
    return Listing(partition, target.store_of(partition.location).list_if_there(partition.location))


def _require_readable(target: PlainTable, listing: Listing) -> None:
    directory = listing.partition.location
    if reason := foreign_fence(directory, listing.entries):
        raise LayoutError(target.table.name, f"{listing.partition.name}: {reason}", _RUN_AGAIN)

    def holds_data(entry: Entry) -> bool:
        below = target.store_of(directory).walk(f"{directory}/{entry.name}")
        return any(files.is_visible(at[len(directory) + 1 :]) and not found.is_directory for at, found in below)

    visible = (entry for entry in listing.entries if entry.is_directory and not files.is_hidden(entry.name))
    if nested := next(filter(holds_data, visible), None):
        cause = f"{directory}/{nested.name} holds files, which some readers take for rows and some do not"
        raise Refused(target.table.name, cause, "Nothing was copied. Move them up into the partition, or away.")
