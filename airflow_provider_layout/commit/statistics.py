"""Keeps true the sizes and file counts that the metastore holds. It adds none that were not there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from airflow_provider_layout.catalogs.base import Parameters
from airflow_provider_layout.commit.journal import Change
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model.errors import CatalogError, LayoutError
from airflow_provider_layout.model.journal import SizeUpdate
from airflow_provider_layout.model.registration import SPARK_STATISTICS
from airflow_provider_layout.model.table import Partition
from airflow_provider_layout.planning.files import data_files

_SPARK_SIZE = f"{SPARK_STATISTICS}totalSize"
# Only a fetch of all partitions shows which share a location. A small change to a large table does not wait for one.
_FETCHED_ANYWAY = 1000
_FETCHED_PER_SWAP = 50


def exist(target: Target) -> bool:
    return any(key.startswith(SPARK_STATISTICS) for key in target.catalog.parameters(target.table.name))


def forget(target: Target) -> None:
    """As Spark's ADD and DROP PARTITION do: without statistics it plans safely, and with stale ones it may not."""
    target.catalog.edit_parameters(
        target.table, lambda found: {key: value for key, value in found.items() if not key.startswith(SPARK_STATISTICS)}
    )


def update(target: Target, change: Change, swaps: Sequence[tuple[Partition, int]]) -> None:
    """Account for partitions whose files were swapped, each with its growth in bytes. Doing so twice does no harm."""
    table, catalog = target.table, target.catalog
    if not swaps:
        return

    def measure_table(parameters: Parameters) -> Parameters:
        measured = _measured(target, parameters, table.location)
        return measured if measured != parameters and _is_still_there(target) else parameters

    if not table.partition_columns:
        catalog.edit_parameters(table, measure_table)
        return

    swapped = {partition.name: partition.spec for partition, _ in swaps}
    directories = {partition.location for partition, _ in swaps}
    uses: Counter[str] = Counter()

    def measure(partition: Partition, parameters: Parameters) -> Parameters:
        directory = target.registry.canonical(partition.location)
        if directory not in directories and partition.name not in swapped:
            return parameters
        uses[directory] += 1
        return _measured(target, parameters, directory)

    def add_growth(parameters: Parameters) -> Parameters:
        # Measuring the whole table would list partitions that the run was told to leave out.
        if _SPARK_SIZE not in parameters:
            return parameters
        growth = sum(growth * uses.get(partition.location, 1) for partition, growth in swaps)
        size = int(parameters[_SPARK_SIZE])
        noted = change.write("size", SizeUpdate(size, max(size + growth, 0)))
        return parameters | {_SPARK_SIZE: str(noted.after)} if size == noted.before else parameters

    if table.tracks_partitions:
        specs = catalog.specs(table)
        is_cheap = len(specs) <= max(_FETCHED_ANYWAY, _FETCHED_PER_SWAP * len(swapped))
        catalog.edit_partition_parameters(table, specs if is_cheap else list(swapped.values()), measure)
    catalog.edit_parameters(table, add_growth)


def _is_still_there(target: Target) -> bool:
    try:
        target.current()
    except CatalogError:
        raise
    except LayoutError:
        return False
    return True


def _measured(target: Target, parameters: Parameters, location: str) -> Parameters:
    directory = target.store.canonical(location)
    if parameters.keys().isdisjoint((_SPARK_SIZE, "totalSize", "numFiles")) or not target.store.holds(directory):
        return parameters
    entries = data_files(target.store.scan_if_there(directory))
    size = sum(entry.file.size for entry in entries)
    figures = {_SPARK_SIZE: size, "totalSize": size, "numFiles": len(entries)}
    return {key: str(figures.get(key, value)) for key, value in parameters.items()}
