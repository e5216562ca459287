"""Gives a table other buckets: stage and verify everything, then change files and spec."""

from __future__ import annotations

import dataclasses

from airflow_provider_layout.engines.context import Context
from airflow_provider_layout.model.errors import LayoutError
from airflow_provider_layout.model.rebucketing import RebucketReport, RebucketRequest
from airflow_provider_layout.model.reports import Note, listed
from airflow_provider_layout.model.table import BucketSpec
from airflow_provider_layout.operations.changing import changing
from airflow_provider_layout.tables.logged.base import LoggedTable
from airflow_provider_layout.tables.opening import open_table
from airflow_provider_layout.tables.plain.buckets import choosing, copy
from airflow_provider_layout.tables.plain.buckets.transition import BucketChange
from airflow_provider_layout.tables.plain.table import PlainTransaction


def rebucket(context: Context, request: RebucketRequest) -> RebucketReport:
    target = open_table(context, request.table)
    if isinstance(target, LoggedTable):
        return target.rebucket(request)
    if not request.into:
        choosing.require_rebucketable(target)
    like = target.catalog.table(request.like) if request.like else None

    with changing(target, request, request.settle_time) as transaction:
        transition, unfinished = choosing.for_rebucket(transaction, request, like)
        assert transition.after
        transaction.expire_due()
        if request.into and request.dry_run:
            report = copy.estimate(transaction, request.into, transition.after)
        elif request.into:
            report = copy.write(transaction, request.into, transition.after)
        else:
            attempt = BucketChange(transaction, transition, unfinished, request.reader_cache_ttl)
            report = _in_place(transaction, attempt, transition.after, request)
        return transaction.finish(report)


def _in_place(
    transaction: PlainTransaction, attempt: BucketChange, after: BucketSpec, request: RebucketRequest
) -> RebucketReport:
    try:
        if request.dry_run:
            attempt.plan()
            skew = choosing.skew_by_rows(transaction.target, after)
        elif request.stage_only:
            attempt.stage()
            skew = None
        else:
            attempt.commit()
            skew = attempt.skew()
    except LayoutError as error:
        failed = listed(attempt.problems or [Note(transaction.target.table.name, error.cause)])
        error.report = dataclasses.replace(attempt.report(), failed=failed)
        raise
    return dataclasses.replace(attempt.report(), skew=skew, staged=request.stage_only and not request.dry_run)
