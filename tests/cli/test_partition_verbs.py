"""Partitions on the command line are written as people know them."""

from airflow_provider_layout.cli.arguments import parse

SPECS = ({"dt": "2024-01-01", "country": "RO"}, {"dt": "2024-01-02", "country": None})
NAMES = ("dt=2024-01-01/country=RO", "dt=2024-01-02/country=__HIVE_DEFAULT_PARTITION__")


def test_partitions_to_add_follow_the_table():
    assert parse(["add-partitions", "db.t", *NAMES]).order.request.partitions == SPECS


def test_a_drop_reaches_the_driver_as_it_was_typed():
    flags = ["--partitions", NAMES[0], "--partitions", NAMES[1], "--older-than", "90d", "--date-from", "dt=%Y-%m-%d"]
    request = parse(["drop-partitions", "db.t", *flags, "--max-drops", "0"]).order.request
    assert (request.partitions, request.older_than.days, request.max_drops, request.delete_data) == (
        SPECS,
        90,
        0,
        False,
    )
    assert type(request).parse(request.to_dict()) == request
