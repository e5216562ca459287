"""The functions that the pool calls, in a worker or in the calling process."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from airflow_provider_layout.formats.registry import open_arrow_format
from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.rewriting import ArrowAccess, FileGroup, Footer, RewriteResult

T = TypeVar("T")
R = TypeVar("R")


def with_fetched(contents: Mapping[str, bytes], task: Callable[[], T]) -> T:
    """Run a task that need not ask the store for these locations."""
    if not contents:
        return task()
    from airflow_provider_layout.formats.arrow.filesystems import serving

    with serving(contents):
        return task()


def timed(task: Callable[[list[T]], list[R]], items: Sequence[T]) -> list[tuple[R, float]]:
    """Each item's result, and the processor time that it took."""
    results = []
    for item in items:
        start = time.thread_time()
        results.append((task([item])[0], time.thread_time() - start))
    return results


@dataclass(frozen=True)
class Tasks:
    file_format: str
    accesses: Sequence[ArrowAccess]
    dialect: Dialect | None = None

    def footers(self, files: Sequence[tuple[str, int]], sort_by: Sequence[str]) -> list[Footer | str]:
        return open_arrow_format(self.file_format, self.accesses, self.dialect).footers(files, sort_by)

    def row_groups(self, location: str) -> int | None:
        return open_arrow_format(self.file_format, self.accesses).row_groups(location)

    def without_rows(self, location: str) -> bytes:
        from airflow_provider_layout.formats import empty
        from airflow_provider_layout.formats.arrow import filesystems

        filesystems.use(self.accesses)
        with filesystems.open_input(location) as source:
            return empty.without_rows(source, self.file_format)

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        return open_arrow_format(self.file_format, self.accesses).rewrite(groups, scratch)

    def damage(self, groups: Sequence[FileGroup]) -> list[str | None]:
        return list(map(open_arrow_format(self.file_format, self.accesses).damage, groups))

    def count_buckets(
        self, locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int, hashing: str
    ) -> list[dict[int, int] | str]:
        return open_arrow_format(self.file_format, self.accesses).count_buckets(locations, keys, num_buckets, hashing)
