"""An Iceberg table as one metadata file describes it, and its files as its manifests list them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from airflow_provider_layout.model.ordering import RowOrder
from airflow_provider_layout.model.table import ICEBERG_HASH, BucketSpec, Column

MAIN = "main"
DATA_PATHS = ("write.data.path", "write.object-storage.path", "write.folder-storage.path")
DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)


@dataclass(frozen=True)
class PartitionField:
    id: int
    name: str
    transform: str
    source: Column
    """With Iceberg's name for its type."""

    @property
    def num_buckets(self) -> int | None:
        match = re.fullmatch(r"bucket\[(\d+)\]", self.transform)
        return int(match[1]) if match else None


@dataclass(frozen=True)
class Snapshot:
    id: int
    parent: int | None
    time: float
    summary: Mapping[str, str]
    manifest_list: str | None


@dataclass(frozen=True)
class Ref:
    """A branch or a tag, with the retention that it has of its own, in seconds."""

    snapshot: int
    is_branch: bool
    max_age: float | None = None
    max_snapshot_age: float | None = None
    min_snapshots: int | None = None


@dataclass(frozen=True, kw_only=True)
class Metadata:
    version: int
    location: str
    columns: tuple[Column, ...]
    """Those at the top level, with Iceberg's names for their types."""
    has_identifier: bool
    specs: Mapping[int, tuple[PartitionField, ...]]
    spec_id: int
    sort_orders: Mapping[int, tuple[str, ...]]
    sort_order_id: int
    snapshots: Mapping[int, Snapshot]
    log: tuple[tuple[float, int], ...]
    """When each snapshot became the current one, oldest first."""
    refs: Mapping[str, Ref]
    properties: Mapping[str, str] = field(repr=False)

    @property
    def current(self) -> Snapshot | None:
        return self.snapshots[self.refs[MAIN].snapshot] if MAIN in self.refs else None

    @property
    def spec(self) -> tuple[PartitionField, ...]:
        return self.specs[self.spec_id]

    @property
    def sort_order(self) -> tuple[str, ...]:
        return self.sort_orders.get(self.sort_order_id, ())

    @cached_property
    def bucket_field(self) -> PartitionField | None:
        """Several bucket transforms in one spec are no `BucketSpec`, and count as partition fields."""
        found = [item for item in self.spec if item.num_buckets]
        return found[0] if len(found) == 1 else None

    @property
    def buckets(self) -> BucketSpec | None:
        found = self.bucket_field
        return self.buckets_of(found) if found else None

    @property
    def data_path(self) -> str:
        """Where its writers put new files."""
        return next(filter(None, map(self.properties.get, DATA_PATHS)), f"{self.location}/data").rstrip("/")

    def buckets_of(self, item: PartitionField) -> BucketSpec:
        return BucketSpec(item.num_buckets or 0, (item.source.name,), self.sort_order, ICEBERG_HASH)

    def ancestors(self, snapshot: int | None) -> Iterator[Snapshot]:
        """It and those before it, for as far as they have not expired."""
        while snapshot is not None and (found := self.snapshots.get(snapshot)):
            yield found
            snapshot = found.parent


@dataclass(frozen=True, slots=True)
class ContentFile:
    """A data file or a delete file of one snapshot."""

    location: str
    content: int
    size: int
    rows: int
    spec_id: int
    partition: tuple[object, ...]
    """For each field of its spec, the value as it is stored: a date as days, and a time as microseconds."""
    added_by: int | None


@dataclass(frozen=True)
class Group:
    """Data files of one spec that are rewritten together."""

    partition: str
    files: tuple[ContentFile, ...]
    spec_id: int
    """That of the new files."""
    outputs: int
    """How many files are expected."""

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


@dataclass(frozen=True, kw_only=True)
class Writing:
    """How the new files of one change are written and committed."""

    target_file_size: int
    max_file_size: int
    summary: Mapping[str, str]
    """What each of its snapshots notes."""
    order: RowOrder | None = None
    """None for the table's own, if it has one."""
    properties: Mapping[str, str] = field(default_factory=dict)
    """Table properties that hold for these files only."""


@dataclass(frozen=True)
class Outcome:
    """What became of a group. Unless it has `sizes`, its files are as they were."""

    group: Group
    sizes: tuple[int, ...] | None = None
    rows: int = 0
    conflict: str | None = None
    failure: str | None = None

    @property
    def reason(self) -> str:
        """Why its files are as they were."""
        return self.failure or f"another writer came first: {self.conflict}"
