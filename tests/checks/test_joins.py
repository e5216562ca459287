"""Which joins shuffle, why, and what mends them. The expected sides were measured on Spark itself."""

import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.checks.spark import explain
from airflow_provider_layout.model.copartitioning import CoPartitioningRequest
from airflow_provider_layout.model.errors import InvalidArgument
from tests.checks.support import directly, filled, kinds, objections
from tests.support import data_files

COALESCE = {"spark.sql.bucketing.coalesceBucketsInJoin.enabled": "true"}
RATIO = "spark.sql.bucketing.coalesceBucketsInJoin.maxBucketRatio"
SOME_KEYS = {"spark.sql.requireAllClusterKeysForCoPartition": "false"}
HIVE = {"using": "STORED AS PARQUET"}
BY_DAY = {"using": "USING parquet PARTITIONED BY (b)"}


def of(kind):
    return {"columns": f"a {kind}, b INT"}


JOINS = {
    "same": ({}, {}, "a", {}, (0, 0), []),
    "varchar x string": (of("VARCHAR(9)"), of("STRING"), "a", {}, (0, 0), []),
    "8 x 16": ({}, {"buckets": 16}, "a", {}, (1, 0), ["count"]),
    "8 x 16 coalesced": ({}, {"buckets": 16}, "a", COALESCE, (0, 0), []),
    "8 x 40 past the ratio": ({}, {"buckets": 40}, "a", COALESCE, (1, 0), ["count"]),
    "8 x 12": ({}, {"buckets": 12}, "a", COALESCE, (1, 0), ["count"]),
    "40 x 80 at 40": ({"buckets": 40}, {"buckets": 80}, "a", {"spark.sql.shuffle.partitions": 40}, (1, 0), ["count"]),
    "40 x 80 at 200": ({"buckets": 40}, {"buckets": 80}, "a", {"spark.sql.shuffle.partitions": 200}, (1, 0), ["count"]),
    "int x bigint": ({}, of("BIGINT"), "a", {}, (1, 0), ["key_type"]),
    "date x timestamp": (of("DATE"), of("TIMESTAMP"), "a", {}, (1, 0), ["key_type"]),
    "decimals": (of("DECIMAL(9,2)"), of("DECIMAL(12,2)"), "a", {}, (1, 0), ["key_type"]),
    "char x string": (of("CHAR(9)"), of("STRING"), "a", {}, (1, 0), ["key_type"]),
    "string x int, ANSI": (of("STRING"), {}, "a", {"spark.sql.ansi.enabled": True}, (1, 1), ["key_type"]),
    "string x int": (of("STRING"), {}, "a", {"spark.sql.ansi.enabled": False}, (1, 0), ["key_type"]),
    "char x char": (of("CHAR(9)"), of("CHAR(9)"), "a", {}, (1, 1), ["key_type"] * 2),
    "Hive x Hive in Spark": (HIVE, HIVE, "a", {"spark.sql.adaptive.enabled": True}, (1, 1), ["hash_family"] * 2),
    "Hive x Spark": (HIVE, {}, "a", {}, (1, 0), ["hash_family"]),
    "(a, b) x (b, a)": ({"by": "a, b"}, {"by": "b, a"}, "a,b", {}, (0, 1), ["column_order"]),
    "more keys": ({}, {}, "a,b", {}, (1, 1), ["columns"] * 2),
    "more keys allowed": ({}, {}, "a,b", SOME_KEYS, (0, 0), []),
    "a partition key": (BY_DAY, BY_DAY, "a,b", {}, (1, 1), ["columns"] * 2),
    "a partition key allowed": (BY_DAY, BY_DAY, "a,b", SOME_KEYS, (0, 0), []),
    "fewer keys": ({"by": "a, b"}, {"by": "a, b"}, "a", {}, (1, 1), ["columns"] * 2),
    "unbucketed": ({"buckets": 0}, {}, "a", {}, (1, 0), ["not_bucketed"]),
    "bucketing off": ({}, {}, "a", {"spark.sql.sources.bucketing.enabled": False}, (1, 1), ["setting"]),
}


def shuffled(report):
    return tuple(int(side.shuffled) for side in report.sides)


@pytest.mark.parametrize("case", JOINS)
def test_the_verdict_is_sparks_and_each_shuffle_has_its_cause(layout, bucketed, case):
    left, right, keys, conf, sides, causes = JOINS[case]
    tables = [bucketed(**left), bucketed(**right, **({"copy": 1} if left == right else {}))]

    report = layout.check_copartitioning(tables, join_keys=keys, join_conf=conf, verify="metadata")

    assert (shuffled(report), report.shuffles, kinds(report), report.ok) == (sides, sum(sides), causes, not causes)


def test_keys_may_have_other_names_in_each_table(layout, bucketed):
    left, right = bucketed(), bucketed(by="`x y.z`", columns="`x y.z` INT")
    assert layout.check_copartitioning([left, right], join_keys={left: ["A"], right: ["x y.z"]}).ok


