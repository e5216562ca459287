import json

import pytest

from airflow_provider_layout.catalogs.iceberg.metadata import parse_metadata
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.planning.iceberg import buckets, catalogs, expiry
from dev.servers import iceberg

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


def with_summaries(summaries, staged=()):
    """Snapshots 1 to 3 are the main branch, and each of `staged` is a child of 1."""
    snapshots = [
        {"snapshot-id": key, "parent-snapshot-id": parent, "timestamp-ms": key, "summary": summaries.get(key, {})}
        for key, parent in {1: None, 2: 1, 3: 2, **dict.fromkeys(staged, 1)}.items()
    ]
    return table(1, 2, 3, snapshots=snapshots)


def test_a_staged_write_is_needed_until_it_is_published():
    staged = {"wap.id": "audit"}
    assert "snapshot 9 is a staged write" in expiry.needed_by_writer(with_summaries({9: staged}, [9]), {1, 9})
    assert not expiry.needed_by_writer(with_summaries({9: staged, 3: {"source-snapshot-id": "9"}}, [9]), {1, 9})
    assert not expiry.needed_by_writer(with_summaries({2: staged}), {1, 2})


@pytest.mark.parametrize("key", ["flink.job-id", "spark.sql.streaming.queryId", "kafka.connect.commit-id"])
def test_a_streams_last_snapshot_is_needed(key):
    metadata = with_summaries({1: {key: "a"}, 2: {key: "a"}})
    assert "snapshot 2 is a stream's last" in expiry.needed_by_writer(metadata, {1, 2})
    assert not expiry.needed_by_writer(metadata, {1})


def test_a_table_whose_partitions_are_overwritten_dynamically_gets_no_other_spec():
    with pytest.raises(Refused, match="overwrite partitions dynamically"):
        buckets.require_no_partition_overwrites("db.t", with_summaries({2: {"replace-partitions": "true"}}))


def test_the_catalogs_on_the_sessions_own_metastore_come_first():
    options = {
        "aws": {"type": "glue"},
        "copy": {"uri": "thrift://other:9083"},
        "files": {"type": "hadoop"},
        "lake": {"uri": "thrift://b:9083"},
        "plain": {},
    }
    settings = {key: value for name in options for key, value in iceberg.catalog(name, **options[name]).items()}
    assert list(catalogs.declared(settings, "thrift://a:9083,thrift://b:9083")) == ["lake", "plain", "aws", "copy"]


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
