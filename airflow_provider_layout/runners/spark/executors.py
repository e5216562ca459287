"""Shares the work of an `ArrowFormat` among the Python workers of Spark's executors."""

from __future__ import annotations

import pickle
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from airflow_provider_layout.formats.base import ArrowUnavailable
from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import ArrowAccess, FileGroup, Footer, RewriteResult
from airflow_provider_layout.runners.bundle import write_bundle
from airflow_provider_layout.runners.shares import share_files, share_groups
from airflow_provider_layout.runners.spark.tasks import Tasks

_shipped: weakref.WeakKeyDictionary[Any, tempfile.TemporaryDirectory[str]] = weakref.WeakKeyDictionary()


class Executors:
    """Each method raises `ArrowUnavailable` if pyarrow has no way to the store."""

    def __init__(self, context: SparkContext, accesses: Callable[[Iterable[str]], list[ArrowAccess]]) -> None:
        self._context = context
        self._accesses = accesses

    @property
    def cores(self) -> int:
        return int(self._context.defaultParallelism)

    def footers(
        self, files: Sequence[tuple[str, int]], file_format: str, sort_by: Sequence[str], dialect: Dialect | None = None
    ) -> list[Footer | str]:
        """It also raises if the executors cannot run pyarrow, so that a footer from here promises that they can."""
        tasks = self._tasks(file_format, (location for location, _ in files), dialect)
        shares = share_files(files, self.cores).lists
        try:
            work = self._context.parallelize(shares, len(shares))
            answers = work.map(partial(tasks.footers, sort_by=sort_by)).collect()
        except (PySparkException, Py4JJavaError) as error:
            raise ArrowUnavailable(f"Python tasks fail on the executors: {describe(error)}") from error
        footers: list[Footer | str] = []
        for answer in answers:
            if isinstance(answer, ArrowUnavailable):
                raise answer
            footers += answer
        return footers

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        """The groups have one format."""
        tasks = self._tasks(groups[0].format, (group.partition.location for group in groups))
        shares = share_groups(groups, self.cores)
        # PySpark's own pickler calls back into Python for each object, and takes five times as long.
        work = self._context.parallelize(list(map(pickle.dumps, shares.lists)), len(shares.lists))
        return shares.in_order(work.map(partial(tasks.rewrite, scratch=scratch)).collect())

    def read_keys(
        self, session: SparkSession, locations: Sequence[str], file_format: str, keys: Sequence[tuple[str, str]]
    ) -> DataFrame:
        """Each row's `file`, a position in `locations`, and its `key0`, `key1`…"""
        tasks, count = self._tasks(file_format, locations), min(self.cores, len(locations))
        shares = [list(enumerate(locations))[start::count] for start in range(count)]
        schema = ", ".join(["file int", *(f"key{index} {kind}" for index, (_, kind) in enumerate(keys))])
        return session.range(0, count, 1, count).mapInArrow(partial(tasks.read_keys, shares=shares, keys=keys), schema)

    def _tasks(self, file_format: str, locations: Iterable[str], dialect: Dialect | None = None) -> Tasks:
        tasks = Tasks(file_format, self._accesses(locations), dialect)
        self._ship_engine()
        return tasks

    def _ship_engine(self) -> None:
        """Give the executors this package, which a session made by the caller has not."""
        if self._context not in _shipped:
            _shipped[self._context] = directory = tempfile.TemporaryDirectory()
            bundle = Path(directory.name, f"airflow-layout-{uuid.uuid4().hex[:8]}.zip")
            write_bundle(bundle)
            self._context.addPyFile(str(bundle))
