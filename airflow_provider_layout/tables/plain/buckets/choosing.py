"""Which transition a request asks for, given the one that may be unfinished."""

from __future__ import annotations

import dataclasses
from collections import Counter

from airflow_provider_layout.commit.journal import TRANSITION, Change
from airflow_provider_layout.model.changes import RestoreRequest
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from airflow_provider_layout.model.rebucketing import RebucketRequest, Transition
from airflow_provider_layout.model.table import BucketSpec, Table
from airflow_provider_layout.planning import files, hive_buckets
from airflow_provider_layout.planning.compaction import batched
from airflow_provider_layout.planning.rebucketing import same_spec, skew, wanted_spec
from airflow_provider_layout.tables.plain import refusals
from airflow_provider_layout.tables.plain.buckets import hive
from airflow_provider_layout.tables.plain.table import PlainTable, PlainTransaction


def require_rebucketable(target: PlainTable) -> None:
    refusals.require_rewritable_format(target)
    if cause := hive_buckets.obstacle(target.table):
        raise Refused(target.table.name, cause, "Give into, to write it to a new table.")
    if target.table.hive_serde and not hive_buckets.is_hashed_by_hive(target.table):
        cause = "it is a Hive SerDe table, and Spark's joins use only the buckets of data source tables"
        raise Refused(target.table.name, cause, "Give into, to write it to a new table.")


def for_rebucket(
    transaction: PlainTransaction, request: RebucketRequest, like: Table | None
) -> tuple[Transition, Change | None]:
    """The transition, and the unfinished change that has begun it, if one has."""
    target, table = transaction.target, transaction.target.table
    if not transaction.pending:
        transition = Transition(table.buckets, wanted_spec(table, table.buckets, request, like))
        if not request.into:
            refusals.require_strict_readers(target)
            hive.require_hashable(target, (transition.after, transition.before))
            transition = dataclasses.replace(transition, irregular=hive.irregular_directories(target))
        return transition, None
    pending = transaction.pending[-1]
    transition = pending.read(TRANSITION, Transition)
    if not same_spec(wanted_spec(table, transition.after, request, like), transition.after) or request.into:
        raise transaction.refusal(pending)
    return transition, pending


def for_restore(
    transaction: PlainTransaction, change: Change, request: RestoreRequest
) -> tuple[Transition, Change | None] | None:
    """As `for_rebucket`, with the inverse of a change. None if the table has its old buckets already."""
    table, old = transaction.target.table, change.read(TRANSITION, Transition)
    if not table.in_metastore or request.where:
        cause = f"change {change.id} changed its bucket spec, which holds for the whole table"
        raise InvalidArgument(table.name, cause, "Name the table, and leave out where.")

    inverse = Transition(old.after, old.before, change.id, old.irregular)
    if transaction.pending:
        pending = transaction.pending[-1]
        if pending.read(TRANSITION, Transition).undoes == change.id:
            return inverse, pending
        if pending.id != change.id:
            raise Refused(table.name, f"change {pending.id} is unfinished", "Recover or restore that one first.")
    elif same_spec(table.buckets, old.before):
        return None
    elif not same_spec(table.buckets, old.after):
        cause = f"it has had other buckets since change {change.id}"
        raise Refused(table.name, cause, "Undo later changes first, or rebucket to the spec that is wanted.")
    return inverse, None


def skew_by_rows(target: PlainTable, spec: BucketSpec) -> float | None:
    """That which the table would have with a spec."""
    rows, size = Counter[int](), 0
    for batch in batched(target.each_listing(target.partitions(unregistered=True)), lambda at: len(at.entries)):
        locations = [f"{at.partition.location}/{e.name}" for at in batch for e in files.data_files(at.entries)]
        size += sum(entry.file.size for at in batch for entry in files.data_files(at.entries))
        target.engine.require_small(size)
        rows.update(target.runner.rows_by_bucket(target.table, spec, locations))
    return skew(rows.values(), spec.num_buckets)
