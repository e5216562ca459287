"""Drops partitions: choose, guard, commit, report."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from pyspark.sql import SparkSession

from airflow_provider_layout.engine import selection
from airflow_provider_layout.engine.commit.workspace import Workspace
from airflow_provider_layout.engine.context import Context
from airflow_provider_layout.engine.partitions import dropping, undoing
from airflow_provider_layout.engine.partitions.registry import Registry, open_partitioned, require_tracked
from airflow_provider_layout.engine.target import Target
from airflow_provider_layout.model.errors import LayoutError
from airflow_provider_layout.model.names import Spec, partition_name
from airflow_provider_layout.model.partitions import DropPartitionsReport, DropPartitionsRequest
from airflow_provider_layout.model.reports import Note, listed, plural
from airflow_provider_layout.model.table import is_within
from airflow_provider_layout.planning import drops
from airflow_provider_layout.planning.partitions import key
from airflow_provider_layout.planning.retention import Retention


def drop_partitions(context: Context, request: DropPartitionsRequest) -> DropPartitionsReport:
    target = open_partitioned(context.spark, request.table)
    require_tracked(target)
    with Workspace.open(context, target, request.operation, dry_run=request.dry_run) as workspace:
        target, table = workspace.target, workspace.target.table
        registry = Registry(target)
        chosen, spared = _choose(target, registry.specs, request)
        in_full = all(len(spec) == len(table.partition_columns) for spec in request.partitions or [{}])
        drops.guard(table.name, len(chosen), len(registry.specs), request.max_drops, named_in_full=in_full)
        workspace.expire_due()

        tally = _drop(workspace, registry, chosen, request) if chosen else dropping.Tally()
        if tally.done and not request.dry_run:
            undoing.conclude(target, request.operation)

        report = _report(workspace, request, tally, spared)
        report = workspace.finish(report, failed=bool(tally.failed))
    if tally.failed:
        cause = f"{plural(len(tally.failed), 'partition')} failed; {tally.failed[0].name}: {tally.failed[0].reason}"
        raise LayoutError(table.name, cause, "No row is lost, and the other partitions are done. Run again.", report)
    return report


def cutoff(spark: SparkSession, older_than: timedelta) -> datetime:
    """By the clock of the session's time zone, in which Spark reads dates."""
    now = spark.sql("SELECT date_format(current_timestamp(), 'yyyy-MM-dd HH:mm:ss')").collect()[0][0]
    return datetime.fromisoformat(now) - older_than


def _choose(target: Target, specs: Sequence[Spec], request: DropPartitionsRequest) -> tuple[list[Spec], list[Note]]:
    """What matches every criterion, and what is spared although it might seem to."""
    spark, table = target.spark, target.table
    chosen = [specs[index] for index in selection.select(spark, table, specs, request.partitions, request.where)]
    spared: dict[str, str] = {}

    # Where MSCK has registered both hour=01 and hour=1 of an int column, naming one must not take the other.
    named, names = [selection.resolve_spec(table, spec) for spec in request.partitions or ()], {*map(key, specs)}
    exact = {key(spec) for spec in named if key(spec) in names}
    if exact and (others := [spec for spec in chosen if key(spec) not in exact]):
        loose = [spec for spec in named if key(spec) not in exact]
        meant = set(selection.select(spark, table, others, loose, None)) if loose else set()
        reason = "it has the value that was named, but in another spelling"
        spared |= {partition_name(spec): reason for index, spec in enumerate(others) if index not in meant}

    if request.older_than is not None and (specs or request.date_from):
        retention = Retention.of(table, specs, request.date_from, cutoff(spark, request.older_than))
        ages = [(spec, retention.has_expired(spec)) for spec in chosen]
        spared |= {partition_name(spec): "its value is not a date" for spec, expired in ages if expired is None}
        chosen = [spec for spec, expired in ages if expired]
    return [spec for spec in chosen if partition_name(spec) not in spared], [Note(*item) for item in spared.items()]


def _drop(
    workspace: Workspace, registry: Registry, chosen: Sequence[Spec], request: DropPartitionsRequest
) -> dropping.Tally:
    everything, wanted = registry.all(), set(map(key, chosen))
    locations = (partition.location for partition in everything)
    owners = drops.Ownership(workspace.target.table, locations, workspace.work.location)
    return dropping.drop(
        workspace,
        sorted((partition for partition in everything if key(partition.spec) in wanted), key=lambda found: found.name),
        reason_to_keep_files=lambda found: owners.reason_to_keep(found.location, delete_data=request.delete_data),
        dry_run=request.dry_run,
    )


def _report(
    workspace: Workspace, request: DropPartitionsRequest, tally: dropping.Tally, spared: Sequence[Note]
) -> DropPartitionsReport:
    table, warnings = workspace.target.table, []
    staying = {note.name for note in tally.left_alone}
    inside = [p for p in tally.done if p.name in staying and is_within(p.directory, table.location)]
    if findable := [parcel for parcel in inside if parcel.directory.lower().endswith("/" + parcel.name.lower())]:
        hint = "" if table.managed or request.delete_data else " Set delete_data to remove them."
        warnings.append(
            f"The files of {plural(len(findable), 'partition')} stay, so a repair would register them again.{hint}"
        )
    if request.older_than is None and not (tally.done or tally.skipped or tally.failed):
        asked = {"partitions": request.partitions, "where": request.where}
        warnings.append(f"No partition matches {' and '.join(f'{k}={v!r}' for k, v in asked.items() if v)}.")
    return DropPartitionsReport(
        table=table.name,
        warnings=tuple(warnings),
        partitions_dropped=len(tally.done),
        partitions_skipped=len(tally.skipped) + len(spared),
        files_removed=undoing.count_data_files(tally.done),
        bytes_removed=sum(file.size for parcel in tally.done for file in parcel.files),
        fenced_seconds=round(workspace.fenced_seconds, 3),
        dropped=listed(parcel.name for parcel in tally.done),
        skipped=listed([*tally.skipped, *spared]),
        failed=listed(tally.failed),
        left_alone=listed(tally.left_alone),
    )
