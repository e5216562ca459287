"""Parquet as an `ArrowFormat`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from airflow_provider_layout.formats.arrow.filesystems import require_usable
from airflow_provider_layout.formats.arrow.scratch import rewrite_each
from airflow_provider_layout.formats.base import ArrowFormat
from airflow_provider_layout.formats.parquet.arrow.footers import count_row_groups, read_footers
from airflow_provider_layout.formats.parquet.arrow.keys import count_buckets, read_keys
from airflow_provider_layout.formats.parquet.arrow.rewriting import damage, rewrite
from airflow_provider_layout.model.rewriting import FileGroup, Footer, RewriteResult
from airflow_provider_layout.model.table import SPARK


class ArrowParquet(ArrowFormat):
    def footers(self, files: Sequence[tuple[str, int]], sort_by: Sequence[str]) -> list[Footer | str]:
        if files:
            require_usable(files[0][0])
        return list(read_footers(files, sort_by))

    def row_groups(self, location: str) -> int | None:
        return count_row_groups(location)

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        return rewrite_each(groups, scratch, rewrite)

    def damage(self, group: FileGroup) -> str | None:
        return damage(group)

    def read_keys(self, files: Sequence[tuple[int, str]], keys: Sequence[tuple[str, str]]) -> Iterator[Any]:
        return read_keys(files, keys)

    def count_buckets(
        self, locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int, hashing: str = SPARK
    ) -> list[dict[int, int] | str]:
        return list(count_buckets(locations, keys, num_buckets, hashing))
