import pytest

from airflow_provider_layout.cli.arguments import parse
from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.model.repartitioning import RepartitionRequest

BOTH = ("substr(hour, 1, 7) AS month", "`a,b`")


def partition_by(value):
    return RepartitionRequest.parse({"table": "a", "into": "b", "partition_by": value}).partition_by


@pytest.mark.parametrize("given", [BOTH, ", ".join(BOTH), repr(BOTH), repr(list(BOTH))])
def test_partition_by_is_a_list_or_the_text_that_a_template_makes_of_one(given):
    assert partition_by(given) == BOTH


def test_no_partitions_are_not_the_sources_partitions():
    assert (partition_by("[]"), partition_by(None)) == ((), None)


def test_commas_inside_an_expression_do_not_split_it():
    assert partition_by("(a + b) % 2 as `x y`, concat(a, ',)') AS c") == (
        "(a + b) % 2 as `x y`",
        "concat(a, ',)') AS c",
    )


@pytest.mark.parametrize("given", ["", "a,", "CAST(a AS int)", "a, b AS A", "'${env:HOME}' AS a", [1], {"a": 1}])
def test_a_wrong_partition_by_is_refused(given):
    with pytest.raises(InvalidArgument, match="partition_by is wrong"):
        partition_by(given)


def test_the_flag_can_be_repeated():
    request = parse(
        ["repartition", "a", "--into", "b", "--partition-by", BOTH[0], "--partition-by", BOTH[1]]
    ).order.request
    assert (request.into, request.partition_by) == ("b", BOTH)
    assert RepartitionRequest.parse(request.to_dict()) == request
