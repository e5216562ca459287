"""Where a task's new files go. They are synced in the background, while the task goes on to its next group."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from airflow_provider_layout.formats.arrow.filesystems import sync
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import FileGroup, NotRewritten, RewriteResult

_SYNCS = 4  # A file system serves those that wait together with one write to its journal.


class Scratch:
    """For one group."""

    def __init__(self, directory: str, pool: Executor) -> None:
        self._directory, self._pool = directory, pool
        self._syncs: list[Future[None]] = []

    def new_location(self) -> str:
        """Each attempt has its own names, so that a speculative twin of a task cannot spoil a verified file."""
        return f"{self._directory}/{uuid.uuid4().hex}"

    def sync_soon(self, location: str, *, is_whole: bool = True) -> None:
        """A file that is not whole is synced as far as it is written, unless the disk is busy."""
        if is_whole or not self._syncs or self._syncs[-1].done():
            self._syncs.append(self._pool.submit(sync, location))

    def once_synced(self, result: RewriteResult) -> RewriteResult:
        errors = [error for future in self._syncs if (error := future.exception())]
        return NotRewritten(describe(errors[0])) if errors and not isinstance(result, NotRewritten) else result


def rewrite_each(
    groups: Sequence[FileGroup], directory: str, rewrite: Callable[[FileGroup, Scratch], RewriteResult]
) -> list[RewriteResult]:
    with ThreadPoolExecutor(_SYNCS) as pool:
        scratches = [Scratch(directory, pool) for _ in groups]
        results = list(map(rewrite, groups, scratches))
        return list(map(Scratch.once_synced, scratches, results))
