"""The place beside a table where its journal, lease, staging and backups live."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

from airflow_provider_layout.model.errors import Refused, describe
from airflow_provider_layout.model.table import Table, base_name, is_within, parent
from airflow_provider_layout.stores import Store

_ASK = "Give work_dir: a directory on the same file system that this user can write to, outside the table."
_FENCE_TEXT = """\
This is not a data file. airflow-provider-layout is changing the files of this directory, and this fence makes readers
fail rather than read some rows twice or not at all. It is normally gone within seconds. Do not delete it.

Change:  {change}
Journal: {journal}

If it stays, the run has died. The next run mends that, or run:

    {command}
"""


@dataclass(frozen=True)
class WorkDir:
    store: Store
    table: Table
    root: str
    """The table's root, also when the path of one of its partitions was given."""
    location: str
    recover_command: str

    @classmethod
    def of(cls, store: Store, table: Table, work_dir: str | None, recover_command: str) -> WorkDir:
        root = table.location
        while "=" in base_name(root) and not store.is_root(root):
            root = parent(root)
        if work_dir is None:
            if store.is_root(root):
                raise Refused(table.name, "it is at the root of its file system, with no place beside it", _ASK)
            return cls(store, table, root, f"{parent(root)}/_layout/{base_name(root)}", recover_command)
        base = store.canonical(store.respelled(work_dir))
        if not store.holds(base):
            raise Refused(table.name, f"work_dir {base} is on another file system", _ASK)
        if is_within(base, root):
            raise Refused(table.name, f"work_dir {base} is inside the table, where an overwrite would delete it", _ASK)
        # One work_dir may serve tables whose directories have the same name.
        places = {
            spelling: f"{base}/{base_name(root)}-{hashlib.sha256(spelling.encode()).hexdigest()[:8]}"
            for spelling in store.spellings(root)
        }
        # All spellings share the first one's place. Earlier releases gave each its own, and one in use stays in use.
        first, *others = places.values()
        candidates = dict.fromkeys([places[root], first, *others]) if others else {}
        location = next((place for place in candidates if store.stat(f"{place}/journal")), first)
        return cls(store, table, root, location, recover_command)

    @property
    def journal(self) -> str:
        return f"{self.location}/journal"

    @property
    def lease(self) -> str:
        return f"{self.location}/lease"

    @property
    def staged(self) -> str:
        """Where rebuckets keep staged files from one run to the next."""
        return f"{self.location}/staged"

    def staging(self, change_id: str) -> str:
        return f"{self.location}/staging/{change_id}"

    def backup(self, change_id: str) -> str:
        return f"{self.location}/backup/{change_id}"

    def fence_drafts(self, change_id: str) -> str:
        return f"{self.staging(change_id)}/fences"

    def fence_text(self, change_id: str) -> str:
        return _FENCE_TEXT.format(change=change_id, journal=self.journal, command=self.recover_command)

    def exists(self) -> bool:
        return self.store.stat(self.journal) is not None

    def prepare(self) -> None:
        """Create it, or say before any work why it cannot serve."""
        store, shared = self.store, parent(self.location)
        try:
            if obstacle := store.obstacle(inside := self._nearest(self.root), inside):  # No work_dir would help.
                raise Refused(self.table.name, obstacle, "Remove that cause, or keep the table on another store.")
            if obstacle := self.obstacle(self.root):
                raise Refused(self.table.name, f"files cannot be moved between it and {shared}: {obstacle}", _ASK)
            store.make_directory(shared, like=parent(shared))
            for part in ("", "/lease", "/staging", "/backup", "/journal"):
                store.make_directory(self.location + part, like=self._nearest(self.root))
            if not self.exists() and not store.creates_atomically(self.location):
                cause = "its store ignores the condition on a conditional write, so two runs could not be kept apart"
                raise Refused(
                    self.table.name,
                    cause,
                    "Use a store, or a release of it, that honours If-None-Match.",
                )
        except (PermissionError, FileNotFoundError, NotADirectoryError) as error:
            cause = f"its work directory {self.location} cannot be made: {describe(error)}"
            raise Refused(self.table.name, cause, _ASK) from error

    def obstacle(self, directory: str) -> str | None:
        """Why files cannot be moved between a directory and here."""
        return self.store.obstacle(self._nearest(self.location), self._nearest(directory))

    def place(self, area: str, number: int, directory: str) -> str:
        """Where in a change's staging or backup the files of one swap go."""
        below = directory[len(self.root) :] if is_within(directory, self.root) else "/" + base_name(directory)
        return f"{area}/{number}{below}"

    def staging_place(self, change_id: str, number: int, directory: str) -> str:
        """As `place`, with one level less where both would have the same access. Each is costly to make and remove."""
        if self.store.has_directories and parent(directory) == self.root and self._is_open_to_root:
            return f"{self.staging(change_id)}/{number}"
        return self.place(self.staging(change_id), number, directory)

    def make(self, location: str, directory: str | None = None) -> None:
        """Create a directory in here. Each level is as closed as the level of `directory` that it mirrors."""
        if self.store.has_directories and self.store.stat(location) is None:
            # `backup/<change>/<swap>` has a depth of 3, and the levels below it are the partition's own.
            depth = location[len(self.location) :].count("/")
            self.make(parent(location), directory and (parent(directory) if depth > 3 else None))
            like = self.root if directory is None else directory if depth > 3 else self._gate(directory)
            self.store.make_directory(location, like=self._nearest(like))

    @cached_property
    def _is_open_to_root(self) -> bool:
        """Whether no closed directory guards the root's entries, unless it guards this work directory too."""
        return self._gate(below := f"{self.root}/_") == below

    def _gate(self, directory: str) -> str:
        """The closed directory that guards `directory` and not this work directory, or else `directory` itself."""
        above = directory
        while self.store.holds(above) and not is_within(self.location, above):
            if (entry := self.store.stat(above)) and entry.is_closed:
                return above
            above = parent(above)
        return directory

    def _nearest(self, directory: str) -> str:
        while self.store.has_directories and not self.store.is_root(directory) and self.store.stat(directory) is None:
            directory = parent(directory)
        return directory
