"""The Spark job of guarded_join: `join.py LEFT RIGHT KEY,...` joins two tables, and says how often it shuffled."""

import sys

from pyspark.sql import SparkSession


def main(left: str, right: str, keys: str) -> None:
    with SparkSession.builder.enableHiveSupport().getOrCreate() as spark:
        joined = spark.table(left).join(spark.table(right), [key.strip() for key in keys.split(",")])
        plan = spark.sql("EXPLAIN SELECT * FROM {joined}", joined=joined).collect()[0][0]
        shuffles = plan.count("Exchange hashpartitioning")
        print(f"[layout] Joined {left} and {right}: {joined.count():,} rows, {shuffles} shuffles", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
