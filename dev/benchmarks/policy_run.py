"""A policy's DAG over a large database, against one Spark application for the plan and one for each table with work."""

import json
from concurrent.futures import ThreadPoolExecutor

from airflow_provider_layout.submission.job import PROGRESS
from dev.benchmarks import warehouse
from dev.benchmarks.deployment import contents, deployment
from dev.benchmarks.harness import Table, data_files, expect, print_table, timed

TABLES = 300
AT_ONCE = 4
"""A policy's default `max_parallel`."""
_DAG = "# An Airflow DAG.\nfrom airflow_provider_layout.policy import policy_dag\ndag = policy_dag('nightly.yaml')\n"


def measure(workspace):
    """One run of each. The applications for all tables would take many minutes, so a sample stands for them."""
    root = workspace / "tables"
    with deployment(workspace) as site:
        warehouse.build(site.spark, "db", root, TABLES)
        with_work = [Table(f"db.t{number}", root / f"t{number}") for number in range(0, TABLES, warehouse.ONE_IN)]
        sample = with_work[:AT_ONCE]
        for table in sample:
            table.save()
        _, *digest = site.contents(sample[0].name)  # They all hold the same rows.

        def check(tables):
            files = sum(len(data_files(table.root)) for table in tables)
            expect("Files", files, len(tables) * warehouse.PARTITIONS)
            rows = site.spark.read.option("recursiveFileLookup", True).parquet(*(str(table.root) for table in tables))
            rows = rows.selectExpr("*", "int(regexp_extract(_metadata.file_path, '/p=([0-9]+)/'))")
            expect("Rows", contents(rows), (files, *(len(tables) * figure for figure in digest)))

        (site.dags / "nightly.py").write_text(_DAG)
        (site.dags / "nightly.yaml").write_text("tables:\n  db.*:\n")
        site.run("airflow", "db", "migrate")

        plan = timed(lambda: _run_dag(site, "spark", dry_run=True))
        with ThreadPoolExecutor(AT_ONCE) as pool:
            wave = timed(
                lambda: list(pool.map(lambda table: site.layout("maintain", table.name, engine="spark"), sample))
            )
        check(sample)
        for table in sample:
            table.reset()

        direct = timed(lambda: _run_dag(site, "auto"))
        check(with_work)
        idle = timed(lambda: _run_dag(site, "auto"))

    total = plan + wave * len(with_work) / AT_ONCE
    print_table(
        f"A policy for {TABLES} tables, {len(with_work)} with work, under `airflow dags test`; one run",
        ["", "Seconds", "Speed-up", "Target"],
        [
            ["**The whole DAG, with a metastore connection**", f"{direct:.1f}", f"{total / direct:.1f}x", "10x"],
            ["The same again, with nothing left to do", f"{idle:.1f}", "", ""],
            ["A Spark application for each table, extrapolated from the next two", f"{total:.0f}", "", ""],
            ["The DAG as far as its plan, on Spark", f"{plan:.1f}", "", ""],
            [f"{AT_ONCE} tables at once, each in its own application", f"{wave:.1f}", "", ""],
        ],
    )


def _run_dag(site, engine, **params):
    log = site.run("airflow", "dags", "test", "nightly", "--conf", json.dumps(params), AIRFLOW__LAYOUT__ENGINE=engine)
    expect("Whether Spark was started", PROGRESS in log, engine == "spark")
