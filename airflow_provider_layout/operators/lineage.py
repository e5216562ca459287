"""A changed table as an OpenLineage dataset. Only the OpenLineage provider causes this to be imported."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset
from openlineage.client.facet_v2 import lifecycle_state_change_dataset as lifecycle
from openlineage.client.facet_v2 import symlinks_dataset as symlinks

from airflow_provider_layout.model.names import is_path
from airflow_provider_layout.operators.publishing import Report, changes_in


def lineage_of(*reports: Report | None) -> OperatorLineage[Dataset, Any]:
    tables = {change["location"]: change["table"] for report in reports for change in changes_in(report)}
    altered = lifecycle.LifecycleStateChangeDatasetFacet(lifecycleStateChange=lifecycle.LifecycleStateChange.ALTER)
    outputs = [_dataset(location, table, lifecycleStateChange=altered) for location, table in tables.items()]
    return OperatorLineage(inputs=[_dataset(location, table) for location, table in tables.items()], outputs=outputs)


def _dataset(location: str, table: str, **facets: lifecycle.LifecycleStateChangeDatasetFacet) -> Dataset:
    """Named by its directory, as OpenLineage's Spark listener names it, so that both meet in one graph."""
    scheme, authority, *_ = urlsplit(location)
    path = location.removeprefix(f"{scheme}://{authority}" if authority else f"{scheme}:")
    if scheme in ("s3", "s3a", "s3n"):
        scheme = "s3"
    if scheme in ("s3", "gs"):
        path = path.lstrip("/") or "/"
    namespace = f"{scheme}://{authority}" if authority else scheme
    alias = symlinks.SymlinksDatasetFacet([symlinks.Identifier(namespace=namespace, name=table, type="TABLE")])
    return Dataset(namespace=namespace, name=path, facets={**facets, **({} if is_path(table) else {"symlinks": alias})})
