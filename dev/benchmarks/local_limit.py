"""The same compaction at growing sizes, with and without Spark, to find the size from which a cluster pays."""

import itertools
import os
import shutil
import statistics
from dataclasses import dataclass

from dev.benchmarks.deployment import deployment
from dev.benchmarks.harness import CORES, Contender, Table, data_files, events, expect, print_table, take_turn

CLUSTERS = (4, 16)
"""How many times this machine's cores."""
MB = 2**20
_DISTINCT_ROWS = 1_000_000


@dataclass(frozen=True)
class Work:
    name: str
    rows_per_file: int
    sizes: tuple[int, ...]
    """In MB, roughly."""
    flags: tuple[str, ...] = ()


WORKS = (
    Work("Merge files of 100,000 rows", 100_000, (128, 1024, 3072)),
    Work("Merge files of 1,000 rows", 1000, (64, 512)),
    Work("Sort files of 100,000 rows", 100_000, (64, 512), ("--cluster-by", "user_id")),
)


def measure(workspace):
    runs, lines, highest = [], [], 0
    with deployment(workspace) as site:
        for work in WORKS:
            sizes, local, spark, peaks = zip(*(_compare(site, work, size) for size in work.sizes), strict=True)
            runs += [
                [work.name, f"{size:,.0f}", f"{here:.1f}", f"{there:.1f}", f"{peak:,.0f}"]
                for size, here, there, peak in zip(sizes, local, spark, peaks, strict=True)
            ]
            lines.append([work.name, *_line(sizes, local, spark)])
            highest = max(highest, *peaks)
    print_table(
        "`compact` from process start to exit; one run",
        ["", "MB", "`local`, seconds", "`spark`, seconds", "Peak MB of a local process"],
        runs,
    )
    print_table(
        "Straight lines through those, and the size from which a cluster wins",
        ["", "Local MB/s", "Spark's fixed cost, seconds", *(f"MB, with {times}x the cores" for times in CLUSTERS)],
        lines,
    )
    if highest >= 1024:
        raise SystemExit(f"A local process took {highest:,.0f} MB, and must stay under 1 GB")


def _line(sizes, local, spark):
    """A cluster is taken to have the local speed on each core, and to scale perfectly."""
    here, there = statistics.linear_regression(sizes, local), statistics.linear_regression(sizes, spark)
    fixed = there.intercept - here.intercept
    even = (fixed / (here.slope * (1 - 1 / times)) for times in CLUSTERS)
    return f"{1 / here.slope:.0f}", f"{fixed:.1f}", *(f"{size:,.0f}" for size in even)


def _compare(site, work, megabytes):
    """The true size, the seconds without Spark and with it, and the largest process without it."""
    table = Table("growing", site.workspace / "tables/growing")
    size = _build(site, table, work.rows_per_file, megabytes)
    _, *digest = _contents(site, table)
    results = []
    for engine in ("local", "spark"):

        def compact(engine=engine):
            report = site.layout("compact", table.name, *work.flags, engine=engine)
            expect("Bytes rewritten", report["bytes_rewritten"], size)

        results.append(take_turn(Contender(engine, compact, table.reset)))
        expect(f"Rows after {engine}", _contents(site, table)[1:], tuple(digest))
    site.spark.sql(f"DROP TABLE {table.name}")
    shutil.rmtree(table.root.parent)
    (local, peaks), (spark, _) = results
    return size / MB, local, spark, peaks["task"] / MB


def _contents(site, table):
    """Of two columns, since all of them would take longer to read than to compact."""
    return site.contents(table.name, "id", "user_id")


def _build(site, table, rows_per_file, megabytes):
    """One partition for each core, of links to a few distinct files. Returns its bytes."""
    source, rows = site.workspace / f"files-of-{rows_per_file}", events(site.spark, _DISTINCT_ROWS, 1)
    rows.write.mode("ignore").option("maxRecordsPerFile", rows_per_file).parquet(str(source))
    size, files = 0, itertools.cycle(data_files(source))
    for number in itertools.count():
        if size >= megabytes * MB:
            break
        for partition in range(CORES):
            (directory := table.root / f"p={partition}").mkdir(parents=True, exist_ok=True)
            os.link(file := next(files), directory / f"part-{number:05d}-{file.name.split('-', 2)[2]}")
            size += file.stat().st_size
    table.save()
    columns = f"{rows.schema.toDDL()}, p INT"
    site.spark.sql(f"CREATE TABLE {table.name} ({columns}) USING parquet PARTITIONED BY (p) LOCATION '{table.root}'")
    site.spark.sql(f"MSCK REPAIR TABLE {table.name}")
    return size