def test_a_null_safe_join_shuffles_tables_that_pass(spark, bucketed):
    """The check plans `=`, so this is its stated limit."""
    left, right = explain.key_alias(0, 0), explain.key_alias(1, 0)
    query = (
        f"EXPLAIN SELECT /*+ MERGE(l) */ * FROM (SELECT a AS {left} FROM {bucketed()}) l"
        f" JOIN (SELECT a AS {right} FROM {bucketed(copy=1)}) ON {left} %s {right}"
    )
    assert [explain.read_join(spark.sql(query % sign).first()[0]).shuffled for sign in ("=", "<=>")] == [set(), {0, 1}]


def test_only_spark_sees_that_a_predicate_contradicts_itself(spark, bucketed):
    """It then plans no join. This is the one stated difference between the observers."""
    tables = [bucketed(**BY_DAY), bucketed(buckets=6)]
    request = CoPartitioningRequest.parse({"tables": tables, "join_keys": "a", "where": "b = 1 AND b > 1"})
    assert (Layout(spark).run(request).shuffles, directly(spark, request).shuffles) == (0, 1)


def test_a_self_join_that_reuses_its_exchange_shuffles_both_sides(layout, bucketed):
    conf = {"spark.sql.adaptive.enabled": False}
    assert shuffled(layout.check_copartitioning([bucketed()] * 2, join_keys="b", join_conf=conf)) == (1, 1)


def test_of_three_tables_the_odd_one_is_named(layout, bucketed):
    tables = [bucketed(), bucketed(copy=1), bucketed(buckets=6)]
    report = layout.check_copartitioning(tables, join_keys="a")
    assert (shuffled(report), [finding.table for finding in objections(report)]) == ((0, 0, 1), tables[2:])


@pytest.mark.parametrize(
    ("query", "sides", "causes"),
    [
        ("SELECT a AS k FROM {eight} WHERE b > 0", (0, 0), []),
        ("SELECT int(bigint(a) + 1) AS k FROM {eight}", (1, 0), ["view"]),
        ("SELECT cast(a AS int) AS k FROM {wide}", (1, 0), ["view"]),
        ("SELECT a AS k FROM {six} WHERE b > 0", (1, 0), ["count"]),
    ],
)
def test_a_view_keeps_the_buckets_of_columns_that_it_does_not_compute(
    spark, layout, bucketed, name, query, sides, causes
):
    layout.needs_spark("is a view")
    tables = {"eight": bucketed(copy=1), "six": bucketed(buckets=6), "wide": bucketed(**of("BIGINT"))}
    spark.sql(f"CREATE VIEW {name} AS {query.format(**tables)}")
    report = layout.check_copartitioning([name, bucketed()], join_keys={name: "k", bucketed(): "a"})
    assert (shuffled(report), kinds(report)) == (sides, causes)


@pytest.mark.parametrize(
    ("left", "right", "keys", "settings"),
    [
        ({}, {"buckets": 16}, "a", COALESCE),
        ({}, {"buckets": 40}, "a", COALESCE | {RATIO: "5"}),
        ({}, {"copy": 1}, "a,b", SOME_KEYS),
    ],
)
def test_a_setting_is_the_remedy_where_it_would_do(layout, bucketed, left, right, keys, settings):
    tables = [bucketed(**left), bucketed(**right)]
    finding = objections(layout.check_copartitioning(tables, join_keys=keys))[0]

    assert (finding.severity, finding.settings, finding.command) == ("slow", settings, None)
    assert layout.check_copartitioning(tables, join_keys=keys, join_conf=finding.settings).ok


def test_the_smaller_table_is_the_one_to_rebucket_with_all_its_bytes(spark, layout, name):
    filled(spark, f"{name}_big", buckets=4, rows=20_000, partitions=2)
    small = filled(spark, name, buckets=6, partitions=2)

    [finding] = objections(layout.check_copartitioning([f"{name}_big", name], join_keys="a", where="p = 0"))

    assert finding.command == f"airflow-layout rebucket {name} --num-buckets 4"
    assert finding.bytes_to_rewrite == sum(path.stat().st_size for path in data_files(small))
    assert "rebucket each table to 2" in finding.remedy


def test_a_rename_is_preferred_to_a_rewrite(spark, layout, bucketed, name):
    filled(spark, name, buckets=4)
    filled(spark, f"{name}_big", buckets=8, rows=20_000)
    # With three tables, coalescing does not reach the second join.
    report = layout.check_copartitioning([name, name, f"{name}_big"], join_keys="a")
    [finding] = objections(report)
    assert (finding.command, finding.bytes_to_rewrite) == (f"airflow-layout rebucket {name}_big --num-buckets 4", 0)


