"""On S3, large new files are uploaded before the fence and completed behind it. Here every file counts as large."""

from unittest import mock

import pytest

from airflow_provider_layout.stores.s3 import uploads
from tests.commit import test_protocol as protocol
from tests.commit.lake import PARTITION, WRITERS
from tests.commit.test_protocol import KINDS, Scene, _no_waiting  # noqa: F401
from tests.support import fail, kill


@pytest.fixture(params=["compact", "undo compact", "undo drop"])
def scene(request, monkeypatch):
    monkeypatch.setattr(uploads, "MIN_BYTES", 1)
    return Scene("objects", KINDS[request.param])


def requests_into_the_partition(scene):
    """In order, up to the decision."""
    steps = scene.steps[: next(number for number, step in enumerate(scene.steps) if ".decision." in step)]
    inward = [step for step in steps if f"db/t/{PARTITION}" in step.partition(" ")[2].split(" ", 1)[-1]]
    return ["fence" if "LAYOUT-SWAP" in step else step.split()[0] for step in inward]


def test_no_bytes_are_copied_behind_the_fence(scene):
    requests = requests_into_the_partition(scene)

    assert set(requests[requests.index("fence") :]) == {"fence", "complete_upload"}


@pytest.mark.parametrize("fault", [kill, fail])
def test_after_a_fault_at_any_step_recovery_leaves_no_part(scene, fault):
    for step in scene.moments():
        scene.disturbed({step: [fault]})
        assert scene.recover() in (scene.kind.before, scene.kind.after), scene.steps[step]
        assert not any(scene.lake.client.uploads.values()), scene.steps[step]


def test_a_paused_run_completes_nothing_once_it_has_been_recovered(scene):
    lake, left = scene.lake, []
    moments = [step for step in scene.moments() if "upload" in scene.steps[step] or "copy_part" in scene.steps[step]]

    def take_over():
        lake.run("recover")
        left.append(lake.files(lake.directory))

    for step in moments:
        scene.disturbed({step: [take_over]})
        assert (lake.files(lake.directory), any(lake.client.uploads.values())) == (left[-1], False), scene.steps[step]
    assert len(left) >= 4


def test_an_overwrite_wins_before_any_step(scene):
    [overwrite] = (writer for writer in WRITERS if writer.__name__ == "overwrite")
    protocol.test_another_writer_wins_before_any_step_also_if_the_run_then_dies(scene, overwrite)


def test_an_upload_that_another_job_has_aborted_is_made_up_for_by_a_copy(scene):
    first = next(number for number, step in enumerate(scene.steps) if step.startswith("complete_upload"))

    scene.disturbed({first: [lambda: scene.lake.client.uploads.clear()]})

    assert scene.lake.run("history").changes[0].state == "done"
    assert scene.lake.view() == scene.kind.after


@pytest.mark.parametrize("denied", ["start_upload", "copy_part", "abort_upload"])
def test_a_user_who_is_denied_a_request_of_an_upload_gets_whole_copies(scene, denied):
    with mock.patch.object(scene.lake.client, denied, side_effect=PermissionError):
        scene.disturbed({})

    assert scene.lake.run("history").changes[0].state == "done"
    assert (scene.lake.view(), any(scene.lake.client.uploads.values())) == (scene.kind.after, False)
