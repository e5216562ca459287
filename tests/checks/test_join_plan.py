"""The predicted plan of a join, held against Spark's planner on random tables and settings."""

import contextlib
import functools
import itertools
import os
import random
from collections import Counter

import pytest

from airflow_provider_layout.catalogs.spark.catalog import SparkCatalog
from airflow_provider_layout.checks.base import JoinInput
from airflow_provider_layout.checks.direct.scans import Scans
from airflow_provider_layout.checks.spark.observer import SparkObserver
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.table import Column
from airflow_provider_layout.planning import join_keys, join_settings, join_sizes
from airflow_provider_layout.planning.join_remedies import Side
from tests.checks.engine import OnCatalog

pytestmark = pytest.mark.core

SEEDS = int(os.environ.get("LAYOUT_SEEDS", "1"))
TABLES, JOINS, TYPE_PAIRS = 10, 60, 30
FLAGS = ["true", "false"]
FAMILIES = [
    ["int", "bigint", "smallint", "tinyint", "string"],
    ["string", "varchar(9)", "char(9)", "char(5)"],
    ["bigint", "int", "decimal(9,2)", "decimal(12,2)", "decimal(20,0)", "decimal(10,0)", "string"],
    ["date", "timestamp", "timestamp_ntz", "string"],
    ["float", "double", "int", "decimal(9,2)", "string"],
    ["boolean"],
    ["binary"],
]
OTHER_COLUMNS = ["string", "decimal(30,4)", "array<binary>", "map<string,struct<date:int,y:array<decimal(5,1)>>>"]
SETTINGS = {
    join_settings.BUCKETING: ["true", "true", "false"],
    join_settings.COALESCE: ["true"],
    join_settings.COALESCE_RATIO: ["2", "8"],
    join_settings.SOME_KEYS: ["false"],
    join_settings.CHAR_PADDING: ["false"],
    join_settings.ANSI: ["true", "false"],
    "spark.sql.join.preferSortMergeJoin": ["true", "true", "false"],
    "spark.sql.shuffle.partitions": ["2", "4", "8", "200"],
    "spark.sql.adaptive.enabled": ["false"],
    "spark.sql.adaptive.coalescePartitions.enabled": ["false"],
    "spark.sql.adaptive.coalescePartitions.initialPartitionNum": ["4", "100"],
}


def make_table(spark, rng, name, families):
    a, b = (family[0] if rng.random() < 0.6 else rng.choice(family) for family in families)
    is_hive, is_partitioned = rng.random() < 0.15 and "timestamp_ntz" not in (a, b), rng.random() < 0.4
    using = f"{'STORED AS' if is_hive else 'USING'} {rng.choice(['parquet', 'orc', 'textfile' if is_hive else 'json'])}"
    by, count = rng.choice(["a", "a", "a", "a, b", "a, b", "b, a", "b"]), rng.choice([0, 1, 4, 4, 4, 6, 8, 8, 32])
    layout = " PARTITIONED BY (p)" * is_partitioned + f" CLUSTERED BY ({by}) INTO {count} BUCKETS" * bool(count)
    spark.sql(f"CREATE TABLE {name} (a {a}, b {b}, c {rng.choice(OTHER_COLUMNS)}, p int) {using}{layout}")
    if rng.random() < 0.4:
        spark.sql(f"INSERT INTO {name} SELECT null, null, null, int(nullif(id, 2)) FROM range(0, 3, 1, 1)")
        if rng.random() < 0.4:
            spark.sql(f"ANALYZE TABLE {name} COMPUTE STATISTICS NOSCAN")
    return name


def join_input(relation, keys, where=None):
    columns = tuple(next(column for column in relation.columns if column.name == key) for key in keys)
    return JoinInput(relation, columns, where, Side(relation.name, columns, relation.table), (relation.table,))


