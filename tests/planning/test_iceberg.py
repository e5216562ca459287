import json

import pytest

from airflow_provider_layout.catalogs.iceberg.metadata import parse_metadata
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.planning.iceberg import expiry

DAY = 86_400
NOW = 100 * DAY


def table(*days, **more):
    """With one snapshot on each of these days, whose id is that day."""
    snapshots = [
        {"snapshot-id": day, "parent-snapshot-id": before, "timestamp-ms": day * DAY * 1000}
        for before, day in zip((None, *days), days, strict=False)
    ]
    stored = {
        "format-version": 1,
        "location": "file:/t",
        "schema": {"fields": [{"id": 1, "name": "id", "type": "long"}]},
        "partition-spec": [{"name": "id_bucket", "transform": "bucket[4]", "source-id": 1}],
        "current-snapshot-id": days[-1] if days else -1,
        "snapshots": snapshots,
        "snapshot-log": snapshots,
    }
    return parse_metadata("db.t", json.dumps(stored | more))


def due(metadata, keep_days):
    return expiry.due(metadata, expiry.cutoff(metadata, keep_days * DAY, NOW), NOW)


def test_the_oldest_form_of_metadata_is_read():
    assert (str(table().buckets), table().current, table(1, 2).current.id) == ("4 buckets by id", None, 2)


def test_a_snapshot_is_kept_from_when_it_was_replaced_however_old_it_is():
    assert due(table(10, 20, 99), 7) == {10}
    assert due(table(10, 20, 92), 7) == {10, 20}


def test_so_is_one_that_was_rolled_back():
    log = [{"snapshot-id": found, "timestamp-ms": day * DAY * 1000} for found, day in ((10, 10), (20, 20), (10, 99))]
    assert due(table(10, 20, **{"current-snapshot-id": 10, "snapshot-log": log}), 7) == set()


def test_the_tables_own_retention_holds_over_a_shorter_one():
    assert due(table(10, 96), 0) == set()
    assert due(table(10, 50, properties={"history.expire.max-snapshot-age-ms": str(60 * DAY * 1000)}), 7) == set()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"format-version": 4}, "version 4"),
        ({"properties": {"encryption.key-id": "k"}}, "encrypted"),
        ({"schema": {}}, "cannot be read"),
    ],
)
def test_metadata_that_is_not_understood_is_refused(more, cause):
    with pytest.raises(Refused, match=cause):
        table(1, **more)
