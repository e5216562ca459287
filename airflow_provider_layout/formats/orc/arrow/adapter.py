"""ORC as an `ArrowFormat`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from airflow_provider_layout.formats.arrow.filesystems import open_input, read_ahead, require_usable
from airflow_provider_layout.formats.arrow.scratch import rewrite_each
from airflow_provider_layout.formats.base import ArrowFormat
from airflow_provider_layout.formats.orc.arrow.keys import count_buckets, read_keys
from airflow_provider_layout.formats.orc.arrow.limits import why_not_rewritten
from airflow_provider_layout.formats.orc.arrow.rewriting import damage, rewrite
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Tail
from airflow_provider_layout.formats.orc.footers import Facts, footers_of
from airflow_provider_layout.model.errors import NeedsSpark, describe
from airflow_provider_layout.model.rewriting import FileGroup, Footer, RewriteResult
from airflow_provider_layout.model.table import SPARK


class ArrowOrc(ArrowFormat):
    def footers(self, files: Sequence[tuple[str, int]], sort_by: Sequence[str]) -> list[Footer | str]:
        locations = [location for location, _ in files]
        if locations:
            require_usable(locations[0])
        facts = dict(zip(locations, read_ahead(partial(_facts, sort_by=sort_by), locations), strict=True))
        return footers_of(locations, [facts[at] for at in locations], lambda at: not facts[at]["has_union"])

    def row_groups(self, location: str) -> int | None:
        try:
            with open_input(location) as source:
                return len(Tail(source).stripes)
        except (NeedsSpark, *MALFORMED):
            return None

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        return rewrite_each(groups, scratch, rewrite)

    def damage(self, group: FileGroup) -> str | None:
        return damage(group)

    def read_keys(self, files: Sequence[tuple[int, str]], keys: Sequence[tuple[str, str]]) -> Iterator[Any]:
        return read_keys(files, keys)

    def count_buckets(
        self, locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int, hashing: str = SPARK
    ) -> list[dict[int, int] | str]:
        return count_buckets(locations, keys, num_buckets, hashing)


def _facts(location: str, sort_by: Sequence[str]) -> Facts:
    try:
        with open_input(location) as source:
            facts = (tail := Tail(source)).facts()
            facts["needs_spark"] = why_not_rewritten(tail, facts, sort_by)
            facts["has_union"] = "uniontype" in tail.columns.kinds
            return facts
    except MALFORMED as error:
        return {"error": describe(error)}
