"""Finds jobs that are writing to a table, by their committers' staging directories or by their files' names."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Sequence
from datetime import timedelta

from airflow_provider_layout.model.table import Entry, Partition, is_within, parent
from airflow_provider_layout.planning.settling import Unsettled, maybe_open, unsettled
from airflow_provider_layout.stores import Store

_STAGING = (
    "_temporary",
    ".spark-staging-",
    ".hive-staging",
    ".staging_",
    "_impala_insert_staging",
    "__magic",
    "_tmp.",
    "_SCRATCH",
)

STALE_SECONDS = 6 * 3600
"""A crashed job leaves its staging behind. One untouched for this long no longer holds maintenance up."""


class Writers:
    """What is being written under one root, as of the first time that each directory is asked about."""

    def __init__(self, store: Store, root: str, settle_time: timedelta = timedelta(0)) -> None:
        self._store = store
        self._root = root
        self._settle_time = settle_time
        self._seen: dict[str, dict[str, set[str]]] = {}
        self._lock = threading.Lock()

    def objection(self, partition: Partition, entries: Sequence[Entry], *, to_any_file: bool = False) -> str | None:
        """Why no file of a partition may move now or, with `to_any_file`, why some may not."""
        if staging := self.writing_to(partition.location, entries):
            return f"it is being written ({staging})"
        found = self.unsettled(entries)
        return found.reason if found and (to_any_file or found.holds_up(partition)) else None

    def may_replace(self, partition: Partition) -> str | None:
        """Why not even a fence may enter a partition: a job that stages above it may be committing an overwrite.

        Such a job deletes the directory and renames its own to that name. If anything has entered meanwhile, the rename
        fails on an object store, and elsewhere puts the job's rows in a subdirectory, where Spark does not read them.
        """
        return self.objection(partition, ())

    def unsettled(self, entries: Iterable[Entry]) -> Unsettled | None:
        return unsettled(entries, self._settle_time, time.time())

    def maybe_open(self, entries: Iterable[Entry]) -> Unsettled | None:
        return maybe_open(entries, self._settle_time, time.time())

    def writing_to(self, directory: str, entries: Iterable[Entry]) -> str | None:
        """The live staging directory that may be meant for `directory`, whose listing is `entries`."""
        if own := self._live(directory, entries):
            return next(iter(own))
        # Jobs stage in the table's root, also for a partition at a custom location.
        inside = is_within(directory, self._root)
        above = parent(directory) if inside else self._root
        while is_within(above, self._root):
            with self._lock:
                if above not in self._seen:
                    self._seen[above] = self._live(above, self._store.scan_if_there(above, _STAGING))
            for staging, partitions in self._seen[above].items():
                # Until a job has opened its first file, it may be about to write anywhere.
                if not partitions or not inside or directory[len(above) + 1 :] in partitions:
                    return staging
            above = parent(above)
        return None

    def _live(self, directory: str, entries: Iterable[Entry]) -> dict[str, set[str]]:
        """Each live staging directory in a listing, with the partitions that it holds files for."""
        live = {}
        for entry in entries:
            if entry.is_directory and entry.name.startswith(_STAGING):
                staging = f"{directory}/{entry.name}"
                entry = self._store.stat(staging) or entry  # An object store's listing has no time for it.
                below = dict(self._store.walk(staging))
                if entry.name == "_impala_insert_staging" and not below:
                    continue  # Impala keeps it between jobs.
                if time.time() - max(item.modified for item in (entry, *below.values())) < STALE_SECONDS:
                    paths = (path[len(staging) :].split("/") for path, item in below.items() if item.is_directory)
                    live[staging] = {"/".join(part for part in path if "=" in part) for path in paths} - {""}
        return live
