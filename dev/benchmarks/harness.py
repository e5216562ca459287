"""A warm Spark, the benchmark's rows, and timing of contenders that take turns."""

import contextlib
import itertools
import os
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from airflow_provider_layout import Layout

CORES = os.cpu_count()


def spark_settings(workspace):
    return {
        "spark.master": f"local[{CORES}]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.driver.memory": "6g",
        "spark.driver.extraJavaOptions": f"-Dderby.system.home={workspace}",
        "spark.sql.warehouse.dir": str(workspace / "warehouse"),
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{workspace}/metastore;create=true",
        # What a careful user would set for the peers: no job to list local files, no 200 tasks on a few cores.
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
        "spark.sql.shuffle.partitions": str(4 * CORES),
    }


@contextlib.contextmanager
def local_spark(workspace, extra=None):
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    # For the checksums of rows. Among a job's defaults, it would leave every join check to Spark.
    settings = spark_settings(workspace) | {"spark.sql.legacy.allowHashOnMapType": "true"} | (extra or {})
    spark = SparkSession.builder.config(map=settings).enableHiveSupport().getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


def warm_workers(spark, directory):
    """Spark ends Python workers that sit idle for a minute, as they do while the peers have their turn."""
    spark.range(0, 4 * CORES, 1, 2).selectExpr("id", f"id % {2 * CORES} AS p").union(
        spark.range(2 * CORES).selectExpr("id", "id")
    ).write.partitionBy("p").mode("overwrite").parquet(str(directory))
    Layout(spark).compact(str(directory))


def events(spark, rows, tasks):
    """Eight mixed columns."""
    return spark.range(0, rows, 1, tasks).selectExpr(
        "id",
        "pmod(xxhash64(id), 1000000) AS user_id",
        "cast(pmod(xxhash64(id, 1), 1000000) / 100 AS decimal(12, 2)) AS amount",
        "timestamp_micros(1700000000000000 + pmod(xxhash64(id, 2), 86400000000)) AS ts",
        "concat('country-', pmod(xxhash64(id, 3), 20)) AS country",
        "md5(string(id)) AS session",
        "rand(1) AS score",
        "int(pmod(xxhash64(id, 4), 100)) AS quantity",
    )


@dataclass
class Table:
    """A table whose files can be put back as they were, by hard links."""

    name: str
    root: Path

    def save(self):
        link_tree(self.root, self.root.with_suffix(".saved"))

    def reset(self):
        for directory in (self.root, self.root.parent / "_layout"):
            shutil.rmtree(directory, ignore_errors=True)
        link_tree(self.root.with_suffix(".saved"), self.root)


@dataclass
class Contender:
    name: str
    run: Callable[[], object]
    prepare: Callable[[], object] = lambda: None
    """Not timed, like `inspect`."""
    inspect: Callable[[], dict] = dict
    seconds: list = field(default_factory=list)
    peaks: list = field(default_factory=list)
    facts: dict = field(default_factory=dict)

    @property
    def median(self):
        return statistics.median(self.seconds)


def race(contenders, repeats, *, warm_up=True):
    """A round to warm up, then `repeats` timed rounds. The results of the very first round are inspected."""
    for turn in range(repeats + warm_up):
        for contender in contenders:
            seconds, peaks = take_turn(contender)
            if turn >= warm_up:
                contender.seconds.append(seconds)
                contender.peaks.append(peaks)
            if not turn:
                contender.facts = contender.inspect()


def take_turn(contender):
    """Its seconds, and its peaks of memory."""
    contender.prepare()
    os.sync()  # Nobody pays for writing out the last contender's files.
    with _PeakMemory() as memory:
        seconds = timed(contender.run)
    return seconds, memory.peaks


def expect(what, found, expected):
    if found != expected:
        raise SystemExit(f"{what}: {found}, and not {expected}")


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def data_files(directory):
    """Those that Spark would read."""
    files = []
    for parent, directories, names in os.walk(directory):
        directories[:] = [name for name in directories if name[0] not in "._"]
        files += [Path(parent, name) for name in names if name[0] not in "._"]
    return files


def link_tree(source, target, *, without=()):
    """A copy that is made of hard links."""
    shutil.copytree(source, target, copy_function=os.link, ignore=shutil.ignore_patterns(*without))
    return target


def print_table(title, header, rows):
    """As Markdown, ready for the docs."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def peak(contender, process):
    return f"{max(peaks[process] for peaks in contender.peaks) / 2**20:,.0f}"


class _PeakMemory:
    """Resident size of this process, of the JVM, and of the largest Python worker."""

    def __enter__(self):
        self.peaks = dict.fromkeys(("driver", "jvm", "task"), 0)
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._sampler.join()

    def _sample(self):
        me = psutil.Process()
        for tick in itertools.count():
            if self._done.wait(0.05):
                return
            if tick % 10 == 0:  # Finding processes costs more than reading their size.
                processes = [me, *me.children(recursive=True)]
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    role = "driver" if process is me else "jvm" if process.name() == "java" else "task"
                    self.peaks[role] = max(self.peaks[role], process.memory_info().rss)
