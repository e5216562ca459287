"""A work's figures, how they stand against its targets, and the file that keeps them."""

import dataclasses
import json
from dataclasses import dataclass, field

from dev.benchmarks.works import WORKS

MAX_SIZE = 1.05
MAX_SCAN = 1.1
"""Two scans of the same files differ by about this much."""
MAX_PEAK_MB = 1024


@dataclass(frozen=True)
class Result:
    name: str
    doors: dict[str, float]
    """Seconds, like `peers`."""
    peers: dict[str, float]
    needed_spark: str | None = None
    size: float | None = None
    """Of the output, over that of Spark's own. So is `scan`."""
    scan: float | None = None
    peak_mb: float | None = None
    fenced_seconds: float | None = None
    requests: dict[str, float] = field(default_factory=dict)
    """For each file, by kind."""

    @property
    def work(self):
        return WORKS[self.name]

    @property
    def peer(self):
        return min(self.peers, key=self.peers.get)

    @property
    def ratios(self):
        return {door: self.peers[self.peer] / seconds for door, seconds in self.doors.items()}

    @property
    def misses(self):
        """Of what it must reach."""
        limits = {
            "size": (self.size, MAX_SIZE),
            "scan": (self.scan, MAX_SCAN),
            "memory": (self.peak_mb, MAX_PEAK_MB),
            "fence": (self.fenced_seconds, self.work.fenced_seconds),
        }
        return [
            *(["fast path"] if self.needed_spark else []),
            *(door for door, ratio in self.ratios.items() if ratio < self.work.must),
            *(name for name, (found, limit) in limits.items() if found and limit and found > limit),
        ]


def load(file):
    """By name, in the order of the works."""
    kept = json.loads(file.read_text()) if file.exists() else {}
    return {name: Result(name, **kept[name]) for name in WORKS if name in kept}


def save(file, result):
    """In place of that work's last result. The others stay."""
    kept = {name: dataclasses.asdict(each) for name, each in (load(file) | {result.name: result}).items()}
    for figures in kept.values():
        del figures["name"]
    file.write_text(json.dumps({name: kept[name] for name in WORKS if name in kept}, indent=1) + "\n")


def speed_table(results):
    doors = list(dict.fromkeys(door for result in results for door in result.doors))
    header = ["Work", *(f"The {door}" for door in doors), "Peers", "Must reach", "Goal"]
    return header, [
        [
            result.work.title,
            *(
                f"{result.doors[door]:.2f} ({times(result.ratios[door])})" if door in result.doors else ""
                for door in doors
            ),
            "; ".join(f"{peer} {result.peers[peer]:.2f}" for peer in sorted(result.peers, key=result.peers.get)),
            *(_target(result, target) for target in (result.work.must, result.work.goal)),
        ]
        for result in results
    ]


def checks_table(results):
    header = ["Work", "Fast path", "Size", "Scan", "Peak MB", "Fenced, s", "Requests for each file"]
    return header, [
        [
            result.work.title,
            f"Missed: {result.needed_spark}" if result.needed_spark else "Yes",
            _figure(result, "size", result.size, ".2f"),
            _figure(result, "scan", result.scan, ".2f"),
            _figure(result, "memory", result.peak_mb, ",.0f"),
            _figure(result, "fence", result.fenced_seconds, ".2f"),
            _requests(result.requests),
        ]
        for result in results
    ]


def times(ratio):
    """Rounded down, so that a miss never reads as its target."""
    digits = 2 if ratio < 1 else 1
    return f"{int(round(ratio * 10**digits, 6)) / 10**digits:.{digits}f}\N{MULTIPLICATION SIGN}"


def _target(result, target):
    missed = [door for door, ratio in result.ratios.items() if ratio < target]
    who = "" if len(missed) == len(result.doors) else f" by the {' and the '.join(missed)}"
    return f"{target:g}\N{MULTIPLICATION SIGN}" + (f": missed{who}" if missed else "")


def _figure(result, name, value, form):
    return "" if value is None else f"{value:{form}}" + (": missed" if name in result.misses else "")


def _requests(kinds):
    most = ", ".join(f"{kind} {count:.1f}" for kind, count in kinds.items() if count >= 0.1)
    return f"{sum(kinds.values()):.1f} ({most})" if kinds else ""
