"""The command at ten times the main sizes, against the same at those sizes."""

import os
from pathlib import Path

from dev.benchmarks import doors, speed
from dev.benchmarks.harness import expect, link_tree
from dev.benchmarks.results import MAX_PEAK_MB

TIMES = 10
HEADER = ["Work", "Seconds", f"At {TIMES} times the size", "Time for each unit", "Peak MB"]


def measure(site, disk, inputs, work):
    """A row of the table."""
    base = _run(site, disk, work, inputs, 1)
    if reason := doors.needed_spark(base.report):
        return [work.title, f"{base.seconds:.2f}", f"Missed: {reason}", "", ""]
    large = _run(site, disk, work, inputs, TIMES)
    each, peak = large.seconds / TIMES / base.seconds, large.peak / 2**20
    return [
        work.title,
        f"{base.seconds:.2f}",
        f"Missed: {reason}" if (reason := doors.needed_spark(large.report)) else f"{large.seconds:.1f}",
        f"{each:.2f}" + (": missed" if each > 1 else ""),
        f"{peak:,.0f}" + (": missed" if peak > MAX_PEAK_MB else ""),
    ]


def _run(site, disk, work, inputs, times):
    """Each partition or bucket gets that many links to each of its files."""
    location = Path(link_tree(inputs.root, disk.new_location(), without=[".*"]))
    for file in list(location.rglob("part-*")):
        for copy in range(1, times):
            os.link(file, file.with_name(file.name.replace("part-", f"part-{copy}", 1)))
    table = inputs.define(location)
    speed.settle()
    # With no Spark named, no size is too large to work on here.
    (empty := site.workspace / "no-conf").mkdir(exist_ok=True)
    run = doors.command(site, work, table, SPARK_CONF_DIR=str(empty))
    expect(f"Bytes rewritten of {work.name}", run.report["bytes_rewritten"], times * inputs.size)
    if times > 1:
        inputs.check(work.name, location, work.num_buckets or inputs.shape.buckets, times)
    disk.remove(location)
    return run
