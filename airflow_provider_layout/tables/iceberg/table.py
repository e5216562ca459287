"""An Iceberg table that a metastore names."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cache
from itertools import takewhile

from airflow_provider_layout.catalogs.iceberg.base import CHANGES_NEED_SPARK, Version
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model import iceberg
from airflow_provider_layout.model.compaction import CompactReport, CompactRequest
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.findings import Finding
from airflow_provider_layout.model.iceberg import DATA, ContentFile, Metadata
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.rebucketing import RebucketReport, RebucketRequest
from airflow_provider_layout.model.reports import Note, plural
from airflow_provider_layout.model.table import base_name, is_within, parent
from airflow_provider_layout.planning.formats import ICEBERG
from airflow_provider_layout.planning.iceberg import advice, buckets, expiry, partitions, writing
from airflow_provider_layout.tables.iceberg import compacting, rebucketing
from airflow_provider_layout.tables.logged.base import (
    CHANGE_ID,
    OPERATION,
    Conflict,
    Expiry,
    LiveFile,
    LoggedTable,
    Snapshot,
    Stamp,
)

_IMPORTED = "it is outside the table's directories, so it may also be another table's, and an expiry would delete it"


class IcebergTable(LoggedTable):
    title = ICEBERG

    def __init__(self, found: Target) -> None:
        self._version: Version | None = None
        self._listed: tuple[int, list[ContentFile], list[LiveFile]] | None = None
        super().__init__(found)

    @property
    def version(self) -> Version:
        assert self._version
        return self._version

    @property
    def metadata(self) -> Metadata:
        return self.version.metadata

    def load(self) -> None:
        before = self._version and self.metadata.spec
        self._version = self._version.latest() if self._version else self.engine.iceberg(self.table)
        if before != self.metadata.spec:
            self._listed = None
        self.table = dataclasses.replace(
            self.table,
            format="iceberg",
            columns=partitions.data_columns(self.metadata),
            partition_columns=partitions.partition_columns(self.metadata),
            buckets=self.metadata.buckets,
            hive_serde=False,
            tracks_partitions=False,
        )

    def refresh(self) -> None:
        """The session's catalog has made each commit itself, so it has nothing stale."""

    def contents(self) -> Sequence[ContentFile]:
        """The data files and delete files, under Iceberg's own spelling of their locations."""
        return self._listing()[0]

    def files(self) -> Sequence[LiveFile]:
        return self._listing()[1]

    def data_files(self) -> Iterable[tuple[LiveFile, ContentFile]]:
        return zip(self.files(), (file for file in self.contents() if file.content == DATA), strict=True)

    def snapshots(self) -> Sequence[Snapshot]:
        current = self.metadata.current
        return [_as_logged(found) for found in self.metadata.ancestors(current.id if current else None)]

    def files_before(self, snapshot: Snapshot) -> Sequence[LiveFile] | None:
        found = self._parent(snapshot)
        return self._live(self.version.files(found)) if found else None

    def obstacle(self) -> str | None:
        return None

    def retention(self) -> timedelta:
        return timedelta(seconds=expiry.own_retention(self.metadata))

    def advice(self) -> Sequence[Finding]:
        return list(advice.advise(self.table.name, self.metadata, self.contents(), self.context.command))

    def compact(self, request: CompactRequest) -> CompactReport:
        return compacting.compact(self, request)

    def is_rebucket_due(self, request: RebucketRequest) -> bool:
        try:
            return rebucketing.plan(self, request).way != "none"
        except Refused:
            return True  # The step says what is wrong.

    def rebucket(self, request: RebucketRequest) -> RebucketReport:
        return rebucketing.rebucket(self, request)

    def roll_back(self, snapshot: Snapshot, stamp: Stamp) -> None:
        """It makes no snapshot, so there is nothing to stamp."""
        found = self._parent(snapshot)
        assert found
        spec_id, order_id = buckets.layout_before(self.table.name, self.metadata, snapshot.stamp)
        if spec_id != self.metadata.spec_id:
            buckets.require_evolvable(self.table.name, self.metadata, self.contents())
        if not self.version.editor().roll_back(found.id, spec_id, order_id):
            raise Conflict

    def expire(self, older_than: timedelta, *, dry_run: bool) -> Expiry:
        metadata, now = self.metadata, time.time()
        cutoff = expiry.cutoff(metadata, older_than.total_seconds(), now)
        if not (due := expiry.due(metadata, cutoff, now)):
            return Expiry()
        if reason := self._reason_to_keep(due, now - older_than.total_seconds()):
            return Expiry(kept=(Note(plural(len(due), "snapshot"), reason),))
        if reason := expiry.needed_by_writer(metadata, due):
            warning = f"Nothing expires, since {reason}. If that job is over, run Iceberg's expire_snapshots once."
            return Expiry(kept=(Note(plural(len(due), "snapshot"), reason),), warnings=(warning,))
        if not dry_run:
            self.version.editor().expire(cutoff)
            self.load()
            due = metadata.snapshots.keys() - self.metadata.snapshots.keys()
        changes = {found.parent: found.summary.get(CHANGE_ID) for found in metadata.snapshots.values()}
        names = (changes.get(found) or str(found) for found in metadata.snapshots if found in due)
        return Expiry(
            expired=tuple(dict.fromkeys(names)),
            bytes_freed=expiry.bytes_held(metadata, due),
            needs_spark=CHANGES_NEED_SPARK,
        )

    def _reason_to_keep(self, due: set[int], since: float) -> str | None:
        if self.metadata.properties.get("gc.enabled", "true").lower() != "true":
            return "gc.enabled is off, which says that other tables may share its files"
        for found in takewhile(lambda found: CHANGE_ID in found.stamp or not found.is_write, self.snapshots()):
            is_undoable = CHANGE_ID in found.stamp and found.time >= since
            if is_undoable and self.metadata.snapshots[int(found.id)].parent in due:
                return f"the main branch's own retention would also take the backup of {found.change}"
        if imported := self._imported_among(due):
            return f"it would delete {imported}, which may be another table's; Iceberg's expire_snapshots does that"
        return None

    def _imported_among(self, snapshots: set[int]) -> str | None:
        """A file that one of these snapshots has from elsewhere, and the current one has not."""
        metadata = self.metadata
        if "schema.name-mapping.default" not in metadata.properties:  # Whatever imports files sets it.
            return None
        current = {file.location for file in self.files()}
        for found in expiry.last_holders(metadata, snapshots):
            for file in self._live(self.version.files(found)):
                if file.obstacle == _IMPORTED and file.location not in current:
                    return file.location
        return None

    def _parent(self, snapshot: Snapshot) -> iceberg.Snapshot | None:
        found = self.metadata.snapshots[int(snapshot.id)].parent
        return None if found is None else self.metadata.snapshots.get(found)

    def _listing(self) -> tuple[Sequence[ContentFile], Sequence[LiveFile]]:
        if not (current := self.metadata.current):
            return (), ()
        if not self._listed or self._listed[0] != current.id:
            contents = self.version.files(current)
            self._listed = current.id, contents, self._live(contents)
        return self._listed[1:]

    def _live(self, contents: Sequence[ContentFile]) -> list[LiveFile]:
        """Their formats do not matter, since Iceberg rewrites all of them into the table's."""
        metadata, data = self.metadata, [file for file in contents if file.content == DATA]
        counts = Counter(file.location for file in data)
        times: dict[int | None, float] = {key: found.time for key, found in metadata.snapshots.items()}

        @cache
        def spelled(directory: str) -> str:
            return self.store.canonical(self.store.respelled(directory))

        @cache
        def is_own(directory: str) -> bool:
            return any(is_within(spelled(directory), spelled(own)) for own in (metadata.location, metadata.data_path))

        def obstacle(location: str) -> str | None:
            if not is_own(parent(location)):
                return _IMPORTED
            return "the table lists it more than once" if counts[location] > 1 else None

        @cache
        def spec_of(spec_id: int, partition: tuple[object, ...]) -> Spec:
            return partitions.spec_of(metadata, spec_id, partition)

        return [
            LiveFile(
                location=f"{spelled(parent(file.location))}/{base_name(file.location)}",
                size=file.size,
                added=times.get(file.added_by, 0.0),
                spec=spec_of(file.spec_id, file.partition),
                rows=file.rows,
                kind=repr((file.spec_id, file.partition)),
                obstacle=obstacle(file.location),
                alias=writing.alias(metadata, file, number),
            )
            for number, file in enumerate(data)
        ]


def _as_logged(found: iceberg.Snapshot) -> Snapshot:
    operation, stamp = found.summary.get("operation", "write"), found.summary
    return Snapshot(
        id=str(found.id),
        time=found.time,
        operation=operation,
        is_write=operation != "replace" or stamp.get(OPERATION) == RebucketRequest.operation,
        stamp={key: value for key, value in stamp.items() if key.startswith("airflow.layout.")},
    )
