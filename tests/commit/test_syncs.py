"""What a power cut may undo: each step is on disk before the next depends on it."""

import itertools
import re

import pytest

from airflow_provider_layout import LayoutError
from tests.commit.days import Days
from tests.support import fail

STEPS = {
    "fence": r"move .* \S*/t/day=\d/\S*LAYOUT-SWAP",
    "move in": r"move \S*/staging/\S* \S*/t/day=",
    "move out": r"move \S* \S*/backup/",
    "lift": r"delete \S*LAYOUT-SWAP",
    "sync both backups": r"sync \S*/backup/\S*day=\d \S*/backup/\S*day=\d$",
    "sync both directories": r"sync \S*/t/day=\d \S*/t/day=\d$",
    **{record: rf"create \S*\.{record}\.json" for record in ("intent", "decision", "result", "lifted")},
}


@pytest.fixture
def days():
    return Days("directories", [2, 2], also=["sync"])


def test_each_step_of_a_batch_is_synced_before_the_next(days):
    kinds = (next((k for k, pattern in STEPS.items() if re.match(pattern, s)), None) for s in days.steps().values())

    assert [kind for kind, _ in itertools.groupby(filter(None, kinds))] == [
        "intent",
        *("fence", "sync both directories"),
        *("move in", "sync both directories"),
        "decision",
        *("move out", "sync both backups", "sync both directories"),
        "result",
        *("lift", "sync both directories"),
        "lifted",
    ]


def test_a_sync_that_fails_before_the_decision_leaves_the_old_files_and_after_it_is_tried_again(days):
    steps = days.steps()
    result = next(number for number, step in steps.items() if ".result." in step)
    syncs = [number for number, step in steps.items() if step.startswith("sync") and number < result]
    for number, files in zip(syncs, [4, 4, 2, 2], strict=True):
        days.disturbed(number, fail)
        assert (days.fenced(), days.wrong(), len(days.files(days.root))) == ([], [], files), steps[number]


@pytest.mark.parametrize(("failing", "files"), [("day=1", [1, 2]), (r"day=\d", [2, 2])])
def test_only_a_swap_whose_backup_cannot_be_synced_is_reversed(days, failing, files):
    def step(text):
        if re.match(rf"sync .*/backup/\S*{failing}( |$)", text):
            fail()

    with days.stepping(step), pytest.raises(LayoutError):
        days.run("compact")

    assert (days.fenced(), days.wrong(), [len(days.files(at)) for at in days.expected]) == ([], [], files)
