"""What a release has written must open whole in every later one. The samples are from real runs: never edit them."""

import json
from pathlib import Path

import pytest

from airflow_provider_layout.model import journal, partition_journal, rebucketing
from airflow_provider_layout.model.codec import decode, encode

KINDS = {
    "header": journal.Header,
    "intent": journal.Intent,
    "result": journal.Outcomes,
    "size": journal.SizeUpdate,
    "end": journal.End,
    "transition": rebucketing.Transition,
    "manifest": rebucketing.Manifest,
    "add": partition_journal.Additions,
    "drop": partition_journal.Parcels,
    "dropped": partition_journal.Names,
}


def holds(now, then):
    """Whether all that was stored is still there. A later release may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("kind", KINDS)
def test_a_record_of_format_1_opens_whole(kind):
    stored = json.loads(Path(__file__).with_name("format1.json").read_text())[kind]
    assert stored["format"] == 1
    assert holds(encode(decode(KINDS[kind], stored["record"])), stored["record"])
