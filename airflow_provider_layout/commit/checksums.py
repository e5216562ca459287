"""The checksums of a backup, taken by the time that its change closes. They show a restore that its files are sound."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

from airflow_provider_layout.commit.journal import Change
from airflow_provider_layout.model.errors import Damaged
from airflow_provider_layout.model.journal import Checksums
from airflow_provider_layout.stores import Store

_RECORD = "checksums"
_FILES_PER_RECORD = 10_000
_LARGE_BYTES = 2**18
"""Files of this size are worth reading side by side on a local disk too."""
_THREADS = 4


def checksums_of(store: Store, locations: Sequence[str], *, are_large: bool = False) -> tuple[str | None, ...]:
    """An object store needs none: it guards an object's bytes itself, and shows when another has taken its name."""

    def checksum(location: str) -> str | None:
        with contextlib.suppress(OSError):  # A drop can move a file that it may not read.
            return store.checksum(location)
        return None

    if not store.has_directories:
        return (None,) * len(locations)
    if are_large and not store.is_remote:
        with ThreadPoolExecutor(_THREADS) as pool:
            return tuple(pool.map(checksum, locations))
    return store.each(checksum, locations)


def record_checksums(change: Change) -> None:
    """Those of all the files that this run has recorded none for."""
    store, backup = change.work.store, change.work.backup(change.id)
    if store.has_directories:
        names = (entry.name for entry in store.scan_if_there(backup) if entry.is_directory)
        _record(change, [name for name in names if name not in change.checksummed])


def record_for_swaps(change: Change, numbers: Iterable[int]) -> None:
    """Each swap's files are read as soon as its number comes."""
    if change.work.store.has_directories:
        _record(change, map(str, numbers))


def _record(change: Change, names: Iterable[str]) -> None:
    store, backup, done = change.work.store, change.work.backup(change.id), set[str]()

    def by_path() -> Iterator[tuple[str, str]]:
        for name in names:
            sizes = {at: entry.file.size for at, entry in store.walk(f"{backup}/{name}") if not entry.is_directory}
            are_large = len(sizes) > 1 and sum(sizes.values()) >= len(sizes) * _LARGE_BYTES
            found = zip(sizes, checksums_of(store, list(sizes), are_large=are_large), strict=True)
            yield from ((location[len(backup) :], value) for location, value in found if value)
            done.add(name)

    checksums = by_path()
    for number in count(max(change.numbers(_RECORD), default=0) + 1):
        if not (some := dict(islice(checksums, _FILES_PER_RECORD))):
            break
        change.write(f"{number}.{_RECORD}", Checksums(some))
    change.checksummed |= done


def recorded_checksums(change: Change) -> dict[str, str]:
    """By location. Files whose record is damaged count as having none."""
    backup, found = change.work.backup(change.id), dict[str, str]()
    for number in reversed(change.numbers(_RECORD)):  # If it was closed twice, the first time counts.
        with contextlib.suppress(Damaged):
            by_path = change.read(f"{number}.{_RECORD}", Checksums).by_path
            found |= {backup + path: value for path, value in by_path.items()}
    return found
