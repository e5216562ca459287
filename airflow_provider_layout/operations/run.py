"""The one way into the engine."""

from __future__ import annotations

import contextlib
import dataclasses
from importlib import import_module

from airflow_provider_layout.engines.base import Engine
from airflow_provider_layout.engines.context import Context
from airflow_provider_layout.model.errors import LayoutError, NeedsSpark, Refused
from airflow_provider_layout.model.names import is_path
from airflow_provider_layout.model.reports import Report
from airflow_provider_layout.model.requests import Request, Settings
from airflow_provider_layout.tables.plain.state import StateObserver


def run(
    engine: Engine, request: Request, settings: Settings, task: str | None = None, reason: str | None = None
) -> Report:
    engine.require_able(request)
    engine.prepare(request)
    operation = getattr(import_module(f"{__package__}.{request.operation}"), request.operation)
    context = Context(engine, settings, task, reason)
    if not getattr(request, "dry_run", False):
        context = dataclasses.replace(context, with_state=StateObserver(context, request).add_to)
    try:
        with context.explained(request.subject):
            report: Report = operation(context, request)
            return context.with_engine(context.with_state(report, failed=False))
    except LayoutError as error:
        error.report = error.report and context.with_engine(context.with_state(error.report, failed=True))
        raise


def located(engine: Engine, request: Request) -> str | None:
    """Where the engine's catalog has the request's table, without the scheme, which engines spell differently."""
    with contextlib.suppress(LayoutError, NeedsSpark, OSError, *engine.errors):  # The operation says what is wrong.
        if (name := getattr(request, "table", None)) and not is_path(name):
            return engine.catalog.table(name).location.partition(":")[2].strip("/")
    return None


def require_located(engine: Engine, request: Request, expected: str | None) -> None:
    """Spark finds tables in the catalog that its cluster is set up for, which need not be the one that was given."""
    if expected and (found := located(engine, request)) and found != expected:
        cause = f"Spark's catalog has it at {found}, and the metastore that was given at {expected}"
        raise Refused(request.subject, cause, "Set Spark up for the same metastore.")
