"""Where a rebucket keeps verified work until its commit, so that a later run need not do it again."""

from __future__ import annotations

import contextlib
import secrets
import time
from collections.abc import Mapping
from functools import cache

from airflow_provider_layout.commit import backups, records
from airflow_provider_layout.model.errors import Damaged
from airflow_provider_layout.model.rebucketing import Manifest, StagedGroup, Transition
from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning.footers import digest
from airflow_provider_layout.tables.plain.spool import Spool
from airflow_provider_layout.tables.plain.table import PlainTransaction
from airflow_provider_layout.tables.plain.verification import Stored, Verifier


class StagedWork:
    """The work for one transition of one table. All of it can be done again, so losing it loses nothing."""

    def __init__(self, transaction: PlainTransaction, transition: Transition) -> None:
        self._transaction = transaction
        self._work, table = transaction.work, transaction.target.table
        keys = transition.after.bucket_by if transition.after else ()
        types = [column.type for column in table.columns if column.name in keys]
        types += [str(transition.after)] if transition.after and transition.after.is_hive else []
        # Stored work is found again by this name, so the transition must go on printing as it does.
        self.location = f"{self._work.staged}/{digest(table.created, table.location, str(transition), types)}"
        self._groups: Spool[StagedGroup] = Spool()
        self._confirmed: Spool[File] = Spool()
        for location in backups.manifests(self._work, self.location):
            with contextlib.suppress(Damaged):  # Its work is done again.
                self._note(records.read(self._work, location, Manifest))
        self._unverified = {group.origin for group in self._groups}
        self._damaged: set[str] = set()

    def confirmed(self, directory: str) -> set[File]:
        return set(self._confirmed.get(directory))

    def groups(self, files: Mapping[str, set[File]]) -> dict[str, list[StagedGroup]]:
        """For each directory, the sound groups that are made of its given files alone. No two share an input."""
        found = {directory: self._whole(directory, own) for directory, own in files.items()}
        self._verify([group for groups in found.values() for group in groups if group.origin in self._unverified])
        return {at: [group for group in groups if group.origin not in self._damaged] for at, groups in found.items()}

    def new_place(self, directory: str) -> str:
        return self._work.place(self.location, secrets.randbits(48), directory)

    def add(self, manifest: Manifest) -> None:
        self._note(manifest)
        if manifest != Manifest():
            self._work.make(self.location)
            records.create(self._work, f"{self.location}/{time.time_ns()}.json", manifest)

    def clear(self) -> None:
        """Once the spec has changed, all staged work is for a transition from a spec that the table no longer has."""
        self._work.store.delete_tree(self._work.staged)

    def _whole(self, directory: str, files: set[File]) -> list[StagedGroup]:
        usable, free = [], set(files)
        list_once = cache(self._work.store.files)  # The groups of one batch share a place.
        for group in self._groups.get(directory):
            if free.issuperset(group.inputs) and group.origin not in self._damaged:
                waiting = list_once(group.origin) or {}
                if all(file.was(waiting.get(file.name)) for file in group.outputs):
                    usable.append(group)
                    free.difference_update(group.inputs)
        return usable

    def _verify(self, earlier: list[StagedGroup]) -> None:
        """What an earlier run staged may have lain here for days."""
        self._unverified.difference_update(group.origin for group in earlier)
        checksums = {
            f"{group.origin}/{file.name}": checksum
            for group in earlier
            for file, checksum in zip(group.outputs, group.checksums, strict=False)
            if checksum
        }
        stored = [Stored(group.origin, file, None) for group in earlier for file in group.outputs]
        self._damaged.update(Verifier(self._transaction, checksums).damage(stored))

    def _note(self, manifest: Manifest) -> None:
        for group in manifest.groups:
            self._groups.add(group.directory, [group])
        for confirmed in manifest.confirmed:
            self._confirmed.add(confirmed.directory, confirmed.files)
