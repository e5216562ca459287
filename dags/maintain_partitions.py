"""
### Register new partitions, and drop old ones

For a table whose directories a job writes by path. `repair` registers the new ones and names any that it must not.
`retention` drops those whose date is older than `older_than`, and moves their files to the backup. Its report's
`change_id` undoes that: `airflow-layout restore TABLE CHANGE_ID`.

It needs the connection `spark_default`. Give it a `schedule` to run it every night.
"""

from datetime import timedelta

from airflow.sdk import DAG, Param

from airflow_provider_layout.operators import DropPartitionsOperator, MsckRepairOperator

with DAG(
    dag_id="maintain_partitions",
    schedule=None,
    doc_md=__doc__,
    tags=["layout"],
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},
    params={
        "table": Param("demo.clicks", type="string", description="A table that is partitioned by date"),
        "older_than": Param("90d", type="string", description="Drop partitions whose date is older than this"),
        "dry_run": Param(False, type="boolean", description="Show the plan and write nothing"),
    },
) as dag:
    repair = MsckRepairOperator(task_id="repair", table="{{ params.table }}", dry_run="{{ params.dry_run }}")
    retention = DropPartitionsOperator(
        task_id="retention",
        table="{{ params.table }}",
        older_than="{{ params.older_than }}",
        # Files that stayed would be registered again by the next repair.
        delete_data=True,
        dry_run="{{ params.dry_run }}",
    )
    repair >> retention
