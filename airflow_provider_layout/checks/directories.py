"""Finds the directories of a table that look like partitions, and that the metastore does not know."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from airflow_provider_layout.catalogs.selection import Selector
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.readiness import CheckPartitionsRequest
from airflow_provider_layout.model.table import Entry, Table
from airflow_provider_layout.planning.partitions import Directory, key, read_entry
from airflow_provider_layout.stores import Store

Lister = Callable[[Sequence[str]], Sequence[Sequence[Entry]]]
"""What each of some directories holds. One that is missing holds nothing."""


def through(store: Store) -> Lister:
    return lambda directories: store.each(lambda at: store.scan_if_there(store.canonical(at)), directories)


def unregistered(
    lister: Lister, selector: Selector, table: Table, request: CheckPartitionsRequest, registered: Sequence[Spec]
) -> list[Directory]:
    """Those in the request's scope that hold anything. `registered` is that scope, as the columns' types print it."""
    level = [Directory({}, "", table.location)]
    for column in table.partition_columns:
        level = [
            Directory(above.spec | value, f"{above.path}/{entry.name}".lstrip("/"), f"{above.location}/{entry.name}")
            for above, entries in zip(level, lister([above.location for above in level]), strict=True)
            for entry in sorted(entries, key=lambda entry: entry.name)
            if isinstance(value := read_entry(entry, column), dict)
        ]
        typed = selector.typed(table, [directory.spec for directory in level])
        # A value that is not of its column's type can never be registered.
        fit = [(found, spec) for found, spec in zip(level, typed, strict=True) if column.name in spec]
        if not fit:
            return []
        chosen = selector.may_select(table, [spec for _, spec in fit], request.partitions, request.where)
        level = [Directory(fit[index][1], fit[index][0].path, fit[index][0].location) for index in chosen]
    known = set(map(key, registered))
    unknown = [directory for directory in level if key(directory.spec) not in known]
    return [found for found, held in zip(unknown, lister([d.location for d in unknown]), strict=True) if held]
