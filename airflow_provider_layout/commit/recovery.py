"""Takes a change that a run left unfinished to its end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from airflow_provider_layout.commit import backups
from airflow_provider_layout.commit.batch import Batch
from airflow_provider_layout.commit.closing import close, settled
from airflow_provider_layout.commit.journal import ALTERED, SPECIFIED, TRANSITION, Change
from airflow_provider_layout.commit.lease import Lease
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.model.journal import Mark
from airflow_provider_layout.model.rebucketing import Transition
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.table import REBUCKETING
from airflow_provider_layout.planning.rebucketing import same_spec
from airflow_provider_layout.planning.restoring import added_by


@dataclass(frozen=True)
class Recovery:
    is_closed: bool
    outcomes: tuple[Note, ...] = ()
    """What became of each partition that was mid-swap."""


def recover(target: Target, lease: Lease, change: Change, state: str, warn: Callable[[str], None]) -> Recovery:
    """It stays open if it is a rebucket that has the table unbucketed, or if its catalog is out of reach."""
    if not target.table.in_metastore and _needs_catalog(change):
        if named := _table_of(target, change):
            target = named if backups.belongs_to(change.header, named.table) else target
        elif target.store.stat(change.header.location):
            return Recovery(False)  # Only the table's own catalog knows how far the change got.
    outcomes = recover_batches(target, lease, change)
    if is_closed := not _has_transition_to_finish(target, change):
        lease.check()
        close(target, change, settled(change.results()), state, None, warn)
    return Recovery(is_closed, outcomes)


def recover_batches(target: Target, lease: Lease, change: Change) -> tuple[Note, ...]:
    """Settle every open batch. One that cannot be settled keeps no other's fences up."""
    # A paused run may yet journal one more intent. It then finds its lease gone and moves nothing, but a later recovery
    # would take the files that another run has restored meanwhile for this batch's, and withdraw them.
    lease.check()
    change.write(f"{change.next_batch}.lifted", Mark())
    # A damaged record stops recovery before it has changed anything.
    batches = {number: change.swaps(number) for number in change.open_batches}
    notes: list[Note] = []
    errors: list[Exception] = []
    for number, swaps in batches.items():
        if errors:
            lease.check()
        try:
            outcomes = zip(swaps, Batch(target, change, lease, number, swaps).recover(), strict=True)
            notes += [
                Note(swap.partition.name, outcome.reason or "the swap was finished") for swap, outcome in outcomes
            ]
        except (LayoutError, OSError) as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return tuple(notes)


def _needs_catalog(change: Change) -> bool:
    return any(swap.changes_rows for batch in change.numbers("intent") for swap in change.swaps(batch))


def _table_of(by_path: Target, change: Change) -> Target | None:
    """The table of the change's name and location, or its successor, if this run's catalog has one."""
    try:
        named = Target(by_path.context, change.header.table)
    except Refused:
        return None
    return named if named.table.location == change.header.location else None


def _has_transition_to_finish(target: Target, change: Change) -> bool:
    table, transition = target.table, change.find(TRANSITION, Transition)
    if transition is None:
        return False
    if not table.in_metastore:
        # Only the catalog knows, unless the files show that the table is gone.
        survives = [
            bool({file.name for file in added_by(swap)} & (target.store.files(swap.directory) or {}).keys())
            for swap in change.committed()
        ]
        return not survives or any(survives)
    if table.properties.get(REBUCKETING) == change.id:
        return True
    if REBUCKETING in table.properties or not same_spec(table.buckets, transition.after) or not change.has(ALTERED):
        return False  # It never removed the spec, or a restore has taken over.
    if same_spec(transition.before, transition.after):
        return False  # A mend has nothing left to do once the spec is back, whoever put it back.
    change.write(SPECIFIED, Mark())
    return True
