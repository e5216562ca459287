"""Matches the partitions that a readiness check names with those that are registered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_layout.catalogs import selection
from airflow_provider_layout.model.names import Spec, partition_name
from airflow_provider_layout.model.readiness import CheckPartitionsRequest
from airflow_provider_layout.model.table import Table


@dataclass(frozen=True)
class Match:
    spec: Spec
    """As its columns' types print it."""
    registered: list[Spec]
    """As the metastore has it. `month=1` and `month=01` are one partition to a reader."""


def match(
    selector: selection.Selector, table: Table, request: CheckPartitionsRequest, registered: Sequence[Spec]
) -> tuple[list[Match], list[Spec]]:
    """The partitions that match, and the specs that match none. With only `where`, that is one empty spec."""
    wanted = [selection.resolve_spec(table, spec) for spec in request.partitions or [{}]]
    typed = selector.typed(table, [*wanted, *registered])
    selection.require_valid(table, wanted, typed)
    valid: dict[tuple[str | None, ...], Match] = {}
    for stored, spec in zip(registered, typed[len(wanted) :], strict=True):
        if len(spec) == len(table.partition_columns):
            valid.setdefault(tuple(spec.values()), Match(spec, [])).registered.append(stored)
    if request.where:
        every = list(valid.items())
        valid = dict(every[i] for i in selector.select(table, [found.spec for _, found in every], where=request.where))
    found: dict[str, Match] = {}
    missing = []
    for given, spec in zip(wanted, typed, strict=False):
        matching = {partition_name(other.spec): other for other in valid.values() if spec.items() <= other.spec.items()}
        found |= {name: matching[name] for name in sorted(matching)}
        if not matching:
            missing.append(given)
    return list(found.values()), missing
