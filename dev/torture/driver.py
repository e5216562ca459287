"""Maintenance runs, each in a process of its own that names its steps and stops at chosen ones.

A JVM takes longer to start than many runs do, so they are forked from one process that has Spark running.
"""

import collections
import functools
import os
import re
import sys
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path

from dev.torture.hosting import spark_session

LAPSE_SECONDS = 0.6
_FILE_EVENTS = {"os.rename": 2, "os.link": 2, "os.remove": 1, "os.mkdir": 1, "os.rmdir": 1, "os.chmod": 1}
"""Python's audit events, each with the number of its arguments that are paths."""
_METASTORE_CALLS = ("create_partitions", "alter_partitions", "drop_partition", "edit_table_parameters")


@dataclass(frozen=True)
class Moment:
    """Just before the step that comes `later` steps after the first one to match, or before `each` that matches."""

    pattern: str
    later: int = 0
    each: bool = False


class Launcher:
    def __init__(self, conf):
        import pyarrow as pa
        import pyarrow.parquet as pq

        from airflow_provider_layout import Layout
        from airflow_provider_layout.commit import lease

        lease.LAPSE_SECONDS, lease._HEARTBEAT_SECONDS, lease._POLL_SECONDS = LAPSE_SECONDS, LAPSE_SECONDS / 6, 0.05
        # Pinned connections belong to threads, whose end in a fork would close them for this process too.
        os.environ["PYSPARK_PIN_THREAD"] = "false"
        self._spark = spark_session(conf)
        # This ships the engine to the executors, once for all forks.
        (sample := Path("sample").resolve()).mkdir(exist_ok=True)
        for name in "ab":
            pq.write_table(pa.table({"id": [1]}), sample / f"{name}.parquet")
        Layout(self._spark).compact(sample.as_uri(), dry_run=True)

    def launch(self, line, method, arguments, moments, without):
        from airflow_provider_layout.tables.plain import compacting

        if pid := os.fork():
            line.close()
            return pid
        try:
            client = self._spark.sparkContext._gateway._gateway_client
            self._inherited, client.deque = client.deque, collections.deque()
            self._spark.sparkContext.setJobGroup(str(os.getpid()), method, interruptOnCancel=True)
            if without:
                SABOTAGE[without]()
            if any(moment.later % 2 for moment in moments.values()):  # As in a larger table.
                compacting._BACKGROUND_FILES = 0
            _announce_steps(_Stepper(line, moments))
            line.send(_run(self._spark.newSession(), method, arguments))
        finally:
            os._exit(0)

    def reap(self, pid):
        """A dead driver's jobs end with it."""
        os.waitpid(pid, 0)
        self._spark.sparkContext.cancelJobGroup(str(pid))


def _run(spark, method, arguments):
    from airflow_provider_layout import Layout, LayoutError

    try:
        return "report", getattr(Layout(spark, lease_wait=30), method)(**arguments).to_dict()
    except LayoutError as error:
        return "error", str(error)
    except Exception:
        return "crash", traceback.format_exc()


class _Stepper:
    def __init__(self, line, moments):
        self._line, self._moments = line, moments
        self._thread = threading.get_ident()
        self._lock = threading.Lock()
        self._count = 0
        self._due = {}

    def __call__(self, step):
        if threading.get_ident() == self._thread or threading.current_thread().name == "layout-commit":
            with self._lock:
                self._announce(step)

    def _announce(self, step):
        self._count += 1
        self._line.send(("step", step))
        for name, moment in self._moments.items():
            if (moment.each or name not in self._due) and re.search(moment.pattern, step):
                self._due[name] = self._count + moment.later
            if self._due.get(name) == self._count:
                self._line.send(("moment", name))
                self._line.recv()


def _announce_steps(step):
    """A step is one system call that changes a directory, one write to the metastore, or one SQL command."""
    from pyspark.sql import SparkSession

    from airflow_provider_layout.catalogs.spark.metastore import Metastore

    def on_event(event, arguments):
        if count := _FILE_EVENTS.get(event):
            step(" ".join([event.removeprefix("os."), *map(str, arguments[:count])]))

    def announce(owner, method, describe):
        original = getattr(owner, method)

        @functools.wraps(original)
        def announced(*arguments, **options):
            step(describe(arguments))
            return original(*arguments, **options)

        setattr(owner, method, announced)

    sys.addaudithook(on_event)
    announce(SparkSession, "sql", lambda arguments: "sql " + " ".join(arguments[1].split()))
    for method in _METASTORE_CALLS:
        announce(Metastore, method, lambda _, method=method: f"metastore {method}")


def _without_fence():
    from airflow_provider_layout.planning import swaps

    swaps.fence_names = lambda *_: ()


def _without_journal():
    """The records stay in memory, and so die with the run."""
    from airflow_provider_layout.commit import records

    kept = {}

    def create(work, location, record):
        if kept.setdefault(location, record) is not record:
            raise FileExistsError(location)

    def read(work, location, kind):
        return kept[location] if location in kept else stored(work, location, kind)

    stored, records.create, records.read = records.read, create, read


SABOTAGE = {"fence": _without_fence, "journal": _without_journal}
