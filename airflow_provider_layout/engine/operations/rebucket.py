"""Rebucketing: stage and verify everything, then change files and spec."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence

from airflow_provider_layout.engine.buckets import copy, procedure
from airflow_provider_layout.engine.buckets.transition import RECORD, Run
from airflow_provider_layout.engine.commit.workspace import Workspace
from airflow_provider_layout.engine.context import Context
from airflow_provider_layout.engine.staging import Stager, rewrites
from airflow_provider_layout.engine.target import Target
from airflow_provider_layout.model.compaction import Rewrite
from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.model.rebucketing import RebucketReport, RebucketRequest, Transition
from airflow_provider_layout.model.reports import Note, listed
from airflow_provider_layout.model.rewriting import Listing
from airflow_provider_layout.model.table import BucketSpec
from airflow_provider_layout.planning import files
from airflow_provider_layout.planning import rebucketing as planner


def rebucket(context: Context, request: RebucketRequest) -> RebucketReport:
    target = Target.open(context.spark, request.table)
    target.require_plain()
    if not request.into:
        target.require_rewritable_format()
        if target.table.hive_serde:
            cause = "it is a Hive SerDe table, and Spark's joins use only the buckets of data source tables"
            raise Refused(target.table.name, cause, "Give into, to write it to a new table.")
    like = target.catalog.table(request.like) if request.like else None
    with Workspace.open(context, target, request.operation, dry_run=request.dry_run) as workspace:
        table, pending = workspace.target.table, workspace.pending[-1] if workspace.pending else None
        transition = pending.read(RECORD, Transition) if pending else Transition(table.buckets, table.buckets)
        after = planner.wanted_spec(table, transition.after, request, like)
        if pending and (request.into or not planner.same_spec(after, transition.after)):
            raise workspace.refusal(pending)
        workspace.expire_due()
        if request.into:
            return workspace.finish(_copy(workspace, request.into, after))
        transition = transition if pending else Transition(table.buckets, after)
        run = procedure.resume(workspace, pending) if pending and not request.dry_run else Run(workspace, transition)
        try:
            _carry_out(run, transition, request, resumed=pending is not None)
        except LayoutError as error:
            failed = listed(run.problems or [Note(table.name, error.cause)])
            error.report = dataclasses.replace(_report(workspace, run, transition, after, request), failed=failed)
            raise
        return workspace.finish(_report(workspace, run, transition, after, request))


def _carry_out(run: Run, transition: Transition, request: RebucketRequest, *, resumed: bool) -> None:
    if resumed and not (request.dry_run or request.stage_only):
        run.commit()
        return
    prepared = run.stage()
    mending = planner.same_spec(transition.before, transition.after)
    if request.dry_run or request.stage_only or not mending:
        run.require_sound(prepared)
    if request.dry_run or request.stage_only:
        return
    if not mending:
        run.commit()
    elif prepared.replacements or prepared.problems:
        run.converge(prepared)  # The spec stays, so these are swaps like any other.


def _report(
    workspace: Workspace, run: Run, transition: Transition, after: BucketSpec, request: RebucketRequest
) -> RebucketReport:
    # A swap that was called off is prepared again by the next pass.
    staged = {group for prepared in run.passes for group in prepared.staged}
    renamed = {(r.listing.partition.location, n.file) for p in run.passes for r in p.replacements for n in r.renames}
    unstaged = [group for prepared in run.passes for group in prepared.unstaged]
    inputs = [(group.needs_spark, group.inputs) for group in staged] + [(g.needs_spark, g.files) for g in unstaged]
    bytes_rewritten = sum(file.size for _, found in inputs for file in found)
    bytes_written = sum(file.size for group in staged for file in group.outputs)
    way = planner.way(transition.before, after)
    listings = run.passes[-1].listings if run.passes else []
    if request.dry_run and not run.problems:
        locations = [f"{at.partition.location}/{e.name}" for at in listings for e in files.data_files(at.entries)]
        skew = planner.skew(run.placement.rows_by_bucket(locations), after.num_buckets)
    else:
        skew = None if request.stage_only or run.problems else _skew_by_bytes(listings, after)
    return RebucketReport(
        table=workspace.target.table.name,
        way="none" if way == "mend" and not inputs else way,
        before=transition.before,
        after=after,
        staged=request.stage_only and not request.dry_run,
        files_renamed=len(renamed),
        files_rewritten=sum(len(found) for _, found in inputs),
        files_written=sum(len(group.outputs) for group in staged),
        bytes_rewritten=bytes_rewritten,
        bytes_written=bytes_written,
        bytes_staged_earlier=run.passes[0].bytes_staged_earlier if run.passes else 0,
        space_needed=bytes_written + sum(group.size for group in unstaged),
        skew=skew,
        fenced_seconds=round(workspace.fenced_seconds, 3),
        rewrites=rewrites((reason, len(found)) for reason, found in inputs),
        misplaced=listed(run.passes[0].misplaced if run.passes else ()),
    )


def _copy(workspace: Workspace, into: str, after: BucketSpec) -> RebucketReport:
    source = workspace.target
    report = RebucketReport(table=source.table.name, way="none", before=source.table.buckets, after=after, into=into)
    if copy.is_copied(source, into, after):
        return dataclasses.replace(report, warnings=(f"{into} was written earlier, and is not brought up to date.",))
    old = _sizes(Stager(workspace).list_partitions(source.partitions()))
    report = dataclasses.replace(
        report,
        way="shuffle",
        files_rewritten=len(old),
        bytes_rewritten=sum(old),
        space_needed=sum(old),
        rewrites=(Rewrite("spark", "a new table takes the source's schema, not its files'", len(old)),),
    )
    if workspace.dry_run:
        return dataclasses.replace(report, skew=planner.skew(copy.rows_by_bucket(source, after), after.num_buckets))
    rows = copy.read_source(source).count() if sum(old) > planner.MAX_FILE_BYTES else 0
    new = copy.write_copy(source, into, after, max_rows=planner.MAX_FILE_BYTES * rows // max(sum(old), 1))
    listings = [Listing(part, new.store.list_if_there(part.location)) for part in new.partitions()]
    written = _sizes(listings)
    return dataclasses.replace(
        report,
        files_written=len(written),
        bytes_written=sum(written),
        space_needed=sum(written),
        skew=_skew_by_bytes(listings, after),
    )


def _sizes(listings: Sequence[Listing]) -> list[int]:
    return [entry.file.size for listing in listings for entry in files.data_files(listing.entries)]


def _skew_by_bytes(listings: Sequence[Listing], spec: BucketSpec) -> float | None:
    sizes: Counter[int | None] = Counter()
    for listing in listings:
        for entry in files.data_files(listing.entries):
            sizes[files.bucket_id(entry.name)] += entry.file.size
    return planner.skew(sizes.values(), spec.num_buckets)
