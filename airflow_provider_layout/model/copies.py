"""How a copy of a table is laid out, what goes into it, and what is stored about it."""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow_provider_layout.model.names import Spec, partition_name
from airflow_provider_layout.model.table import BucketSpec, Column, Table

SOURCE = "airflow.layout.source"
"""A property of every copy and draft, which names the table that it was made from."""
COPY_ID = "airflow.layout.copy"
"""A property of a table that `repartition` made, which names its manifest."""

Fingerprint = tuple[int, ...]
"""Equal for the same rows in any order. The first figure counts them, and those of two sets of rows add up."""
NO_ROWS: Fingerprint = (0, 0, 0, 0)


@dataclass(frozen=True)
class PartitionColumn:
    name: str
    expression: str | None = None
    """None for one of the source's own columns."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    partition_by: tuple[PartitionColumn, ...]
    format: str
    buckets: BucketSpec | None = None
    time_zone: str | None = None
    """The one in which a copy that is kept up to date reads text and evaluates expressions, in every run."""

    @staticmethod
    def of(table: Table, time_zone: str | None = None) -> Shape:
        columns = tuple(PartitionColumn(column.name) for column in table.partition_columns)
        return Shape(partition_by=columns, format=str(table.format), buckets=table.buckets, time_zone=time_zone)


@dataclass(frozen=True, kw_only=True)
class Share:
    """The rows of one of the source's directories that belong in one partition of the copy."""

    directory: str
    spec: Spec
    key: int
    """What the copier knows that partition by."""
    fingerprint: Fingerprint

    @property
    def partition(self) -> str:
        return name_of(self.spec)

    @property
    def rows(self) -> int:
        return self.fingerprint[0]


@dataclass(frozen=True)
class Tally:
    """What a reading of some files found."""

    shares: tuple[Share, ...] = ()
    files: dict[int, str] = field(default_factory=dict)
    """The directory of each file that has rows, by what the copier knows the file by."""


@dataclass(frozen=True)
class Counted:
    """One of the source's directories, as it was last read."""

    digest: str
    shares: dict[str, Fingerprint]
    """By the copy's partitions."""


@dataclass(frozen=True)
class Version:
    """Files that a partition of the copy has had, or was about to get."""

    digest: str
    fingerprint: Fingerprint


@dataclass(frozen=True, kw_only=True)
class History:
    """What is known of one partition of the copy."""

    own: tuple[Version, ...] = ()
    """Those that hold only what was copied, newest last."""
    foreign: Version | None = None
    """The last one that was found to hold other rows."""
    copied: Fingerprint = NO_ROWS
    """The rows that it was last seen to be up to date with."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """It says what files hold, and never which are in place, so that no kill or restore makes it untrue."""

    copy_id: str
    source_created: int | None
    columns: tuple[Column, ...]
    """The source's, partition columns too."""
    shape: Shape
    sources: dict[str, Counted] = field(default_factory=dict)
    partitions: dict[str, History] = field(default_factory=dict)


def name_of(spec: Spec) -> str:
    """As `Partition.name`."""
    return partition_name(spec) or "(whole table)"
