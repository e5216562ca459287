"""Where rows are read and rewritten."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.rewriting import UNDECODABLE, FileGroup, Footer, NotRewritten, RewriteResult
from airflow_provider_layout.model.table import BucketSpec, File, Table

TASKS_PER_CORE = 4
"""Enough to keep every core busy to the end of a batch, and few enough that a run stops or resumes in small steps."""

Deliver = Callable[[Sequence[FileGroup], Sequence[RewriteResult]], None]


class Runner(ABC):
    """Runs tasks on the files of one store. It writes only below the `scratch` that it is given."""

    @property
    @abstractmethod
    def parallelism(self) -> int:
        """How many tasks run at once."""

    @abstractmethod
    def footers(
        self, files: Sequence[tuple[str, int]], file_format: str, sort_by: Sequence[str], dialect: Dialect | None = None
    ) -> list[Footer | str]:
        """For each location and size, the footer, or why the file cannot be used. Text needs its `dialect`."""

    def footers_to_rewrite(
        self,
        files: Sequence[tuple[str, File]],
        file_format: str,
        sort_by: Sequence[str],
        dialect: Dialect | None = None,
    ) -> list[Footer | str]:
        """As `footers`, for files whose rows are wanted next, and so may be read now."""
        return self.footers([(location, file.size) for location, file in files], file_format, sort_by, dialect)

    @abstractmethod
    def peek(
        self, files: Sequence[tuple[str, int]], file_format: str, dialect: Dialect | None = None
    ) -> list[Footer | str]:
        """As `footers`, for a few files and with no executor. Compare their kinds only with each other."""

    @abstractmethod
    def row_groups(self, location: str, file_format: str) -> int | None:
        """How many row groups or stripes a file has, with no executor. None if it is damaged or gone."""

    @abstractmethod
    def without_rows(self, location: str, file_format: str) -> bytes:
        """A file like this Parquet or ORC file but with no rows, made with no executor."""

    def adopt(self, groups: Sequence[FileGroup]) -> list[FileGroup]:
        """Planned groups as this runner would do them, so that a report names the path that they take."""
        return list(groups)

    @abstractmethod
    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        """Write and verify each group's new files."""

    def rewrite_each(self, groups: Sequence[FileGroup], scratch: str, deliver: Deliver) -> None:
        """As `rewrite`, but hands results over as soon as it has them, on the calling thread."""
        deliver(groups, self.rewrite(groups, scratch))

    def damage(self, groups: Sequence[FileGroup], scratch: str) -> list[str | None]:
        """For each group, what goes wrong in reading its files to their ends."""
        # A rewrite whose result is thrown away reads every file by the path that can.
        return list(map(_damage, self.rewrite(groups, scratch)))

    @abstractmethod
    def misplaced(
        self, table: Table, spec: BucketSpec, expected: Mapping[str, int], *, are_new: bool = False
    ) -> set[str]:
        """Those locations that hold a row of another bucket than the one expected."""

    @abstractmethod
    def rows_by_bucket(self, table: Table, spec: BucketSpec, locations: Sequence[str]) -> dict[int, int]: ...


def _damage(result: RewriteResult) -> str | None:
    if isinstance(result, NotRewritten) and (result.failed or UNDECODABLE in result.reason):
        return result.reason
    return None
