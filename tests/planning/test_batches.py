"""Which tables share a task, and which a join group waits for."""

import dataclasses
import random
import re

import pytest

from airflow_provider_layout.model.maintenance import Assignment
from airflow_provider_layout.planning.batches import batches_of, join_lanes

GB = 2**30


def table(name, size=1000, engine="local", alone=False):
    return Assignment(table=str(name), summary="", arguments={}, engine=engine, bytes=size, alone=alone)


def names(batches):
    return [[assignment.table for assignment in batch] for batch in batches]


def test_small_tables_take_as_few_batches_as_fit_and_are_spread_evenly():
    assert [len(batch) for batch in batches_of([table(n) for n in range(60)], 25, 4)] == [20, 20, 20]
    assert len(batches_of([table(n, engine="spark") for n in range(25)], 25, 4)) == 1


def test_large_tables_use_every_slot_and_the_largest_shares_with_none():
    tables = [table(n, 10 * GB, "spark") for n in range(6)] + [table("huge", 500 * GB, "spark")]
    assert names(batches_of(tables, 25, 4)) == [["0", "3"], ["1", "4"], ["2", "5"], ["huge"]]


@pytest.mark.parametrize(
    ("tables", "size"), [([], 25), ([table("a"), table("b")], 1), ([table("a"), table("b", alone=True)], 25)]
)
def test_there_is_no_batch_where_no_two_tables_may_share(tables, size):
    assert batches_of(tables, size, 4) == []


@pytest.mark.parametrize("seed", range(20))
def test_each_table_that_can_share_is_in_one_batch_of_its_engine_with_the_worst_first(seed):
    pick = random.Random(seed)
    tables = [
        table(f"{n:03}", pick.choice([0, 1000, GB, 50 * GB]), pick.choice(["local", "spark"]), pick.random() < 0.2)
        for n in range(pick.randrange(10, 200))
    ]
    size = pick.randrange(2, 30)

    batches = batches_of(tables, size, pick.randrange(1, 8))

    assert sorted(name for batch in names(batches) for name in batch) == [t.table for t in tables if not t.alone]
    assert all(len(batch) <= size and len({t.engine for t in batch}) == 1 for batch in batches)
    assert names(batches) == sorted(map(sorted, names(batches)))


def test_one_join_group_has_the_lane_joined_tables():
    assert [lane.name for lane in join_lanes({"ab": ["db.a", "db.b"], "ungoverned": []})] == ["joined_tables"]


@pytest.mark.parametrize("seed", range(20))
def test_a_group_waits_for_exactly_its_own_tables_in_lanes_that_airflow_can_name(seed):
    pick = random.Random(seed)
    groups = ["a.b", "a_b", "a", "b", "a_and_b", "x" * 200, "x" * 199 + "y"]
    joins = {group: [f"db.t{n}" for n in pick.sample(range(12), pick.randrange(2, 5))] for group in groups}

    lanes = join_lanes(joins)

    for group, tables in joins.items():
        assert sorted(table for lane in lanes if group in lane.groups for table in lane.tables) == sorted(tables)
    assert len({lane.name for lane in lanes}) == len(lanes)
    assert all(re.fullmatch(r"[\w-]{1,200}", f"batched_{lane.name}") for lane in lanes)


def test_only_tables_with_the_same_spark_settings_share_a_batch():
    large = {"spark_conf": {"spark.executor.memory": "8g"}}
    tables = [dataclasses.replace(table(name), arguments=large if name in "bd" else {}) for name in "abcd"]
    assert [[item.table for item in batch] for batch in batches_of(tables, 25, 4)] == [["a", "c"], ["b", "d"]]
