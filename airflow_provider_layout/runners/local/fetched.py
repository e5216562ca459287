"""The small files of a remote store, read once for both their footers and their rows.

They are held in memory, and go to a worker with its task, so a run that is killed leaves no copy of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate

from airflow_provider_layout.model.rewriting import FileGroup
from airflow_provider_layout.model.table import File
from airflow_provider_layout.stores.base import Store

_FILE_BYTES = 2**20
"""A larger file takes longer to arrive than a request does."""
_TOTAL_BYTES = 128 * 2**20


class Fetched:
    """Files go by their locations and by what their listing said, so one that was replaced since is not found."""

    def __init__(self, store: Store, files: Sequence[tuple[str, File]] = ()) -> None:
        """The smallest come first. Those that do not fit, or cannot be read, are left to the tasks."""
        small = sorted((item for item in files if 0 < item[1].size <= _FILE_BYTES), key=lambda item: item[1].size)
        totals = accumulate(file.size for _, file in small)
        self._contents = store.fetch([item for item, total in zip(small, totals, strict=True) if total <= _TOTAL_BYTES])

    def of_files(self, files: Iterable[tuple[str, File]]) -> dict[str, bytes]:
        """By location."""
        return {item[0]: self._contents[item] for item in files if item in self._contents} if self._contents else {}

    def of_groups(self, groups: Iterable[FileGroup]) -> dict[str, bytes]:
        return self.of_files(_inputs(groups))

    def release(self, groups: Iterable[FileGroup]) -> None:
        for item in _inputs(groups) if self._contents else ():
            self._contents.pop(item, None)


def _inputs(groups: Iterable[FileGroup]) -> Iterable[tuple[str, File]]:
    return (item for group in groups for item in zip(group.locations, group.files, strict=True))
