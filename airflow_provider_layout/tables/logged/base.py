"""What a table format that keeps its own log of snapshots is asked. No file of one is ever moved or overwritten."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import ClassVar

from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model.compaction import CompactReport, CompactRequest
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.findings import Finding
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.rebucketing import RebucketReport, RebucketRequest
from airflow_provider_layout.model.reports import Note

CHANGE_ID, OPERATION, TASK = (f"airflow.layout.{key}" for key in ("change-id", "operation", "task"))

Stamp = Mapping[str, str]
"""What this product notes in each snapshot that it commits, under the keys above."""


@dataclass(frozen=True, kw_only=True)
class LiveFile:
    """A data file of one snapshot."""

    location: str
    """As the store spells it."""
    size: int
    added: float
    """Seconds since the epoch."""
    spec: Spec
    """By the names of `table.partition_columns`, each value as Spark prints it."""
    rows: int | None = None
    format: str = "parquet"
    kind: str = ""
    """Files merge only with those of the same partition and kind."""
    obstacle: str | None = None
    """Why it must not be rewritten."""
    alias: str | None = None
    """Its name for the planners, which read from a name how a file was made, if the format chooses the real one."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    id: str
    time: float
    operation: str
    """In the format's own word."""
    is_write: bool
    """Whether it changed rows or the table's definition. True unless it is known not to have."""
    stamp: Stamp = field(default_factory=dict)

    @property
    def change(self) -> str:
        """What the history calls it."""
        return self.stamp.get(CHANGE_ID, self.id)


@dataclass(frozen=True, kw_only=True)
class Expiry:
    expired: tuple[str, ...] = ()
    """The changes or snapshots that can no longer be undone."""
    bytes_freed: int = 0
    kept: tuple[Note, ...] = ()
    warnings: tuple[str, ...] = ()
    needs_spark: str | None = None
    """Why only Spark can carry it out."""


class Conflict(Exception):
    """Another writer committed first, and it is certain that nothing of this commit took effect."""


class LoggedTable(Target, ABC):
    """One table, at the snapshot that `load` last found. Its library's faults are `OSError` or `LayoutError`."""

    title: ClassVar[str]
    """Such as `a Delta table`."""

    def __init__(self, found: Target) -> None:
        super().__init__(found.context, found.table)
        self.load()

    @abstractmethod
    def load(self) -> None:
        """Go to the newest snapshot, and give `table` its format, columns, partition columns and buckets."""

    @abstractmethod
    def files(self) -> Sequence[LiveFile]: ...

    @abstractmethod
    def snapshots(self) -> Iterable[Snapshot]:
        """The current one and its ancestors, newest first and with no gap, as far back as the log goes."""

    @abstractmethod
    def files_before(self, snapshot: Snapshot) -> Sequence[LiveFile] | None:
        """Those of its parent. None if the log no longer has that."""

    @abstractmethod
    def obstacle(self) -> str | None:
        """Why nothing may be committed to it, as a clause such as "it has deletion vectors"."""

    @abstractmethod
    def retention(self) -> timedelta:
        """For how long the table itself wants old snapshots to stay readable."""

    @abstractmethod
    def compact(self, request: CompactRequest) -> CompactReport: ...

    @abstractmethod
    def roll_back(self, snapshot: Snapshot, stamp: Stamp) -> None:
        """Give the table the files that it had before a snapshot, if it is still as loaded, or raise `Conflict`."""

    @abstractmethod
    def expire(self, older_than: timedelta, *, dry_run: bool) -> Expiry:
        """Delete what only snapshots that were replaced so long ago need. It is never less than `retention`."""

    def undo_time(self) -> timedelta:
        """For how long a change can be undone."""
        return max(self.retention(), self.context.settings.keep_backups)

    def advice(self) -> Sequence[Finding]:
        """What the format adds to an inspection."""
        return ()

    def is_rebucket_due(self, request: RebucketRequest) -> bool:
        return True  # `rebucket` says why it cannot be.

    def rebucket(self, request: RebucketRequest) -> RebucketReport:
        cause = f"it is {self.title}, which has no buckets"
        raise Refused(self.table.name, cause, "Compact it with cluster_by or zorder_by, so that filters skip files.")
