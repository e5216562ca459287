"""The request and the report of an inspection."""

from __future__ import annotations

from dataclasses import MISSING, dataclass

from airflow_provider_layout.model import compaction, values
from airflow_provider_layout.model.findings import Finding, Severity, passes
from airflow_provider_layout.model.reports import Note, Report, format_size, plural
from airflow_provider_layout.model.requests import TableRequest, argument, where_argument
from airflow_provider_layout.model.sizes import Band, Spread
from airflow_provider_layout.model.table import BucketSpec

MAX_TABLES = 1000
"""How many tables one report describes. At about 1 KB each, it still suits an XCom."""
MAX_BARS = 64


@dataclass(frozen=True, kw_only=True)
class InspectRequest(TableRequest):
    """Describe the layout of a table, or of every table of a database, and say what would improve it."""

    operation = "inspect"
    needs_executors = False

    table: str = argument(
        values.table, "The table's name, a directory's URI, or a whole database, written as db or db.*.", MISSING
    )
    where: str | None = where_argument()
    target_file_size: int = compaction.target_file_size_argument()
    max_file_size: int | None = compaction.max_file_size_argument()
    min_input_files: int | None = compaction.min_input_files_argument()

    def __post_init__(self) -> None:
        compaction.CompactRequest.within(self)


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A table's layout at one time. Files and partitions are those in scope."""

    table: str
    location: str
    format: str | None = None
    partition_columns: tuple[str, ...] = ()
    buckets: BucketSpec | None = None
    where: str | None = None
    partitions: int = 0
    files: int = 0
    bytes: int = 0
    small_files: int = 0
    """Those under half of the target size."""
    large_files: int = 0
    """Those above `max_file_size`."""
    excess_files: int = 0
    """How many fewer there would be after a compaction's merges. Footers are read until two files show one."""
    histogram: tuple[Band, ...] = ()
    partition_sizes: Spread | None = None
    row_group_sizes: Spread | None = None
    """The bytes of the largest file of some partitions, each over its number of row groups, or of stripes."""
    footers_read: int = 0
    bucket_bytes: tuple[int, ...] = ()
    """By bucket id. Past `MAX_BARS` buckets, each number is the largest of a run of neighbours."""
    skew: float | None = None
    """The largest bucket over the mean, in bytes."""
    partitions_unregistered: int = 0
    partitions_missing: int = 0
    partitions_expired: int = 0
    """Unregistered directories that are past retention. `partitions_unregistered` leaves them out."""
    retention: str | None = None
    """The one that maintenance last applied."""
    backups: int = 0
    backup_bytes: int = 0
    fences: int = 0
    unfinished: tuple[Note, ...] = ()
    """Each change that is running, dead or unresolved, by its id, with the way out."""
    advice: tuple[Finding, ...] = ()
    """The gravest first."""

    @property
    def is_in_need(self) -> bool:
        return not passes(self.advice)

    @property
    def need(self) -> tuple[int, int]:
        """Sorts the worst table first: by its gravest advice, then by the files that a compaction would remove."""
        ranks = list(Severity)
        return min((ranks.index(item.severity) for item in self.advice), default=len(ranks)), -self.excess_files


@dataclass(frozen=True, kw_only=True)
class InspectReport(Report):
    operation = "inspect"

    table: str
    tables_inspected: int = 0
    tables_in_need: int = 0
    """Those with advice that is more than a note."""
    tables: tuple[Profile, ...] = ()
    """The worst first."""
    skipped: tuple[Note, ...] = ()
    """Views, and tables of a format that has its own maintenance."""
    failed: tuple[Note, ...] = ()

    @property
    def summary(self) -> str:
        if self.tables_inspected != 1 or self.skipped or self.failed:
            return f"{self.tables_in_need:,} of {plural(self.tables_inspected, 'table')} in {self.table} need work."
        found = self.tables[0]
        verdict = f"{found.advice[0].cause[:1].upper()}{found.advice[0].cause[1:]}" if self.tables_in_need else None
        return (
            f"{found.table} has {plural(found.files, 'file')}, {format_size(found.bytes)},"
            f" in {plural(found.partitions, 'partition')}. {verdict or 'It needs no work'}."
        )
