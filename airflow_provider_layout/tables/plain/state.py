"""Observes the state in which a run has left its table, at a cost that is small beside the run's own."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from airflow_provider_layout.engines.context import Context, R
from airflow_provider_layout.model.compaction import CompactReport, CompactRequest
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.names import is_path
from airflow_provider_layout.model.partitions import RepairRequest
from airflow_provider_layout.model.rebucketing import RebucketReport
from airflow_provider_layout.model.reports import ChangeReport
from airflow_provider_layout.model.requests import Request
from airflow_provider_layout.model.sizes import Sizes
from airflow_provider_layout.model.state import TableState, made_change, made_recovery
from airflow_provider_layout.model.table import Entry, Partition
from airflow_provider_layout.planning import files
from airflow_provider_layout.planning.compaction import few_at_a_time
from airflow_provider_layout.tables.plain.table import PlainTable, is_partition_directory

MAX_PARTITIONS = 200
"""A table of up to this many is listed after a change."""
_FILES_A_PARTITION = 250
"""A listing is given up once it has found this many files for each partition that it may list."""
_LISTED_PER_SWAP = 2
"""Swapping a partition's files takes many times as long as listing them, so a larger change may list more."""


class StateObserver:
    """Observes once for a request: before its change is closed if it has one, so that the history has the state too."""

    def __init__(self, context: Context, request: Request) -> None:
        self._context = context
        self._request = request
        self._is_due = True

    def add_to(self, report: R, *, failed: bool) -> R:
        """The report with its `state`, or with a warning if the table cannot be observed."""
        if not (self._is_due and isinstance(report, ChangeReport) and report.operation == self._request.operation):
            return report
        self._is_due = False
        if report.state:  # A table's own log has told it.
            return report
        try:
            return dataclasses.replace(report, state=_observe(self._context, self._request, report, failed=failed))
        except Exception as error:  # The change is made, and no fault here may fail it or hide its own error.
            warning = f"The state in which it left the table is not known: {describe(error)}"
            return dataclasses.replace(report, warnings=(*report.warnings, warning))


def _observe(context: Context, request: Request, report: ChangeReport, *, failed: bool) -> TableState:
    said = report.to_dict()
    known = _known_to(request, report)
    if not known and (failed or made_change(said) or made_recovery(said)):
        return _count(PlainTable(context, report.table), _affordable(request, report, failed=failed))
    buckets = None if is_path(report.table) else context.engine.catalog.table(report.table).buckets
    return dataclasses.replace(known or TableState(), buckets=buckets)


def _confines_listing(request: Request) -> bool:
    """A compaction or a repair looks at no directory outside its scope, however small the table is."""
    if isinstance(request, CompactRequest):
        return bool(request.partitions or request.where)
    return isinstance(request, RepairRequest) and bool(request.where)


def _known_to(request: Request, report: ChangeReport) -> TableState | None:
    """A compaction of the whole table has counted it, unless it passed over some partition."""
    if not (isinstance(request, CompactRequest) and isinstance(report, CompactReport)):
        return None
    if _confines_listing(request) or report.partitions_skipped or report.partitions_failed:
        return None
    return TableState(
        partitions=report.partitions_in_scope,
        files=report.files_after,
        bytes=report.bytes_after,
        histogram=report.histogram_after,
    )


def _affordable(request: Request, report: ChangeReport, *, failed: bool) -> float:
    """How many partitions may be listed."""
    if _confines_listing(request):
        return 0
    if isinstance(report, RebucketReport) and report.change_id and not (failed or report.waiting_until):
        return math.inf  # It has listed them all, more than once.
    swapped = sum(getattr(report, f"partitions_{done}", 0) for done in ("compacted", "restored"))
    return max(MAX_PARTITIONS, _LISTED_PER_SWAP * swapped)


def _count(target: PlainTable, limit: float) -> TableState:
    table = target.table
    state = TableState(buckets=table.buckets)
    if table.tracks_partitions:
        state = dataclasses.replace(state, partitions=(registered := len(target.catalog.specs(table))))
        if registered > limit:
            return state
    elif not limit or ((table.partition_columns or not table.in_metastore) and not _is_small_tree(target, limit)):
        return state
    partitions = target.partitions()
    state = dataclasses.replace(state, partitions=len(partitions))
    if (sizes := _sizes(target, partitions, limit * _FILES_A_PARTITION)) is None:
        return state
    return dataclasses.replace(state, files=sizes.files, bytes=sizes.bytes, histogram=sizes.histogram)


def _is_small_tree(target: PlainTable, limit: float) -> bool:
    """Where no metastore has the partitions, finding them is the very listing that may cost too much."""
    level = [target.table.location]
    while level and limit < math.inf:
        listings = zip(level, target.store.each(target.store.list_if_there, level), strict=True)
        level = [f"{above}/{e.name}" for above, entries in listings for e in entries if is_partition_directory(e)]
        if len(level) > limit:
            return False
    return True


def _sizes(target: PlainTable, partitions: Sequence[Partition], max_files: float) -> Sizes | None:
    """None if there are too many files, or if some are being swapped."""

    def listing(partition: Partition) -> tuple[Entry, ...]:
        return target.store_of(partition.location).list_if_there(partition.location)

    sizes = Sizes()
    for some in few_at_a_time(partitions):
        if sizes.files > max_files:
            return None
        for entries in target.store.each(listing, some):
            if any(files.is_fence(entry.name) for entry in entries):
                return None
            sizes += Sizes.of(entry.file.size for entry in files.data_files(entries))
    return sizes
