"""Keeps a copy's manifest in the source's work directory, which exists before the copy does.

Each is a new file, numbered after the last, so that a kill leaves one whole.
"""

from __future__ import annotations

import hashlib
import re

from airflow_provider_layout.commit import records
from airflow_provider_layout.model.copies import COPY_ID, SOURCE, Manifest, Shape
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.table import Column, Table
from airflow_provider_layout.planning.copies import described
from airflow_provider_layout.tables.plain.table import PlainTransaction

_NAME = re.compile(r"([0-9a-f]+)\.([0-9]+)\.json")
_ANEW = "Give into a new name."


class Manifests:
    def __init__(self, source: PlainTransaction, into: str) -> None:
        self._source, self._work = source, source.work
        name = hashlib.sha256(repr(source.target.catalog.resolve(into)).encode()).hexdigest()[:16]
        self._directory = f"{self._work.location}/copies/{name}"

    def of(self, copy: Table, shape: Shape) -> Manifest:
        """It refuses a table that an earlier run did not make from this source, with these arguments."""
        source = self._source.target.table
        require_copy(copy, source)
        if not (numbers := [number for copy_id, number in self._stored() if copy_id == copy.properties[COPY_ID]]):
            remedy = "Give the work_dir that the first run had. A copy that was renamed cannot catch up."
            raise Refused(copy.name, f"what was copied into it is not recorded in {self._directory}", remedy)
        manifest = records.read(self._work, self._path(copy.properties[COPY_ID], max(numbers)), Manifest)

        made = manifest.shape
        if (made.partition_by, made.format) != (shape.partition_by, shape.format):
            cause = f"it was made with partition_by {list(described(made.partition_by))} and file_format {made.format}"
            raise Refused(copy.name, cause, "Give the same arguments, or give into a new name.")
        if manifest.source_created != source.created:
            raise Refused(copy.name, f"it was made from an earlier table of the name {source.name}", _ANEW)
        if manifest.columns != columns_of(source):
            raise Refused(copy.name, f"the columns of {source.name} have changed since it was made", _ANEW)
        return manifest

    def save(self, manifest: Manifest) -> None:
        earlier = self._stored()
        self._work.make(self._directory)
        self._source.lease.check()
        number = max((number for _, number in earlier), default=0) + 1
        records.create(self._work, self._path(manifest.copy_id, number), manifest)
        for stored in earlier:
            self._work.store.delete(self._path(*stored))

    def _stored(self) -> list[tuple[str, int]]:
        matches = (_NAME.fullmatch(entry.name) for entry in self._work.store.scan_if_there(self._directory))
        return [(match[1], int(match[2])) for match in matches if match]

    def _path(self, copy_id: str, number: int) -> str:
        return f"{self._directory}/{copy_id}.{number}.json"


def require_copy(copy: Table, source: Table) -> None:
    if copy.properties.get(SOURCE) != source.name or COPY_ID not in copy.properties:
        raise Refused(copy.name, f"it exists, and no repartition of {source.name} made it", _ANEW)


def columns_of(table: Table) -> tuple[Column, ...]:
    return (*table.columns, *table.partition_columns)
