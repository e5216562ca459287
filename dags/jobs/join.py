"""The Spark job of guarded_join: `join.py LEFT RIGHT KEY,...` joins two tables, and says how often it shuffled."""

import sys

from pyspark.sql import SparkSession


def join(spark: SparkSession, left: str, right: str, keys: str) -> str:
    joined = spark.table(left).join(spark.table(right), [key.strip() for key in keys.split(",")])
    plan = spark.sql("EXPLAIN SELECT * FROM {joined}", joined=joined).collect()[0][0]
    shuffles = plan.count("Exchange hashpartitioning")
    return f"Joined {left} and {right}: {joined.count():,} rows, {shuffles} shuffle{'' if shuffles == 1 else 's'}"


if __name__ == "__main__":
    with SparkSession.builder.enableHiveSupport().getOrCreate() as session:
        print("[layout]", join(session, *sys.argv[1:]), flush=True)
