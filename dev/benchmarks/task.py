"""What one small task costs from start to end with no JVM, against the same under spark-submit."""

import itertools
import shutil

from dev.benchmarks import repair
from dev.benchmarks.deployment import contents, deployment
from dev.benchmarks.harness import Contender, Table, expect, print_table, race

TARGET = "10x"
_NO_BROADCAST = "spark.sql.autoBroadcastJoinThreshold=-1"


def measure(workspace, repeats):
    with deployment(workspace) as site:
        table = Table("events", workspace / "tables/events")
        compact, rewrite = _compactions(site, table)
        idle, ready, joinable = _looks(site, table)
        repairs = _repairs(site)
        empty = Contender("An empty job", lambda: site.submit(_asking(table)))
        bare = Contender("A job that only starts its session", lambda: site.submit(""))
        race([rewrite, compact, idle, ready, joinable, empty, bare, *repairs], repeats, warm_up=False)
        in_airflow = _in_airflow(site, table)
    pairs = [(compact, rewrite), (idle, empty), (ready, empty), (joinable, empty), repairs]
    print_table(
        "From process start to exit, with a Thrift metastore",
        ["The command", "Seconds", "Under `spark-submit`", "Seconds", "Speed-up", "Target"],
        [
            [
                ours.name,
                f"{ours.median:.2f}",
                peer.name,
                f"{peer.median:.1f}",
                f"{peer.median / ours.median:.1f}x",
                TARGET,
            ]
            for ours, peer in pairs
        ],
    )
    print(f"\n{bare.name} takes {bare.median:.1f} s.")
    print_table("The same inside a task, without Airflow's own start; one run", ["", "Seconds"], in_airflow)


def _asking(table):
    return f"assert spark.catalog.tableExists('{table.name}')"


def _compactions(site, table):
    rows = site.spark.range(0, 20_000, 1, 20).selectExpr("id", "md5(string(id)) AS v", "id % 2 AS p")
    rows.write.partitionBy("p").option("path", str(table.root)).saveAsTable(table.name)
    table.save()
    files, *digest = site.contents(table.name)
    expect("Files before", files, 40)
    out = site.workspace / "out"
    ours = Contender(
        "`compact` of 40 small files",
        lambda: expect("Files after", site.layout("compact", table.name)["files_after"], 2),
        table.reset,
        lambda: expect("After compact", site.contents(table.name), (2, *digest)),
    )
    sparks = Contender(
        "Spark's own rewrite",
        lambda: site.submit(f"spark.table('{table.name}').coalesce(1).write.partitionBy('p').parquet('{out}')"),
        lambda: (table.reset(), shutil.rmtree(out, ignore_errors=True)),
        lambda: expect("After Spark", contents(site.spark.read.schema(rows.schema).parquet(str(out))), (2, *digest)),
    )
    return ours, sparks


def _looks(site, table):
    """They follow the compaction, and so find its table in good shape."""
    for name in ("orders", "customers"):
        rows = site.spark.range(0, 20_000, 1, 1).selectExpr("id", "md5(string(id)) AS v")
        rows.write.bucketBy(8, "id").saveAsTable(name)

    def look(name, field, expected, *words):
        return Contender(name, lambda: expect(name, site.layout(*words)[field], expected))

    join = ("orders", "customers", "--join-keys", "id", "--join-conf", _NO_BROADCAST)
    return (
        look("`compact` with nothing to do", "partitions_compacted", 0, "compact", table.name),
        look("`check-partitions`", "partitions_ready", 1, "check-partitions", table.name, "p=1"),
        look("`check-copartitioning`", "ok", True, "check-copartitioning", *join),
    )


def _repairs(site):
    """Before each turn, another day of 10 partitions lands in their one table."""
    root, days = site.workspace / "tables/landed", itertools.count(repair.PARTITIONS // repair.COUNTRIES)
    repair.land(root, range(next(days)))
    site.spark.sql(
        f"CREATE TABLE landed (id BIGINT) USING parquet PARTITIONED BY (dt DATE, c STRING) LOCATION '{root}'"
    )
    site.spark.sql(msck := "MSCK REPAIR TABLE landed")

    def contender(name, run):
        def inspect():
            expect(f"After {name}", site.spark.sql("SHOW PARTITIONS landed").count(), len(list(root.glob("dt=*/c=*"))))

        return Contender(name, run, lambda: repair.land(root, [next(days)]), inspect)

    return (
        contender(
            f"`repair` of {repair.PARTITIONS:,} partitions, {repair.COUNTRIES} of them new",
            lambda: expect("Added", site.layout("repair", "landed")["partitions_added"], repair.COUNTRIES),
        ),
        contender("`MSCK REPAIR TABLE`", lambda: site.submit(f"spark.sql('{msck}')")),
    )


def _in_airflow(site, table):
    """Each in a new Airflow process, so that it pays for its imports, its connections and its records."""
    compact, once = {"table": table.name}, {"timeout": 0, "deferrable": False, "mode": "poke"}
    join = {"tables": ["orders", "customers"], "join_keys": "id", "join_conf": dict([_NO_BROADCAST.split("=")])}
    tasks = {
        "`CompactTableOperator` on 40 small files": ("operators.CompactTableOperator", compact),
        "`CompactTableOperator` with nothing to do": ("operators.CompactTableOperator", compact),
        "`PartitionReadySensor`": ("sensors.PartitionReadySensor", compact | once | {"partitions": ["p=1"]}),
        "`CoPartitioningSensor`": ("sensors.CoPartitioningSensor", join | once),
    }
    table.reset()
    rows = [
        [name, f"{site.time_task(*task, AIRFLOW__LAYOUT__ENGINE='local').seconds:.2f}"] for name, task in tasks.items()
    ]
    expect("Files after the operator", site.contents(table.name)[0], 2)
    return rows
