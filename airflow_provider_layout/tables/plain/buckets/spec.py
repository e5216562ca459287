"""Changes a table's bucket spec in the metastore, which SQL cannot."""

from __future__ import annotations

import re
from dataclasses import replace

from airflow_provider_layout.catalogs.definition import hive_hashing
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.table import REBUCKETING, BucketSpec
from airflow_provider_layout.planning.hive_buckets import is_hashed_by_hive
from airflow_provider_layout.planning.rebucketing import same_spec

_PREFIX = "spark.sql.sources.schema."
_SPEC_KEY = re.compile(re.escape(_PREFIX) + r"(numBuckets|numBucketCols|numSortCols|(bucket|sort)Col\.\d+)")


def remove_spec(target: Target, change_id: str) -> None:
    """An unbucketed table is right with any files. The same call marks it as being rebucketed."""
    _replace(target, None, {REBUCKETING: change_id})


def set_spec(target: Target, spec: BucketSpec | None) -> None:
    _replace(target, spec, {})


def _replace(target: Target, spec: BucketSpec | None, marker: dict[str, str]) -> None:
    table = target.table
    if is_hashed_by_hive(table):
        _edit_hives(target, spec, marker)
    else:
        _edit_sparks(target, _parameters(spec) | marker)
    target.refresh()
    altered = target.current()
    if not same_spec(altered.buckets, spec):
        raise Refused(table.name, "its catalog does not let the bucket spec change", "Rebucket into a new table.")
    target.table = altered


def _edit_hives(target: Target, spec: BucketSpec | None, marker: dict[str, str]) -> None:
    table = target.table

    def edit(parameters: dict[str, str]) -> dict[str, str]:
        now = target.current()
        if (
            (now.buckets, parameters.get(REBUCKETING)) != (table.buckets, table.properties.get(REBUCKETING))
            or now.columns[: len(table.columns)] != table.columns
            or (spec and hive_hashing(parameters) != spec.hashing)
        ):
            raise _altered_meanwhile(target)
        others = {k: v for k, v in parameters.items() if k != REBUCKETING and not _SPEC_KEY.fullmatch(k)}
        # Spark writes to a SerDe table that it has made by what it noted then. That cannot hold a descending order.
        noted = spec and (replace(spec, sort_by=()) if spec.descending else spec)
        is_sparks = _PREFIX[:-1] in parameters or f"{_PREFIX}numParts" in parameters
        return others | marker | _parameters(noted if is_sparks else None)

    target.catalog.set_hive_buckets(table, spec, edit)


def _edit_sparks(target: Target, new: dict[str, str]) -> None:
    table = target.table
    expected = _parameters(table.buckets) | {k: v for k, v in table.properties.items() if k == REBUCKETING}

    def edit(parameters: dict[str, str]) -> dict[str, str]:
        ours = {key: value for key, value in parameters.items() if key == REBUCKETING or _SPEC_KEY.fullmatch(key)}
        if ours != expected or target.current().columns[: len(table.columns)] != table.columns:
            raise _altered_meanwhile(target)
        return {key: value for key, value in parameters.items() if key not in ours} | new

    target.catalog.edit_parameters(table, edit)


def _altered_meanwhile(target: Target) -> Refused:
    cause = "its buckets or columns were altered meanwhile"
    return Refused(target.table.name, cause, "Look at the table, then recover.")


def _parameters(spec: BucketSpec | None) -> dict[str, str]:
    if spec is None:
        return {}
    parameters = {"numBuckets": spec.num_buckets, "numBucketCols": len(spec.bucket_by)}
    if spec.sort_by:
        parameters["numSortCols"] = len(spec.sort_by)
    columns = {"bucketCol": spec.bucket_by, "sortCol": spec.sort_by}
    listed = {f"{key}.{index}": name for key, names in columns.items() for index, name in enumerate(names)}
    return {_PREFIX + key: str(value) for key, value in (parameters | listed).items()}
