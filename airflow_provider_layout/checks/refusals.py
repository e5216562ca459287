"""The tables and arguments that a check refuses, whichever way it observes."""

from __future__ import annotations

from airflow_provider_layout.model.errors import InvalidArgument, Refused
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.planning.formats import ICEBERG, owner_by_metadata


def no_database(name: str) -> InvalidArgument:
    """Jobs drop and create tables all the time, but seldom databases. So only a table is waited for."""
    remedy = "Check the name, and the metastore that Spark connects to."
    return InvalidArgument(name, "there is no such database", remedy)


def require_plain(name: str, table: Table) -> None:
    if owner := owner_by_metadata(table):
        raise Refused(name, f"it is {owner}, which keeps its own list of files", "Use that format's own tools.")


def is_of_iceberg(refusal: Refused) -> bool:
    """Whether it is that of `require_plain`, for the one format that a join takes all the same."""
    return refusal.cause.startswith(f"it is {ICEBERG}, which")


def wrong_setting(subject: str, name: str, why: str) -> InvalidArgument:
    return InvalidArgument(subject, f"join_conf is wrong: {why}", f"Correct {name}.")
