"""A repartition in a warm Spark, and its catch-ups, against Spark's own `CREATE TABLE AS`."""

from airflow_provider_layout import Layout
from dev.benchmarks.harness import Contender, expect, print_table, race
from dev.benchmarks.warm import Turn

_NEW = "repartitioned"
_HALVED = "p DIV 2 AS half"


def measure(site, disk, inputs, repeats):
    spark, turn = site.spark, Turn(site, disk, inputs)

    def ours():
        Layout(spark).repartition(turn.table, into=_NEW, partition_by=[_HALVED])

    def sparks(hint):
        create = f"CREATE TABLE {_NEW} USING parquet PARTITIONED BY (half)"
        return lambda: spark.sql(f"{create} AS SELECT {hint} * FROM (SELECT *, {_HALVED} FROM {turn.table})")

    def anew():
        spark.sql(f"DROP TABLE IF EXISTS {_NEW}")
        turn.prepare()

    def copied():
        anew()
        ours()

    def with_a_late_row():
        copied()
        spark.sql(f"INSERT INTO {turn.table} SELECT * FROM {turn.table} WHERE p = 0 LIMIT 1")

    def digest(rows):
        return rows.selectExpr("count(*)", "sum(hash(*))").first()

    def check():
        spark.catalog.refreshTable(_NEW)
        wanted = digest(spark.table(turn.table).selectExpr("*", _HALVED))
        expect("The rows of the new table", digest(spark.table(_NEW)), wanted)
        return {"files": len(spark.table(_NEW).inputFiles())}

    contenders = [
        Contender("**This provider**, verified", ours, anew, check),
        Contender("Spark's CREATE TABLE AS", sparks(""), anew, check),
        Contender("The same, with REBALANCE", sparks("/*+ REBALANCE(half) */"), anew, check),
        Contender("A catch-up with one late row", ours, with_a_late_row, check),
        Contender("A catch-up with nothing to do", ours, copied, check),
    ]
    race(contenders, repeats)
    print_table(
        f"{inputs.shape.name} into half as many partitions, in a warm Spark",
        ["", "Seconds", "Files"],
        [[each.name, f"{each.median:.2f}", each.facts["files"]] for each in contenders],
    )
    spark.sql(f"DROP TABLE {_NEW}")
    turn.close()