def random_join(rng, relations):
    keys = rng.choice(["a", "a", "a", "ab", "ab", "ba", "b", "ap", "abp"])
    where = rng.choice([None, None, "p = 1", "p > 0 OR p IS NULL", "p = 7"])
    inputs = [
        join_input(relation, keys, where if relation.table.partition_columns and rng.random() < 0.9 else None)
        for relation in rng.choices(relations, k=rng.choice([2, 2, 2, 3, 3, 3, 4, 5]))
    ]
    return inputs, {name: rng.choice(values) for name, values in SETTINGS.items() if rng.random() < 0.35}


def random_threshold(rng, scans, inputs):
    """Often the estimate of a side or one byte less, where the smallest error in it shows."""
    if rng.random() < 0.4 or (size := scans.estimate(rng.choice(inputs))) > join_sizes.UNKNOWN:
        return rng.choice(["-1", "-1", "10MB", "1k"])
    return str(size - rng.choice([0, 1]))


def planned(spark, inputs, settings):
    plan = SparkObserver(spark).plan_join(inputs, settings)
    if settings.get(join_settings.CHAR_PADDING) == "false":
        for item in inputs:  # Spark 3.5 would never pad the relation that it has cached. A check refreshes it too.
            spark.catalog.refreshTable(item.relation.name)
    return plan


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_predicted_plan_is_sparks(spark, name, seed):
    rng = random.Random(seed)
    families = FAMILIES[seed % len(FAMILIES)], rng.choice(FAMILIES[:4])
    engine = OnCatalog(SparkCatalog(spark), {"spark.sql.shuffle.partitions": "2"})
    direct, scans = engine.observer, Scans(engine.catalog, engine.selector, engine.store)
    relations = [direct.describe(make_table(spark, rng, f"{name}_{number}", families)) for number in range(TABLES)]
    outcomes = Counter()
    for _ in range(JOINS):
        inputs, settings = random_join(rng, relations)
        try:
            settings[join_settings.BROADCAST_THRESHOLD] = random_threshold(rng, scans, inputs)
            predicted = direct.plan_join(inputs, settings)
        except NeedsSpark:
            outcomes["left to Spark"] += 1
            continue
        case = [*(f"{item.side.table}, on {item.keys}, where {item.where}" for item in inputs), str(settings)]
        assert predicted == (real := planned(spark, inputs, settings)), "\n".join(case)
        assert predicted.shuffles_today in (None, real.shuffles_today), "\n".join(case)
        outcomes[min(predicted.shuffles, 2)] += 1
    assert outcomes["left to Spark"] < JOINS / 2, outcomes


def test_each_pair_of_key_types_is_shuffled_as_spark_shuffles_it(spark, bucketed):
    direct = OnCatalog(SparkCatalog(spark)).observer
    types = sorted({kind for family in FAMILIES for kind in family})
    predicted = []
    for pair, ansi, pads in itertools.product(itertools.combinations_with_replacement(types, 2), FLAGS, FLAGS):
        keys = [Column("a", kind) for kind in pair]
        with contextlib.suppress(NeedsSpark):
            join_keys.conversion(*keys, ansi=True, pads_on_read=True)
            if pads == "true" or any(map(join_keys.is_char, keys)):
                predicted.append((pair, {join_settings.ANSI: ansi, join_settings.CHAR_PADDING: pads}))
    describe = functools.cache(lambda kind: direct.describe(bucketed(columns=f"a {kind.upper()}, b INT")))
    wrong = []
    for pair, settings in random.Random(0).sample(predicted, TYPE_PAIRS) if SEEDS == 1 else predicted:
        inputs = [join_input(describe(kind), "a") for kind in pair]
        settings |= join_settings.NO_BROADCAST
        if direct.plan_join(inputs, settings) != (plan := planned(spark, inputs, settings)):
            wrong.append(f"{pair} with {settings}: {plan}")
    assert not wrong, "\n".join(wrong)


def test_every_spark_lets_a_session_set_the_harmless_settings_and_none_of_the_static_ones(spark):
    assert [name for name in join_settings.HARMLESS if not spark.conf.isModifiable(name)] == []
    assert [name for name in join_settings.STATIC if spark.conf.isModifiable(name)] == []
