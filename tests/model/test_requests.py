import json
from datetime import date, timedelta

import pytest

from airflow_provider_layout.model import values
from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.model.names import parse_partition_name, partition_name, quote, split_name
from airflow_provider_layout.model.operations import REQUESTS


@pytest.mark.parametrize(
    ("parse", "given", "expected"),
    [
        (values.size, "256 mb", 2**28),
        (values.size, "1.5GiB", 3 * 2**29),
        (values.size, 1000, 1000),
        (values.age, "90 days", timedelta(90)),
        (values.age, "1h 30m", timedelta(minutes=90)),
        (values.age, 0, timedelta(0)),
        (values.duration, "3600", timedelta(hours=1)),
        (values.flag, " False ", False),
        (values.columns, "a, b", ("a", "b")),
        (values.columns, "['a,b']", ("a,b",)),
        (values.partitions, "dt=2024-01-01/c=a%2Fb/", ({"dt": "2024-01-01", "c": "a/b"},)),
        (values.partitions, "[{'h': 1, 'c': None}]", ({"h": "1", "c": None},)),
        (values.partitions, {"dt": date(2024, 1, 31), "ok": True}, ({"dt": "2024-01-31", "ok": "true"},)),
        (values.table, "hdfs://nn:8020/t/at=a@b", "hdfs://nn:8020/t/at=a@b"),
    ],
)
def test_values_are_read_as_people_and_templates_write_them(parse, given, expected):
    assert parse(given) == expected


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *[
            (name, "")
            for name in ("table", "partitions", "where", "target_file_size", "cluster_by", "min_age", "dry_run")
        ],
        *[("partitions", value) for value in ([], [{}], [{"dt": ""}], "dt=", "dt", "[{'a':", [{"a": [1]}], "a=1/a=2")],
        *[("target_file_size", value) for value in (0, -1, "1,000", "big", True, "None")],
        *[("min_age", value) for value in ("1M", "1 month", "-1h", "1.2.3")],
        ("dry_run", None),
        ("dry_run", "maybe"),
        ("cluster_by", ["a", "A"]),
    ],
)
def test_a_wrong_or_empty_value_is_refused_by_its_name(argument, value):
    with pytest.raises(InvalidArgument, match=f"{argument} is wrong"):
        CompactRequest.parse({"table": "db.t", argument: value})


def test_an_age_that_decides_what_is_deleted_needs_a_unit():
    with pytest.raises(ValueError, match="with a unit"):
        values.age(90)


def test_a_request_survives_the_trip_to_the_cluster():
    given = {
        "partitions": [{"a": None}],
        "cluster_by": ["a,b"],
        "min_age": "90d",
        "max_duration": "1ms",
        "max_bytes": "1GB",
    }
    request = CompactRequest.parse({"table": "db.t", **given})
    assert CompactRequest.parse(json.loads(json.dumps(request.to_dict()))) == request


def test_names_survive_quoting_and_escaping():
    odd = "a.`b` /=%41*é\n"
    assert split_name(quote(odd, "t")) == (odd, "t")
    assert parse_partition_name(partition_name({odd: odd, "n": None})) == {odd: odd, "n": None}


def test_each_request_is_found_by_its_own_operation():
    assert [kind.operation for kind in REQUESTS.values()] == list(REQUESTS)
