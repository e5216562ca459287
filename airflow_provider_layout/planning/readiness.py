"""Whether a partition, as it was observed, is ready to be read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from airflow_provider_layout.model.compaction import TARGET_FILE_SIZE
from airflow_provider_layout.model.findings import Finding, Severity, gravest_first
from airflow_provider_layout.model.names import Spec, partition_name
from airflow_provider_layout.model.readiness import CheckPartitionsRequest, PartitionState
from airflow_provider_layout.model.reports import format_size, format_time, plural
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.planning import placement
from airflow_provider_layout.planning.files import is_fence
from airflow_provider_layout.planning.placement import Command, DataFile

SMALL = TARGET_FILE_SIZE // 2
"""What compaction calls small, by default."""

# A job with no rows still writes a file, which holds only the schema. None is this large.
_SURELY_HAS_ROWS = 4 * 2**20


@dataclass(frozen=True)
class ObservedPartition:
    name: str
    files: tuple[DataFile, ...]
    has_rows: bool = False
    has_success_file: bool = False
    unreadable: str | None = None

    @property
    def fenced(self) -> bool:
        return any(is_fence(file.name) for file in self.files)

    @property
    def surely_has_rows(self) -> bool:
        return any(file.size > _SURELY_HAS_ROWS for file in self.files)

    @property
    def small_files(self) -> int:
        return sum(file.size < SMALL for file in self.files)

    @property
    def modified(self) -> float:
        return max(file.modified_ms for file in self.files) / 1000


def judge(
    table: Table,
    partitions: Sequence[ObservedPartition],
    unregistered: Sequence[Spec],
    request: CheckPartitionsRequest,
    now: float,
    command: Command,
) -> tuple[list[Finding], list[PartitionState]]:
    """The findings, gravest first, and the state of each registered partition, those that are not ready first."""
    rebucketing = placement.unfinished(table, (), command)
    findings = [*rebucketing, *(_unregistered(table, spec, request.where, command) for spec in unregistered)]
    if len(partitions) < (request.min_partitions or 0):
        cause = f"only {len(partitions):,} of min_partitions={request.min_partitions} are registered"
        findings.append(_unready(table, "too_few", cause, "Wait for the jobs that write the others."))
    if rebucketing:
        return findings, [_state(partition, ready=False) for partition in partitions]
    states = []
    for partition in partitions:
        objections = list(_objections(table, partition, request, now, command))
        states.append(_state(partition, ready=not objections))
        findings += objections
    return gravest_first(findings), sorted(states, key=lambda state: state.ready)


def _unregistered(table: Table, spec: Spec, where: str | None, command: Command) -> Finding:
    repair = command("repair", table.name)
    remedy = f"Wait for the job that writes it. If that job writes by path, `{repair}` registers it."
    cause = f"{partition_name(spec)} is not registered"
    if where and len(spec) < len(table.partition_columns):
        cause = f"no registered partition{f' of {partition_name(spec)}' if spec else ''} matches {where}"
    return _unready(table, "not_registered", cause, remedy, repair)


def _objections(
    table: Table, partition: ObservedPartition, request: CheckPartitionsRequest, now: float, command: Command
) -> Iterator[Finding]:
    name = partition.name
    if partition.fenced:
        yield from placement.unfinished(table, partition.files, command)
        return
    if partition.unreadable:
        yield placement.unreadable(table, partition.unreadable)
        return
    if not partition.has_rows:
        yield _unready(table, "no_data", f"{name} holds no rows", "Wait for the job that writes it.")
        return
    if request.success_file and not partition.has_success_file:
        remedy = "Wait for the job that writes it. Spark leaves _SUCCESS in the directory that it was told to write."
        yield _unready(table, "no_success_file", f"{name} has no {request.success_file}", remedy)
    if request.min_age and (age := now - partition.modified) < request.min_age.total_seconds():
        remedy = f"Wait another {request.min_age.total_seconds() - age:.0f} s with no write to it."
        yield _unready(table, "too_recent", f"{name} was written {age:.0f} s ago, within min_age", remedy)
    if request.max_small_files is not None and partition.small_files > request.max_small_files:
        compact = command("compact", table.name, "--partitions", name, "--min-input-files", "2")
        yield Finding(
            severity=Severity.SLOW,
            kind="small_files",
            table=table.name,
            cause=f"{name} has {plural(partition.small_files, 'file')} under {format_size(SMALL)},"
            f" more than max_small_files={request.max_small_files}",
            remedy=f"Run `{compact}`, which leaves at most one of each kind in each bucket.",
            command=compact,
        )


def _state(partition: ObservedPartition, ready: bool) -> PartitionState:
    return PartitionState(
        partition=partition.name,
        ready=ready,
        files=len(partition.files),
        bytes=sum(file.size for file in partition.files),
        small_files=partition.small_files,
        modified=format_time(partition.modified) if partition.files else None,
    )


def _unready(table: Table, kind: str, cause: str, remedy: str, command: str | None = None) -> Finding:
    return Finding(severity=Severity.UNREADY, kind=kind, table=table.name, cause=cause, remedy=remedy, command=command)
