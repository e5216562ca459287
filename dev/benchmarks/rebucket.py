"""Rebucketing in a warm Spark against its `repartition`, `bucketBy` and `sortBy`, and what it does for a join."""

import statistics

from airflow_provider_layout import Layout
from dev.benchmarks.harness import Contender, print_table, race, timed
from dev.benchmarks.shapes import BUCKET_KEY
from dev.benchmarks.warm import Turn

COUNTS = (8, 32, 24, 25)  # The last shares no factor with 16, so only a shuffle will do.


def measure(site, disk, inputs, repeats):
    spark, turn, reports = site.spark, Turn(site, disk, inputs), {}

    def pair(count):
        def ours():
            reports[count] = Layout(spark).rebucket(turn.table, num_buckets=count)

        def sparks():
            inputs.write_buckets(inputs.read(turn.location).repartition(count, BUCKET_KEY), count, turn.out)

        return (
            Contender("ours", ours, turn.prepare_provider, lambda: inputs.check("the provider", turn.location, count)),
            Contender("Spark", sparks, turn.prepare, lambda: inputs.check("Spark", turn.out, count)),
        )

    pairs = [pair(count) for count in COUNTS]
    race([contender for both in pairs for contender in both], repeats)
    print_table(
        f"Rebucketing {inputs.shape.files} files in {inputs.shape.buckets} sorted buckets, in a warm Spark",
        ["To", "Way", "Seconds", "Spark's seconds", "Against Spark", "MB written"],
        [
            [
                count,
                reports[count].way,
                f"{ours.median:.2f}",
                f"{sparks.median:.2f}",
                f"{sparks.median / ours.median:.1f}x",
                f"{reports[count].bytes_written / 2**20:.0f}",
            ]
            for count, (ours, sparks) in zip(COUNTS, pairs, strict=True)
        ],
    )

    turn.prepare()
    users = spark.range(0, 1_000_000).selectExpr("id AS user_id", "md5(string(id)) AS name").repartition(24, "user_id")
    users.write.bucketBy(24, "user_id").sortBy("user_id").saveAsTable("users")
    before = _join(spark, turn.table, repeats)
    Layout(spark).rebucket(turn.table, like="users")
    rows = [["16 and 24 buckets", *before], ["24 and 24 buckets", *_join(spark, turn.table, repeats)]]
    print_table("Its join with 1M users, broadcast off", ["", "Seconds", "Shuffled MB"], rows)
    turn.close()


def _join(spark, table, repeats):
    session = spark.newSession()
    session.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
    store = spark.sparkContext._jsc.sc().statusStore()

    def shuffled():
        spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
        return store.executorList(True).head().totalShuffleWrite()

    join = session.table(table).join(session.table("users"), "user_id").write.format("noop").mode("overwrite").save
    start = shuffled()
    join()
    size = shuffled() - start
    return f"{statistics.median(timed(join) for _ in range(repeats)):.2f}", f"{size / 2**20:.0f}"
