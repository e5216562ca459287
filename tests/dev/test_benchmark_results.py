from xml.etree import ElementTree

import pytest

from dev.benchmarks import chart, results
from dev.benchmarks.results import Result


def medium(**figures):
    """It must be twice as fast as its faster peer, and its goal is four times."""
    return Result("medium", **{"doors": {"command": 1.0}, "peers": {"DuckDB": 5.0, "delta-rs": 3.0}} | figures)


def test_each_door_is_held_against_the_fastest_peer():
    result = medium(doors={"command": 1.5, "operator": 1.501})
    header, [row] = results.speed_table([result])
    assert result.misses == ["operator"]
    assert dict(zip(header, (cell.replace("\N{MULTIPLICATION SIGN}", "x") for cell in row), strict=True)) == {
        "Work": "120 Parquet files of 6 MB",
        "The command": "1.50 (2.0x)",
        "The operator": "1.50 (1.9x)",
        "Peers": "delta-rs 3.00; DuckDB 5.00",
        "Must reach": "2x: missed by the operator",
        "Goal": "4x: missed",
    }


@pytest.mark.parametrize(
    ("result", "misses"),
    [
        (medium(size=1.05, scan=0.5, peak_mb=1000, fenced_seconds=9), []),
        (medium(size=1.06, scan=1.2, peak_mb=1100), ["size", "scan", "memory"]),
        (medium(needed_spark="they are ORC"), ["fast path"]),
        (Result("hdfs", {"command": 1.0}, {"Spark": 9.0}, fenced_seconds=0.6), ["fence"]),
    ],
)
def test_every_miss_is_marked(result, misses):
    _, [row] = results.checks_table([result])
    assert result.misses == misses
    assert sum("missed" in cell.lower() for cell in row) == len(misses)


def test_a_result_replaces_only_its_own_row_and_all_are_drawn(tmp_path):
    file, small, latest = tmp_path / "speed.json", Result("small", {"command": 2.0}, {"DuckDB": 1.0}), medium(size=1.0)
    for result in (medium(), small, latest):
        results.save(file, result)
    assert list(results.load(file).values()) == [small, latest]

    chart.draw(results.load(file).values(), tmp_path / "speed.svg")
    texts = set(ElementTree.parse(tmp_path / "speed.svg").getroot().itertext())
    assert {small.work.title, latest.work.title, f"{results.times(0.5)}  DuckDB"} <= texts