@pytest.mark.parametrize(
    ("buckets", "wanted", "way"), [(12, 2, "rename"), (4, 6, "split"), (6, 4, "split"), (5, 6, "shuffle")]
)
def test_the_remedy_is_priced_as_the_rebucket_then_runs(spark, layout, name, buckets, wanted, way):
    filled(spark, name, buckets=buckets)
    filled(spark, f"{name}_big", buckets=wanted, rows=20_000)
    # With three tables, coalescing does not reach the second join.
    [finding] = objections(layout.check_copartitioning([f"{name}_big", f"{name}_big", name], join_keys="a"))

    report = layout.rebucket(finding.table, num_buckets=finding.command.split()[-1])

    assert (report.way, report.bytes_rewritten) == (way, finding.bytes_to_rewrite)
    assert ("with no shuffle" in finding.remedy, "only renames files and" in finding.remedy) == (
        way == "split",
        way == "rename",
    )


def test_types_and_hashes_that_differ_are_both_named(layout, bucketed):
    [types] = objections(layout.check_copartitioning([bucketed(), bucketed(**of("BIGINT"))], join_keys="a"))
    hive = bucketed(**HIVE)
    [hashes] = objections(layout.check_copartitioning([hive, bucketed()], join_keys="a"))

    assert f"{bucketed()}.a is int and {bucketed(**of('BIGINT'))}.a is bigint" in types.cause
    assert f"{hive} is bucketed by Hive's hash, and {bucketed()} by Spark's" in hashes.cause
    assert hashes.command == f"airflow-layout rebucket {hive} --num-buckets 8 --bucket-by a --into {hive}_bucketed"


def test_an_accepted_broadcast_passes_a_small_side_and_no_other(spark, layout, name):
    large, same, other, small = (f"{name}_{word}" for word in ("large", "same", "other", "small"))
    for table, rows, buckets in ((large, 9000, 4), (same, 9000, 4), (other, 9000, 3), (small, 1, 0)):
        writer = spark.range(0, rows, 1, 1).selectExpr("id AS a", "md5(string(id)) AS b").write
        (writer.bucketBy(buckets, "a") if buckets else writer).saveAsTable(table)

    def check(*tables, threshold="50KB"):
        conf = {"spark.sql.autoBroadcastJoinThreshold": threshold}
        return layout.check_copartitioning(tables, join_keys="a", join_conf=conf, verify="names", accept_broadcast=True)

    assert f"without a shuffle while Spark broadcasts {small};" in check(large, small).summary
    assert check(large, small, same).ok
    assert kinds(check(large, small, other)) == ["count"]
    assert kinds(check(large, small, threshold="-1")) == ["not_bucketed"]


def test_a_small_side_gets_a_note_and_leaves_the_verdict_to_the_layout(spark, layout, bucketed, name):
    filled(spark, name, buckets=8)
    tables = [name, bucketed(buckets=6)]

    small = layout.check_copartitioning(tables, join_keys="a")
    never = layout.check_copartitioning(tables, join_keys="a", join_conf={"spark.sql.autoBroadcastJoinThreshold": -1})

    assert (kinds(small), [side.broadcast for side in small.sides]) == (["count"], [False, True])
    assert [[note.table for note in r.findings if note.kind == "broadcast"] for r in (small, never)] == [tables[1:], []]


@pytest.mark.parametrize("keys", ["a", "no_such_column"])
def test_the_callers_settings_are_unchanged_afterwards(spark, layout, bucketed, keys):
    conf = COALESCE | {"spark.sql.shuffle.partitions": 7, "spark.executor.memory": "9g"}
    before = spark.sql("SET").collect()
    try:
        report = layout.check_copartitioning([bucketed(), bucketed(buckets=40)], join_keys=keys, join_conf=conf)
        assert "spark.executor.memory" in report.warnings[0]
    except InvalidArgument:
        assert keys != "a"
    assert spark.sql("SET").collect() == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"tables": ["default.only"]}, "two or more"),
        ({"tables": ["/data/a", "/data/b"]}, "directory"),
        ({"tables": ["nowhere.a", "nowhere.b"]}, "no such database"),
        ({"join_keys": ""}, "empty"),
        ({"join_keys": "c"}, "no column c"),
        ({"join_keys": {"default.other": "a"}}, "not one of the tables"),
        ({"where": "a = 1"}, "where='a = 1' is wrong"),
        ({"where": "b = 1) UNION SELECT (1"}, "is wrong"),
        ({"where": "b IN (SELECT 1)"}, "subquery"),
        ({"join_conf": {"spark.sql.shuffle.partitions": "many"}}, "join_conf is wrong"),
        ({"verify": "all"}, "not one of"),
        ({"max_skew": "0.5"}, "1 or more"),
        ({"max_skew": 2, "verify": "metadata"}, "needs the files"),
    ],
)
def test_a_wrong_argument_is_refused(layout, bucketed, arguments, said):
    with pytest.raises(InvalidArgument, match=said):
        layout.check_copartitioning(**{"tables": [bucketed(**BY_DAY), bucketed()], "join_keys": "a"} | arguments)


def test_a_table_that_is_not_there_yet_is_a_finding(layout, bucketed):
    assert kinds(layout.check_copartitioning([bucketed(), "default.later"], join_keys="a")) == ["no_table"]
