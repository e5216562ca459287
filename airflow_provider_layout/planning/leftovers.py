"""What dead jobs leave in a table's directories, and when it may go or come back. No reader sees any of it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from airflow_provider_layout.model.journal import Incoming, Leftovers, Swap
from airflow_provider_layout.model.reports import format_time
from airflow_provider_layout.model.table import ARCHIVES, Entry, File, Partition
from airflow_provider_layout.planning.files import files_of, is_hidden
from airflow_provider_layout.planning.formats import MARKERS
from airflow_provider_layout.planning.restoring import ALREADY

Tree = Mapping[str, Entry]
"""Some entries of a directory and all that is below them, by their paths."""

_IMPALA = "_impala_insert_staging"
# Whole names, since `_temporary_old` is a person's. S3A's `__magic` stands for uploads, which only S3A can abort.
_STAGING = re.compile(
    r"_temporary|\.spark-staging-[\w-]+|\.hive-staging(_hive_[\w-]+)?"
    r"|\.staging_[0-9]{13}[\w-]*"  # Flink's batch jobs.
    rf"|_(SCRATCH|DYN)[0-9]\.[0-9][\w.-]*|{_IMPALA}"  # HCatalog's, and Impala's.
)
# Where an overwrite's files wait while it deletes those that they replace.
_FINISHED = re.compile(r"(?:\.spark-staging-[^/]+|\.hive-staging[^/]*/-ext-10000)((?:/[^/=]+=[^/]*)*)/[^/._][^/]*")
_CHECKSUM = re.compile(r"\.(.+)\.crc", re.DOTALL)
_RECOVERED_BY_NAME = re.compile(r"\.inprogress\b|\.in-progress$|^_.*\.pending$|^\+tmp$")


@dataclass(frozen=True)
class Leftover:
    """A staging directory or an orphaned checksum, without its files, of which a table may have millions."""

    partition: Partition
    name: str
    files: int
    size: int
    touched: float
    """When anything in it last changed."""
    obstacle: str | None = None

    @property
    def location(self) -> str:
        return f"{self.partition.location}/{self.name}"

    def reason_to_keep(self, idle_time: timedelta, now: float) -> str | None:
        if self.touched + idle_time.total_seconds() > now:
            return f"its job may be alive: it was last touched at {format_time(self.touched)}"
        return self.obstacle


def is_staging(entry: Entry) -> bool:
    return entry.is_directory and is_hidden(entry.name) and _STAGING.fullmatch(entry.name) is not None


def checksummed(name: str) -> str | None:
    """The file whose checksum Hadoop keeps under this name."""
    return match[1] if (match := _CHECKSUM.fullmatch(name)) else None


def candidates(entries: Sequence[Entry]) -> list[Entry]:
    """The staging directories and the orphaned checksums in a directory's whole listing."""
    hidden = [entry for entry in entries if entry.name.startswith((".", "_"))]
    owners = {None, *(entry.name for entry in entries)} if hidden else set()
    return [
        entry
        for entry in hidden
        if is_staging(entry) or (not entry.is_directory and checksummed(entry.name) not in owners)
    ]


def by_name(tree: Tree) -> dict[str, dict[str, Entry]]:
    """The part of a tree at and below each of its names."""
    parts: dict[str, dict[str, Entry]] = {}
    for path, entry in tree.items():
        parts.setdefault(path.partition("/")[0], {})[path] = entry
    return parts


def summed_up(partition: Partition, name: str, tree: Tree) -> Leftover | None:
    if name == _IMPALA and len(tree) == 1:
        return None  # Impala keeps it between jobs.
    sizes = [entry.file.size for entry in tree.values() if not entry.is_directory]
    touched = max(entry.modified for entry in tree.values())
    return Leftover(partition, name, len(sizes), sum(sizes), touched, _obstacle(tree))


def destinations(tree: Tree) -> list[str]:
    """Where a job's finished files were to go, such as `/day=1`, from the directory that it staged them in."""
    matches = (_FINISHED.fullmatch(path) for path, entry in tree.items() if not entry.is_directory)
    return sorted({match[1] for match in matches if match})


def clearing(partition: Partition, tree: Tree) -> Swap:
    leftovers = Leftovers(tuple(sorted(by_name(tree))), _directories(tree))
    return Swap(partition=partition, outgoing=tuple(files_of(tree).values()), leftovers=leftovers)


def objection(swap: Swap, leftovers: Leftovers, tree: Tree, names: Iterable[str]) -> str | None:
    """Why a swap must not go on, by a new look at its leftovers and at the `names` in their directory."""
    if owner := min(set(map(checksummed, leftovers.names)) & set(names) - {None}, key=str, default=None):
        return f"{owner} was written since, and an old checksum would make it unreadable"
    if leftovers.origin:
        used = strangers(leftovers, tree)
        return f"a job has used {used[0].partition('/')[0]} since" if used else None
    was = {file.name: file for file in (*swap.outgoing, *leftovers.directories)}
    now = files_of(tree) | {file.name: file for file in _directories(tree)}
    changed = (path for path in sorted(was.keys() | now.keys()) if was.get(path) != now.get(path))
    return next((f"{path.partition('/')[0]} has changed, so its job may be alive" for path in changed), None)


def strangers(leftovers: Leftovers, tree: Tree) -> list[str]:
    """The paths of all files, and of the directories that the swap does not know."""
    own = {file.name for file in leftovers.directories}
    return sorted(path for path, entry in tree.items() if not (entry.is_directory and path in own))


def inverse(swap: Swap, leftovers: Leftovers, tree: Tree, names: Iterable[str], backed_up: Tree) -> Swap | str:
    """What undoes a swap of leftovers, or why nothing does."""
    present, held = files_of(tree), files_of(backed_up)
    if leftovers.origin:
        back = {item.file.name: item.file for item in swap.incoming}
        if not tree:
            return ALREADY
        is_same = present.keys() == back.keys() and all(file.was(present[path]) for path, file in back.items())
        if not is_same or strangers(leftovers, tree) != sorted(back):
            return "a job has used its staging directories since"
        return clearing(swap.partition, tree)
    if not held and all(file.name in tree for file in swap.outgoing or leftovers.directories):
        return ALREADY
    if lost := next((file for file in swap.outgoing if not file.was(held.get(file.name))), None):
        return f"{lost.name} is missing from the backup, or has changed"
    leftovers = dataclasses.replace(leftovers, origin=swap.backup)
    incoming = tuple(Incoming(file, swap.backup) for file in swap.outgoing)
    found = Swap(partition=swap.partition, incoming=incoming, leftovers=leftovers)
    return objection(found, leftovers, tree, names) or found


def _directories(tree: Tree) -> tuple[File, ...]:
    return tuple(dataclasses.replace(tree[path].file, name=path) for path in sorted(tree) if tree[path].is_directory)


def _obstacle(tree: Tree) -> str | None:
    for path, entry in tree.items():
        if entry.is_link:
            return f"{path} is a symbolic link"
        if entry.access in ARCHIVES:
            return f"{path} is an archived object"
        if entry.name in (*MARKERS, "_layout"):
            return f"{path} belongs to another table"
        if "/" in path and _RECOVERED_BY_NAME.search(entry.name):
            return f"a stream may recover {path} by its name"
    return None
