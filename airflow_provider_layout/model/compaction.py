"""The request and the report of a compaction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow_provider_layout.model import dialect, values
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.ordering import RowOrder, row_order
from airflow_provider_layout.model.reports import ChangeReport, Note, format_size, plural
from airflow_provider_layout.model.requests import (
    TableRequest,
    argument,
    dry_run_argument,
    settle_time_argument,
    where_argument,
)
from airflow_provider_layout.model.sizes import MB, Band

TARGET_FILE_SIZE = 256 * MB
COMPRESSIONS = ("zstd", "snappy", "gzip", "zlib", "lz4", "uncompressed", "none", "keep")
_LEAST_SIZE_LIMIT = MB // 4
"""The parts of a smaller file could be mostly footers."""


def size_limit(target_file_size: int, max_file_size: int | None = None) -> int:
    """A file above it is split. From twice the target on, each part is well over half of the target."""
    return max_file_size or max(2 * target_file_size, _LEAST_SIZE_LIMIT)


def file_count(value: Any) -> int:
    if values.count(value) < 2:
        raise ValueError("a merge takes 2 files or more")
    return values.count(value)


def compression(value: Any) -> str | None:
    """As in Spark's option, none means uncompressed."""
    name = values.choice(*COMPRESSIONS)(value)
    return {"none": "uncompressed", "keep": None}.get(name, name)


def target_file_size_argument() -> Any:
    return argument(
        values.size, "The size that new files should have. A file under half of it counts as small.", TARGET_FILE_SIZE
    )


def max_file_size_argument() -> Any:
    return argument(values.size, "Split the files that are over this size. Without it, that is twice the target size.")


def min_input_files_argument() -> Any:
    return argument(
        file_count,
        "Merge small files once there are this many, whatever that rewrites. Without it, a file is merged only when"
        " that is worth its bytes.",
    )


def zorder_by_argument() -> Any:
    return argument(
        values.columns,
        "Put each partition in Z-order on these columns, so that filters on any of them can skip files. Large files"
        " are rewritten too.",
    )


def compression_argument() -> Any:
    return argument(
        compression,
        "The codec of new files: zstd, snappy, gzip, zlib, lz4 or uncompressed. No file is rewritten only for its"
        " codec. Without it, or with keep, new files have the codec of the old.",
    )


def cluster_by_argument() -> Any:
    return argument(
        values.columns,
        "Sort each partition by range on these columns, so that filters can skip files. Large files are rewritten too."
        " Put desc after a column to sort it downwards.",
    )


def min_age_argument() -> Any:
    return argument(values.duration, "Do not compact a partition whose newest file is younger than this, such as 2h.")


@dataclass(frozen=True, kw_only=True)
class CompactRequest(TableRequest):
    """Merge a table's small files, and split those that are too large."""

    operation = "compact"

    partitions: tuple[Spec, ...] | None = argument(
        values.partitions,
        "Compact only these partitions. Each is a dict or a name such as dt=2024-01-01/country=RO,"
        " and may leave out columns.",
    )
    where: str | None = where_argument()
    target_file_size: int = target_file_size_argument()
    max_file_size: int | None = max_file_size_argument()
    min_input_files: int | None = min_input_files_argument()
    cluster_by: tuple[str, ...] | None = cluster_by_argument()
    zorder_by: tuple[str, ...] | None = zorder_by_argument()
    compression: str | None = compression_argument()
    read_options: dict[str, str] | None = argument(
        dialect.read_options,
        "For a directory of text files, a dict of the Spark options that it is read with, such as format, header and"
        " multiLine.",
    )
    min_age: timedelta | None = min_age_argument()
    settle_time: timedelta = settle_time_argument()
    max_bytes: int | None = argument(
        values.size, "Rewrite at most this much data, such as 50GB, starting where that removes the most files."
    )
    max_duration: timedelta | None = argument(
        values.duration, "Start no further batch after this long, such as 30min. The first batch always runs."
    )
    dry_run: bool = dry_run_argument()

    def __post_init__(self) -> None:
        row_order(self.cluster_by, self.zorder_by)
        if self.size_limit < self.target_file_size:
            limit, target = format_size(self.size_limit), format_size(self.target_file_size)
            raise ValueError(f"max_file_size is {limit}, which is below the target_file_size of {target}")

    @property
    def size_limit(self) -> int:
        return size_limit(self.target_file_size, self.max_file_size)

    @cached_property
    def order(self) -> RowOrder | None:
        return row_order(self.cluster_by, self.zorder_by)

    @staticmethod
    def within(request: TableRequest) -> CompactRequest:
        """The compaction that another request's arguments of the same names describe, with no budget."""
        names = {field.name for field in fields(CompactRequest)} - {"max_bytes", "max_duration"}
        return CompactRequest(**{name: value for name, value in vars(request).items() if name in names})


@dataclass(frozen=True)
class CompactedPartition:
    partition: str
    files_before: int
    files_after: int
    bytes_rewritten: int


@dataclass(frozen=True)
class Rewrite:
    """How many files one path took, and why."""

    path: str
    """`pyarrow` or `spark`."""
    reason: str
    files: int


def rewrites(groups: Iterable[tuple[str | None, int]]) -> tuple[Rewrite, ...]:
    """From each group's reason for needing Spark, and its number of files."""
    counts: Counter[str | None] = Counter()
    for reason, count in groups:
        counts[reason] += count
    return tuple(
        Rewrite("spark" if reason else "pyarrow", reason or "it reproduces these files", count)
        for reason, count in counts.most_common()
    )


@dataclass(frozen=True, kw_only=True)
class CompactReport(ChangeReport):
    """Files and bytes are those of the partitions in scope. After a dry run, `…_after` are estimates."""

    operation = "compact"

    partitions_in_scope: int = 0
    partitions_compacted: int = 0
    partitions_skipped: int = 0
    partitions_failed: int = 0
    partitions_remaining: int = 0
    """Partitions with work that a budget put off."""
    bytes_remaining: int = 0
    files_left_alone: int = 0
    files_before: int = 0
    files_after: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    bytes_rewritten: int = 0
    rows_rewritten: int = 0
    fenced_seconds: float = 0.0
    """The longest time for which readers of any one partition met the fence."""
    histogram_before: tuple[Band, ...] = ()
    histogram_after: tuple[Band, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()
    compacted: tuple[CompactedPartition, ...] = ()
    skipped: tuple[Note, ...] = ()
    failed: tuple[Note, ...] = ()
    remaining: tuple[Note, ...] = ()
    left_alone: tuple[Note, ...] = ()
    """Files and subdirectories that were not understood or have none to merge with, and stay as they are."""

    @property
    def summary(self) -> str:
        if self.partitions_compacted:
            done = (
                f"{'Would compact' if self.dry_run else 'Compacted'} {plural(self.partitions_compacted, 'partition')}"
                f" of {self.table}: {plural(self.files_before, 'file')} to {self.files_after:,},"
                f" {format_size(self.bytes_rewritten)} rewritten"
            )
        else:
            done = f"Compacted nothing in {self.table} ({plural(self.partitions_in_scope, 'partition')} in scope)"
        others = {
            "skipped": self.partitions_skipped,
            "failed": self.partitions_failed,
            "left for a later run": self.partitions_remaining,
        }
        parts = [done, *(f"{number:,} {what}" for what, number in others.items() if number)]
        parts += [f"{plural(self.files_left_alone, 'file')} left alone"] if self.files_left_alone else []
        parts += [f"recovered {', '.join(self.recovered)} first"] if self.recovered and not self.dry_run else []
        return "; ".join(parts) + "."
