"""Times one work through the provider's doors and by its peers, and checks what each of them made."""

import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

import psutil

from dev.benchmarks import peers
from dev.benchmarks.doors import DOORS, needed_spark
from dev.benchmarks.harness import data_files, expect, link_tree, timed
from dev.benchmarks.results import Result

_SCANS = 5
_SCANNED_PARTITIONS = 100


def measure(site, store, inputs, work, *, doors, repeats, known_peers=None):
    """They take turns. Peers whose seconds are known do not run."""
    trial = _Trial(site, store, inputs, work)
    rivals = {} if known_peers else {name: peers.PEERS[name](site, store, inputs, work) for name in work.peers}
    for turn in range(repeats):
        for door in doors:
            if not trial.needed_spark:  # That takes minutes, and misses in any case.
                trial.by_provider(door)
        for name, peer in rivals.items():
            trial.by_peer(name, peer)
        if not turn:
            repeated = _worth_repeating(work, {name: trial.runs[name][0].seconds for name in rivals})
            rivals = {name: rivals[name] for name in repeated}
    ours = [run for door in doors for run in trial.runs[door]]
    return Result(
        work.name,
        doors={door: _median(trial.runs[door]) for door in doors if trial.runs[door]},
        peers=known_peers or {name: _median(trial.runs[name]) for name in work.peers},
        needed_spark=trial.needed_spark,
        peak_mb=max(run.peak for run in ours) // 2**20,
        fenced_seconds=round(statistics.median(run.report["fenced_seconds"] for run in ours), 3),
        **trial.figures,
    )


def _worth_repeating(work, seconds):
    """Not a peer that is far behind another, nor Spark where it only waits for the relay, which hardly varies."""
    return [] if work.name == "s3" else [name for name in seconds if seconds[name] < 3 * min(seconds.values())]


def settle():
    """Nobody pays for writing out the last contender's files, or for a JVM that is still compiling."""
    os.sync()
    servers = [
        server for server in psutil.Process().children(recursive=True) if server.status() != psutil.STATUS_ZOMBIE
    ]

    def used():
        return sum(sum(server.cpu_times()[:2]) for server in servers if server.is_running())

    for _ in range(30):
        before = used()
        time.sleep(0.1)
        if used() - before < 0.025:
            return


class _Trial:
    def __init__(self, site, store, inputs, work):
        self._site, self._store, self._inputs, self._work = site, store, inputs, work
        self._buckets = work.num_buckets or inputs.shape.buckets
        self.runs, self.figures, self.needed_spark = defaultdict(list), {}, None

    def by_provider(self, door):
        store, shape, is_first = self._store, self._inputs.shape, not self.figures
        with store.without_latency():
            table = self._inputs.define(location := store.place(self._inputs.root))
        before = store.requests() if is_first else None
        self._inputs.cache()
        settle()
        run = DOORS[door](self._site, self._work, table)
        self.needed_spark = needed_spark(run.report)
        rewritten = run.report["bytes_rewritten"]
        expect(f"Bytes that the {door} rewrote ({run.report['summary']})", rewritten, self._inputs.size)
        if is_first:
            requests, files = store.requests() - before, shape.files * shape.partitions
            self.figures["requests"] = {kind: round(count / files, 3) for kind, count in requests.most_common()}
        self._record(door, run, location)
        if is_first:
            self.figures |= self._against_sparks_own(location, run.report)
        store.remove(location)

    def by_peer(self, name, peer):
        location = peer.prepare()
        self._inputs.cache()
        settle()
        run = peer.run(location)
        peer.tidy(location)
        self._record(name, run, location)
        self._store.remove(location)

    def _record(self, name, run, location):
        line = f"{self._work.name}, {name}: {run.seconds:.2f} s"
        line += f", {run.cpu_seconds:.2f} s of CPU" if run.cpu_seconds else ""
        if not self.runs[name]:
            with self._store.without_latency():
                line += f", {self._inputs.check(name, location, self._buckets):,} files out"
        self.runs[name].append(run)
        print(line, flush=True)

    def _against_sparks_own(self, location, report):
        inputs, sparks = self._inputs, self._inputs.sparks_own(self._buckets)
        size = report["bytes_written" if self._work.num_buckets else "bytes_after"]
        figures = {"size": round(size / sum(file.stat().st_size for file in data_files(sparks)), 3)}
        if self._work.store != "disk":  # The files are those of the work on disk.
            return figures
        # Without Hadoop's checksum files, which only Spark's output has, and which slow its scan.
        sparks = link_tree(sparks, self._store.new_location(), without=[".*"])
        outputs = [inputs.read(*inputs.partitions(Path(root))[:_SCANNED_PARTITIONS]) for root in (location, sparks)]
        scans = [output.write.format("noop").mode("overwrite").save for output in outputs]
        ours, theirs = map(min, zip(*([timed(scan) for scan in scans] for _ in range(_SCANS)), strict=True))
        self._store.remove(sparks)
        return figures | {"scan": round(ours / theirs, 3)}


def _median(runs):
    return round(statistics.median(run.seconds for run in runs), 3)
