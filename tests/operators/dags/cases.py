"""The Airflow DAGs of the operators' tests."""

from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_provider_layout.operators import (
    CompactTableOperator,
    ExpireBackupsOperator,
    RecoverTableOperator,
    RestoreTableOperator,
)

RETRY_ONCE = {"retries": 1, "retry_delay": timedelta(0)}

with DAG("templated", default_args=RETRY_ONCE, params={"dry_run": False, "where": "p = 1", "days": ["a", "b"]}):
    CompactTableOperator(
        task_id="compact",
        table="db.{{ dag.dag_id }}",
        where="{{ params.where }}",
        cluster_by="{{ params.days }}",
        partitions=[{"p": "{{ 1 + 1 }}"}],
        target_file_size="{{ 2 * 64 }}MB",
        keep_backups="{{ 3 }}d",
        dry_run="{{ params.dry_run }}",
    )

with DAG("mapped"):
    CompactTableOperator.partial(task_id="compact").expand(table=["db.a", "db.b"], dry_run=[True, "False"])

with DAG("slow"):
    CompactTableOperator(task_id="compact", table="db.t", execution_timeout=timedelta(seconds=2))

with DAG("secretive"):
    CONF = {
        "spark.hadoop.fs.s3a.access.key": "literal-access",
        "spark.hadoop.fs.azure.sas.box.account": "{{ 'rendered' ~ '-sas' }}",
        "spark.my.token": "X!z",
        "spark.my.url": "https://me:{{ 'in' ~ '-a-url' }}@127.0.0.1/",
        "spark.executor.memory": "{{ 4 }}g",
    }
    CompactTableOperator(task_id="compact", table="db.t", spark_conf=CONF)
    CompactTableOperator(task_id="refused", table="db.t", work_dir="s3a://me:in-work-dir@bucket/w")
    CompactTableOperator.partial(task_id="mapped", spark_conf=CONF).expand(table=["db.t"])
    CompactTableOperator(task_id="whole", table="db.t", spark_conf="{{ dict(a_password='whole' ~ '-dict') }}")

with DAG("round_trip", params={"table": ""}):

    @task
    def change_of(report):
        return report["change_id"]

    table = "{{ params.table }}"
    compact = CompactTableOperator(task_id="compact", table=table)
    (
        RestoreTableOperator(task_id="restore", table=table, change_id=change_of(compact.output))
        >> RecoverTableOperator(task_id="recover", table=table)
        >> ExpireBackupsOperator(task_id="expire", table=table, older_than="0s")
    )
