"""Runs the benchmarks. Nothing else should be running."""

import argparse
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import compaction, harness, rebucket

IN_SHARED_SPARK = {
    "small": compaction.small,
    "medium": compaction.medium,
    "bucketed": compaction.bucketed,
    "rebucket": rebucket.measure,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=…", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(IN_SHARED_SPARK)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - IN_SHARED_SPARK.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("pyspark", "pyarrow", "duckdb", "deltalake"))
    print(f"{harness.CORES} cores, {platform.machine()}; {versions}; medians of {arguments.repeats}")
    with tempfile.TemporaryDirectory() as workspace, harness.local_spark(Path(workspace)) as spark:
        for name in arguments.names or IN_SHARED_SPARK:
            IN_SHARED_SPARK[name](spark, Path(workspace), arguments.repeats)


if __name__ == "__main__":
    main()
