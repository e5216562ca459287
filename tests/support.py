"""Tiny tables, Spark's reading of them, and faults to inject."""

import contextlib
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

from airflow_provider_layout.commit import lease
from airflow_provider_layout.stores.local import LocalStore

ORC_FOR_SPARK = "orc OPTIONS ('orc.row.index.stride' '0')"
"""A table `using` this has files that only Spark rewrites."""


def make_table(spark, name, *, using="parquet", partitions=2, files=3, rows=4, clause=""):
    """A table (id, v, p) with `files` files of `rows` rows in each partition. Returns its directory."""
    spark.sql(
        f"CREATE TABLE {name} (id BIGINT, v STRING, p INT) USING {using}"
        f" {'PARTITIONED BY (p)' if partitions else ''} {clause}"
    )
    width = max(partitions, 1)
    spark.range(0, files * rows * width, 1, files).selectExpr(
        "id", "concat('v', id)", f"cast(id % {width} AS int)"
    ).write.insertInto(name)
    return root_of(spark, name)


def root_of(spark, name):
    described = spark.sql(f"DESCRIBE EXTENDED {name}").collect()
    return Path(next(row[1] for row in reversed(described) if row[0] == "Location").removeprefix("file:"))


def read(spark, table):
    """Every row, as a reader that has cached nothing sees it."""
    if isinstance(table, Path):
        frame = spark.read.option("mergeSchema", "true").parquet(str(table))
    else:
        spark.catalog.refreshTable(table)
        frame = spark.table(table)
    return Counter(map(repr, frame.collect()))


def data_files(directory):
    return sorted(path for path in Path(directory).rglob("*") if path.is_file() and path.name[0] not in "._")


def fences(directory):
    return sorted(Path(directory).rglob("*LAYOUT-SWAP-IN-PROGRESS-*"))


def snapshot(directory):
    """Each file below a directory, with its size and time."""
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}


def work_dir(root):
    return root.parent / "_layout" / root.name


class Saved:
    """A directory's contents, to go back to."""

    def __init__(self, directory, copy):
        self._directory, self._copy = directory, copy
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(directory, copy)

    def reset(self):
        shutil.rmtree(self._directory)
        shutil.copytree(self._copy, self._directory)


class Killed(BaseException):
    """Stands for SIGKILL: from the moment it is raised, the run can do nothing more to storage."""


WRITES = ("create", "move", "delete", "delete_tree", "remove_if_empty", "make_directory", "copy_access")


class Steps:
    """Calls `action(step, call)` before each of a run's writes to storage, counted from 0."""

    def __init__(self, action=None, *, methods=WRITES, store=LocalStore):
        self.calls = []
        self.dead = False
        self._action, self._methods, self._store = action, methods, store
        self._busy = False

    def __enter__(self):
        self._patches = contextlib.ExitStack()
        for method in self._methods:
            self._patches.enter_context(mock.patch.object(self._store, method, self._wrap(method)))
        if "list" in self._methods and "scan" in vars(self._store):  # It is a listing too.
            self._patches.enter_context(mock.patch.object(self._store, "scan", self._wrap("scan", "list")))
        return self

    def __exit__(self, kind, *_):
        self._patches.close()
        return kind is Killed

    def _wrap(self, method, name=None):
        original = getattr(self._store, method)

        def wrapper(store, *args, **kwargs):
            if self.dead:
                raise Killed
            if not self._busy:  # What the action itself does to storage is no step.
                self.calls.append(" ".join([name or method, *(arg for arg in args if isinstance(arg, str))]))
                self._busy = True
                try:
                    if self._action:
                        self._action(len(self.calls) - 1, self.calls[-1])
                except Killed:
                    self.dead = True
                    raise
                finally:
                    self._busy = False
            return original(store, *args, **kwargs)

        return wrapper


METASTORE = ("drop_partition", "create_partitions", "alter_partitions", "edit_table_parameters")


class AllSteps(Steps):
    """Counts writes to the metastore as steps too, and stops them once the run is dead."""

    def __enter__(self):
        from airflow_provider_layout.catalogs.spark.metastore import Metastore

        super().__enter__()
        store, self._store = self._store, Metastore
        for method in METASTORE:
            self._patches.enter_context(mock.patch.object(Metastore, method, self._wrap(method)))
        self._store = store
        return self


def open_table(spark, name, **settings):
    from airflow_provider_layout.engines.context import Context
    from airflow_provider_layout.engines.spark import SparkEngine
    from airflow_provider_layout.model.requests import Settings
    from airflow_provider_layout.tables.plain.table import PlainTable

    return PlainTable(Context(SparkEngine(spark), Settings(**settings)), name)


def at(when, action, **options):
    """Run `action` once: before step number `when`, or before the first call whose text holds all of its words."""
    done = []

    def maybe(step, call):
        if not done and (step == when if isinstance(when, int) else all(word in call for word in when.split())):
            done.append(step)
            action()

    steps = (AllSteps if when in METASTORE else Steps)(maybe, **options)
    steps.fired = done
    return steps


def kill():
    raise Killed


def fail():
    raise OSError("injected fault")


def lapsed_leases():
    return mock.patch.object(lease, "LAPSE_SECONDS", -1.0)
