"""Ends a change whose swaps are all settled: statistics, caches, leftovers, and last its final record."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from airflow_provider_layout.commit import statistics
from airflow_provider_layout.commit.checksums import record_checksums
from airflow_provider_layout.commit.journal import ALTERED, Change
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.journal import End, Outcome, State, Swap
from airflow_provider_layout.model.partitions import RepairRequest
from airflow_provider_layout.model.reports import ChangeReport
from airflow_provider_layout.model.table import Partition


@dataclass(frozen=True)
class Settled:
    """What a run remembers of a swap until its change is closed. The files are the journal's to keep."""

    number: int
    partition: Partition
    state: State
    growth: int | None
    """The bytes that came in, less those that left. None unless it lays the same rows out anew."""
    edits_catalog: bool
    places: tuple[str, ...]
    """Where it may have put files that must be kept."""


def settled(results: Iterable[tuple[Swap, Outcome]]) -> list[Settled]:
    def growth(swap: Swap) -> int:
        return sum(item.file.size for item in swap.incoming) - sum(file.size for file in swap.outgoing)

    return [
        Settled(
            swap.number,
            swap.partition,
            outcome.state,
            None if swap.changes_rows or swap.leftovers else growth(swap),
            swap.edits_catalog,
            (swap.backup, swap.withdrawn) if swap.moves_files else (),
        )
        for swap, outcome in results
    ]


def has_changed(change: Change, swaps: Sequence[Settled]) -> bool:
    return change.has(ALTERED) or any(swap.state is State.COMMITTED for swap in swaps)


def close(
    target: Target,
    change: Change,
    swaps: Sequence[Settled],
    state: str,
    report: ChangeReport | None,
    warn: Callable[[str], None],
) -> None:
    if change.header.table_created is not None and target.table.in_metastore:
        try:
            _account_for(target, change, [swap for swap in swaps if swap.state is State.COMMITTED])
        except target.engine.errors as error:
            # Left open, the change would block every later one for a user who may not alter the table.
            warn(f"Size statistics are stale until ANALYZE TABLE is run: {describe(error)}")
    if swaps or change.has(ALTERED):
        target.refresh()
    work, store = change.work, change.work.store
    store.delete_tree(work.staging(change.id))
    has_backup = has_changed(change, swaps) or any(store.files(place) for swap in swaps for place in swap.places)
    if has_backup:
        record_checksums(change)
    else:
        store.delete_tree(work.backup(change.id))
    end = End(
        state=state,
        finished=time.time(),
        report=report.to_dict() if report else None,
        has_backup=has_backup,
        unresolved=any(swap.state is State.UNRESOLVED for swap in swaps),
    )
    change.write("end", end)


def _account_for(target: Target, change: Change, committed: Sequence[Settled]) -> None:
    statistics.update(target, change, [(swap.partition, swap.growth) for swap in committed if swap.growth is not None])
    # A repair leaves the table as MSCK does.
    if any(swap.edits_catalog for swap in committed) and change.header.operation != RepairRequest.operation:
        statistics.forget(target)
