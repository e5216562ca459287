"""How the files of one format are read, rewritten and verified.

A format has an adapter for each library that can do this: pyarrow, which works in any Python process, and Spark.
`Footer.needs_spark` and `FileGroup.needs_spark` say when only the second will do.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from airflow_provider_layout.model.rewriting import FileGroup, Footer, RewriteResult
from airflow_provider_layout.model.table import SPARK

PLAIN_KEY_TYPES = ("tinyint", "smallint", "int", "bigint", "string")
"""Types that pyarrow and Spark cannot read differently."""


class ArrowUnavailable(Exception):
    """pyarrow is missing or too old, or cannot reach the store. Spark may still do the work."""


class FileFormat(ABC):
    """What is wrong with a file is returned, never raised, so that it does not stop the work on other files."""

    @abstractmethod
    def footers(self, files: Sequence[tuple[str, int]], sort_by: Sequence[str]) -> list[Footer | str]:
        """For each location and size, the footer, or why the file cannot be used."""

    @abstractmethod
    def row_groups(self, location: str) -> int | None:
        """How many row groups or stripes a file has. None if it is damaged or gone."""

    @abstractmethod
    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        """The rewrite task, for each group, whose footers must come from this format.

        It reads the group's files, routes the rows by bucket if there is a `distribution`, sorts them if there is an
        order, writes them below `scratch`, and verifies and syncs what it wrote. It leaves the old files as they are.
        """


class ArrowFormat(FileFormat):
    """Works in the calling process, so a runner decides where.

    It rewrites no group whose footers or keys need Spark. One task does what a cluster would shuffle.
    """

    @abstractmethod
    def count_buckets(
        self, locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int, hashing: str = SPARK
    ) -> list[dict[int, int] | str]:
        """For each file, its rows in each bucket that has any, or why it cannot be read.

        `keys` are names with the table's types. It raises `NeedsSpark` unless it reads them exactly as Spark would.
        """

    @abstractmethod
    def damage(self, group: FileGroup) -> str | None:
        """What goes wrong in decoding all of a group's files, even if only Spark could rewrite them."""

    @abstractmethod
    def read_keys(self, files: Sequence[tuple[int, str]], keys: Sequence[tuple[str, str]]) -> Iterator[Any]:
        """For numbered locations, record batches of each row's `file` number and its `key0`, `key1`…

        `keys` are names with types from `PLAIN_KEY_TYPES`. It raises unless every file has just those.
        """
