"""A snapshot's files in the form that the planners know: one listing for each partition."""

from __future__ import annotations

import dataclasses
import os.path
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.rewriting import Listing
from airflow_provider_layout.model.table import Entry, File, Partition, Table, parent
from airflow_provider_layout.planning.files import is_hidden
from airflow_provider_layout.tables.logged.base import LiveFile, LoggedTable


@dataclass(frozen=True)
class Part:
    """One partition. Its files may lie in many directories, so each is named by its path below the common one."""

    partition: Partition
    files: dict[str, LiveFile]
    """By location."""

    @property
    def listing(self) -> Listing:
        return Listing(self.partition, tuple(map(self._entry, self.files.values())))

    @property
    def rewritable(self) -> Listing:
        return Listing(self.partition, tuple(self._entry(file) for file in self.files.values() if not file.obstacle))

    @property
    def left_alone(self) -> list[Note]:
        return [Note(file.location, file.obstacle) for file in self.files.values() if file.obstacle]

    def _entry(self, file: LiveFile) -> Entry:
        name = file.alias or file.location.removeprefix(f"{self.partition.location}/")
        return Entry(File(name, file.size, int(file.added * 1e9)), access=file.kind)


def parts(target: LoggedTable, partitions: Sequence[Spec] | None = None, where: str | None = None) -> list[Part]:
    """Those that match both arguments."""
    by_spec: dict[tuple[tuple[str, str | None], ...], list[LiveFile]] = defaultdict(list)
    for file in target.files():
        by_spec[tuple(file.spec.items())].append(file)
    found = sorted((_part(target, files) for files in by_spec.values()), key=lambda part: part.partition.name)
    if not (partitions or where):
        return found
    specs = [part.partition.spec for part in found]
    return [found[index] for index in target.engine.selector.select(target.table, specs, partitions, where)]


def as_files(table: Table) -> Table:
    """The table as the planners and runners are to see it. Its buckets are partitions, and in no file's name."""
    return dataclasses.replace(table, format="parquet", buckets=None, hive_serde=False, options={})


def _part(target: LoggedTable, files: Sequence[LiveFile]) -> Part:
    file_format = max(files, key=lambda file: file.added).format

    def judged(file: LiveFile) -> LiveFile:
        if not file.obstacle and not target.store.holds(file.location):
            return dataclasses.replace(file, obstacle="it is not on the table's file system")
        if not file.obstacle and file.format != file_format:
            return dataclasses.replace(file, obstacle=f"it is {file.format}, and the newest file is {file_format}")
        return file

    own = [file.location for file in files if target.store.holds(file.location)]
    directory = parent(os.path.commonprefix(own)) if own else target.table.location  # noqa: RUF071
    # A log may list a file that the readers of a plain directory, and so the planners, would pass over.
    while any(is_hidden(at[len(directory) + 1 :]) for at in own) and not target.store.is_root(directory):
        directory = parent(directory)
    partition = Partition(spec=files[0].spec, location=directory, format=file_format)
    return Part(partition, {file.location: judged(file) for file in files})
