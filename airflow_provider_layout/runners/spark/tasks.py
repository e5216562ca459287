"""The functions that Spark calls in its executors' Python."""

from __future__ import annotations

import gc
import pickle
import sys
import zipimport
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from airflow_provider_layout.formats.base import ArrowFormat, ArrowUnavailable
from airflow_provider_layout.formats.registry import open_arrow_format
from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.rewriting import ArrowAccess, Footer, RewriteResult


@dataclass(frozen=True)
class Tasks:
    """Those of one job. Each is given its share of the work."""

    file_format: str
    accesses: Sequence[ArrowAccess]
    dialect: Dialect | None = None

    def footers(
        self, files: Sequence[tuple[str, int]], sort_by: Sequence[str]
    ) -> list[Footer | str] | ArrowUnavailable:
        try:
            return self._open().footers(files, sort_by)
        except ArrowUnavailable as obstacle:  # Spark would answer an exception by trying again.
            return obstacle
        except NeedsSpark as obstacle:
            return ArrowUnavailable(obstacle.reason)

    def rewrite(self, pickled_groups: bytes, scratch: str) -> list[RewriteResult]:
        return self._open().rewrite(pickle.loads(pickled_groups), scratch)

    def read_keys(
        self, batches: Iterable[Any], shares: Sequence[Sequence[tuple[int, str]]], keys: Sequence[tuple[str, str]]
    ) -> Iterator[Any]:
        """`batches` hold positions in `shares`."""
        adapter = self._open()
        for batch in batches:
            for position in batch.column(0).to_pylist():
                yield from adapter.read_keys(shares[position], keys)

    def _open(self) -> ArrowFormat:
        adapter = open_arrow_format(self.file_format, self.accesses, self.dialect)
        _prepare_worker()
        return adapter


@cache
def _prepare_worker() -> None:
    """Spare the worker two chores that PySpark repeats for each task. Either takes as long as merging a small group."""
    # It collects garbage, which would walk every module that has been imported.
    gc.freeze()
    # And it has every zip on its path indexed again, Spark's own jar among them. Those that are there never change.
    for importer in sys.path_importer_cache.values():
        if isinstance(importer, zipimport.zipimporter):
            importer.invalidate_caches = lambda: None  # type: ignore[method-assign]
