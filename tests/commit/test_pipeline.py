"""Several batches fenced at once, in memory and by a clock that only sleeping and moving files advance."""

import contextlib
import json
from collections import Counter

import pytest

from airflow_provider_layout import LayoutError
from airflow_provider_layout.commit import batch, mover, pipeline
from airflow_provider_layout.planning import compaction, swaps
from airflow_provider_layout.planning.files import is_fence
from tests.commit.days import Days
from tests.support import fail, kill, lapsed_leases

WAIT, MOVE = 0.1, 0.00002


class Clock:
    now = 1.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds and seconds + 1e-9


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    for module in (batch, mover, pipeline):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(mover, "LISTING_SECONDS", WAIT)
    with lapsed_leases():
        yield clock


@pytest.fixture(params=["directories", "objects"])
def days(request, monkeypatch):
    """Three batches, all fenced before the first has moved a file."""
    monkeypatch.setattr(swaps, "MAX_SHARED_LOAD", 1)
    return Days(request.param, [2, 2, 2])


def test_a_kill_with_several_batches_open_leaves_each_row_once(days):
    fenced = set()
    for number, step in days.steps().items():
        days.disturbed(number, kill)
        fenced.add(len(days.fenced()))
        assert days.wrong() == [], step
        days.run("recover")
        assert (days.fenced(), days.wrong(), days.has_unfinished_change()) == ([], [], False), step
    assert fenced == {0, 1, 2, 3}


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("fault", [fail, interrupt])
def test_an_error_or_an_interrupt_with_several_batches_open_leaves_no_fence(days, fault):
    for number, step in days.steps().items():
        with contextlib.suppress(KeyboardInterrupt):
            days.disturbed(number, fault)
        assert (days.fenced(), days.wrong()) == ([], []), step


def test_a_run_that_is_paused_with_several_batches_open_does_no_harm_when_it_wakes(monkeypatch):
    monkeypatch.setattr(swaps, "MAX_SHARED_LOAD", 1)
    days = Days("directories", [2, 2, 2])
    for number, step in days.steps().items():
        days.disturbed(number, lambda: days.run("compact"))
        assert (days.fenced(), days.wrong()) == ([], []), step


def test_a_batch_that_can_neither_finish_nor_be_undone_keeps_no_other_fenced(days):
    def refuse(step):
        if "day=0/part-0.parquet" in step and not step.startswith("copy"):
            refusing.append(step)
        if refusing and ("day=0" in step or ".reversal." in step):
            fail()

    refusing = []
    with days.stepping(refuse), pytest.raises(LayoutError, match=r"day=0 .* stays fenced"):
        days.run("compact")
    assert (days.fenced(), days.wrong()) == ([f"{days.root}/day=0"], [])


def test_the_second_swap_of_a_directory_knows_it_as_the_first_left_it(monkeypatch):
    monkeypatch.setattr(swaps, "MAX_SHARED_LOAD", 1)
    monkeypatch.setattr(compaction, "MAX_BATCH_FILES", 2)
    monkeypatch.setattr(compaction, "pack", lambda inputs, _: [inputs[:2], inputs[2:]])
    monkeypatch.setattr("airflow_provider_layout.tables.plain.compacting._BACKGROUND_FILES", 0)
    monkeypatch.setattr(mover, "LISTING_SECONDS", 0)
    days = Days("directories", [4])

    report = days.run("compact")

    [change] = (at for at in days.files(f"{days.store.root}/db/_layout/t/journal").values() if ".2.intent" in at)
    [second] = json.loads(days.store.read(change))["record"]["swaps"]
    assert ["-1-0.c000" in file["name"] for file in second["bystanders"]] == [True]
    assert (report.files_after, days.fenced(), days.wrong()) == (2, [], [])


@pytest.mark.parametrize("files", [[1000] * 6, [2] * 400, [1000, 2, 2] * 4])
def test_each_fence_stands_for_little_more_than_its_own_swap_and_the_waits_overlap(files, clock, monkeypatch):
    monkeypatch.setattr("airflow_provider_layout.tables.plain.compacting._BACKGROUND_FILES", 10**6)
    days, up, seconds, batches = Days("directories", files), {}, Counter(), []

    def watch(step):
        verb, location = step.split()[0], step.split()[-1]
        directory = location.rpartition("/")[0]
        if is_fence(location.rpartition("/")[2]):
            seconds[directory] = clock.now - up.setdefault(directory, clock.now)
        if verb == "move":
            clock.sleep(MOVE)
        if ".intent." in step:
            batches.append(step)

    start = clock.now
    with days.stepping(watch):
        report = days.run("compact")

    assert (report.files_after, len(seconds)) == (len(files), len(files))
    assert report.fenced_seconds == pytest.approx(max(seconds.values()), abs=0.001)
    assert 2 * WAIT <= min(seconds.values()) <= max(seconds.values()) < 2 * WAIT + 2100 * MOVE
    assert clock.now - start < len(batches) * WAIT * 1.5  # One after another, each would take two waits.
    assert len(batches) >= files.count(1000)
