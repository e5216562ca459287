"""The co-partitioning check: the join is planned, the rules explain it, and the files are held to the metastore."""

from __future__ import annotations

import dataclasses

from airflow_provider_layout.checks.files import observe_files, table_sizes
from airflow_provider_layout.checks.inputs import resolve_inputs
from airflow_provider_layout.checks.shuffles import observe_join
from airflow_provider_layout.engines.context import Context
from airflow_provider_layout.model.copartitioning import CoPartitioningReport, CoPartitioningRequest, JoinSide
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.findings import passes
from airflow_provider_layout.model.reports import listed
from airflow_provider_layout.planning import copartitioning, placement
from airflow_provider_layout.tables.delta import joins as delta_joins


def check_copartitioning(context: Context, request: CoPartitioningRequest) -> CoPartitioningReport:
    observer = context.engine.observer
    report = CoPartitioningReport(ok=False, tables=request.tables, verify=request.verify, passed=request.passed)
    faults: tuple[type[Exception], ...] = (Refused, *context.engine.errors)
    with observer.job_settings(request.subject, request.join_conf or {}) as ignored:
        try:
            named = {name: observer.describe(name) for name in request.tables}
        except faults:  # Spark cannot describe a Delta table without Delta's jars.
            if deltas := delta_joins.delta_sides(context, request.tables):
                return delta_joins.judge(context, observer, request, deltas)
            raise
        if missing := tuple(placement.missing_table(name) for name, found in named.items() if not found):
            return dataclasses.replace(report, findings=missing, seconds=context.elapsed())
        inputs = resolve_inputs(observer, request, [found for name in request.tables if (found := named[name])])
        join = observe_join(observer, inputs, accept_broadcast=request.accept_broadcast)
        tables, passed = observe_files(observer, request, inputs)

        size_of = table_sizes(observer, inputs, tables)
        findings, layouts = copartitioning.judge(join, tables, request.max_skew, size_of, context.command)

    return dataclasses.replace(
        report,
        ok=passes(findings),
        findings=listed(findings),
        shuffles=join.shuffles,
        sides=tuple(
            JoinSide(
                table=side.name,
                join_keys=tuple(key.name for key in item.keys),
                shuffled=side.shuffled,
                broadcast=side.broadcast,
            )
            for item, side in zip(inputs, join.sides, strict=True)
        ),
        layouts=listed(layouts),
        passed=None if request.passed is None else passed,
        warnings=(f"join_conf has no effect on a plan in: {', '.join(ignored)}.",) if ignored else (),
        seconds=context.elapsed(),
    )
