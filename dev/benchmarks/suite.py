"""Runs the benchmarks that share the shapes' tables, one metastore and one Spark."""

import time
import traceback
from pathlib import Path

from dev.benchmarks import doors, growth, rebucket, repartition, results, speed, stores, warm
from dev.benchmarks.harness import print_table
from dev.benchmarks.inputs import Inputs
from dev.benchmarks.shapes import SHAPES
from dev.benchmarks.works import MAIN, WORKS

_GROWING = {f"growth-{work.name}": work for work in MAIN}
GROWTH = list(_GROWING)
WARM = ["warm-small", "warm-medium", "warm-bucketed", "warm-orc", "warm-rebucket", "warm-repartition"]
NAMES = [*WORKS, *GROWTH, *WARM]
_PUBLISHED = Path(__file__).resolve().parents[2] / "docs/images"


def run(workspace, names, options):
    """The names of those that failed. One that does so does not stop the others."""
    failed = []
    with stores.deployed(workspace, {WORKS[name].store for name in names if name in WORKS}) as (site, places):
        suite = _Suite(site, places, options)
        for name in names:
            started = time.monotonic()
            try:
                suite.run(name)
            except (Exception, SystemExit):
                traceback.print_exc()
                failed.append(name)
            print(f"{name} took {time.monotonic() - started:.0f} s in all", flush=True)
    suite.report()
    return failed


class _Suite:
    def __init__(self, site, places, options):
        self._site, self._places, self._options = site, places, options
        self._data = (options.data or site.workspace / "data").resolve()
        directory = options.results or (_PUBLISHED if options.scale == 1 else site.workspace)
        directory.mkdir(parents=True, exist_ok=True)
        self._file = directory / "speed.json"
        self._results, self._growth = [], []

    def run(self, name):
        site, disk, repeats = self._site, self._places["disk"], self._options.repeats
        if work := WORKS.get(name):
            self._time(work)
        elif work := _GROWING.get(name):
            self._growth.append(growth.measure(site, disk, self._inputs(work.shape), work))
        elif name == "warm-rebucket":
            rebucket.measure(site, disk, self._inputs("bucketed"), repeats)
        elif name == "warm-repartition":
            repartition.measure(site, disk, self._inputs("small"), repeats)
        else:
            warm.measure(site, disk, self._inputs(name.removeprefix("warm-")), repeats)

    def report(self):
        if self._results:
            from dev.benchmarks import chart

            print_table("Seconds, and the speed against the fastest peer", *results.speed_table(self._results))
            print_table("The output against Spark's own, and what it cost", *results.checks_table(self._results))
            chart.draw(results.load(self._file).values(), self._file.with_suffix(".svg"))
        if self._growth:
            print_table("Growth of the command; one run", growth.HEADER, self._growth)

    def _time(self, work):
        options, last = self._options, results.load(self._file).get(work.name)
        result = speed.measure(
            self._site,
            self._places[work.store],
            self._inputs(work.shape),
            work,
            # The doors differ only in their start, which the main works show. Airflow's is slow.
            doors=options.doors or (list(doors.DOORS) if work in MAIN else ["command"]),
            repeats=options.repeats,
            known_peers=last.peers if last and options.known_peers else None,
        )
        results.save(self._file, result)
        self._results.append(result)
        ratios = ", ".join(f"{door} {results.times(ratio)}" for door, ratio in result.ratios.items())
        print(f"{work.name}: {ratios}; misses: {', '.join(result.misses) or 'none'}", flush=True)

    def _inputs(self, shape):
        return Inputs(self._site, SHAPES[shape].scaled(self._options.scale), self._data)
