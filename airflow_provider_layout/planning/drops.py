"""What a drop may take: how many partitions, and which files."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.reports import plural
from airflow_provider_layout.model.table import Entry, File, Table, is_within, parent
from airflow_provider_layout.planning import files, formats

# Past these, a drop is more often a wrong predicate or a missing mount than what was meant.
MANY = 1000
FEW = 10


def guard(table: str, count: int, total: int, max_drops: int | None, *, named_in_full: bool = False) -> None:
    """Refuse to drop `count` of `total` partitions, unless that is few enough or was asked for in so many words."""
    if max_drops is not None:
        excess = f"more than max_drops={max_drops}" if count > max_drops else None
    else:
        excess = None if named_in_full else _excess(count, total)
    if excess:
        cause = f"this would drop {count:,} of its {plural(total, 'partition')}, which is {excess}"
        raise Refused(table, cause, f"Nothing was changed. If that is meant, set max_drops to {count}.")


def _excess(count: int, total: int) -> str | None:
    if count and count >= total:
        return "all of them"
    if count > MANY:
        return f"more than {MANY:,}"
    return "more than a quarter" if count > FEW and count * 4 > total else None


class Ownership:
    """Whose files a directory holds, given the locations of all of a table's partitions."""

    def __init__(self, table: Table, locations: Iterable[str], work_dir: str) -> None:
        self._table = table
        self._work_dir = work_dir
        self._uses = Counter(locations)
        self._above: set[str] = set()
        for location in self._uses:
            while (location := parent(location)) and location not in self._above:
                self._above.add(location)

    def reason_to_keep(self, location: str, *, delete_data: bool) -> str | None:
        """Why the files at a dropped partition's location stay."""
        root = self._table.location
        if is_within(root, location):
            return "its location is the table's root" if location == root else "its location holds the table"
        if location in self._above:
            return "its location holds another partition"
        if self._uses[location] > 1:
            return "another partition has the same location"
        if is_within(self._work_dir, location) or is_within(location, self._work_dir):
            return "its location overlaps the work directory"
        if delete_data:
            return None
        if not self._table.managed:
            return "the table is external, and delete_data is not set"
        # It may be another table's directory, which nothing here would show.
        return None if is_within(location, root) else "its location is outside the table, and delete_data is not set"


def reason_to_keep_tree(tree: Mapping[str, Entry]) -> str | None:
    """Why the contents of a directory, by their paths below it, are not simply one partition's files."""
    for path, entry in tree.items():
        if entry.is_link:
            return f"it holds a link, {path}"
        if owner := formats.owner_by_name(entry.name):
            return f"it holds {path}, which belongs to {owner}"
        if entry.is_directory and "=" in entry.name and is_visible(path):
            return f"it holds {path}, which looks like another partition"
    return None


def is_visible(path: str) -> bool:
    """Whether a reader could take the file at this path below a partition's directory for data."""
    return not any(map(files.is_hidden, path.split("/"))) and not files.is_fence(path)


def fence_names(change_id: str, file_format: str, paths: Iterable[str]) -> tuple[str, ...]:
    if file_format in formats.REWRITABLE:
        return files.fence_names(change_id, file_format, filter(is_visible, paths))
    # A reader of text would take a fence for rows. One that it must first unzip makes it fail.
    return (f"{files.FENCE_PREFIX}{change_id}.gz",)


def digest(found: Iterable[File]) -> str:
    """Changes when a data file is added, removed or written."""
    listing = sorted((file.name, file.size, file.mtime_ns) for file in found if is_visible(file.name))
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def without_statistics(parameters: Mapping[str, str]) -> dict[str, str]:
    counts = ("numFiles", "totalSize", "numRows", "rawDataSize", "COLUMN_STATS_ACCURATE")
    return {k: v for k, v in parameters.items() if k not in counts and not k.startswith("spark.sql.statistics.")}
