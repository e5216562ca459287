"""
### Register new partitions, and drop old ones

For a table whose directories a job writes by path. `repair` registers the new ones and names any that it must not.
`ready` waits until the day's partition is complete, so that nothing is dropped while no new data arrives.
`retention` drops those whose date is older than `older_than`, and moves their files to the backup. Its report's
`change_id` undoes that: `airflow-layout restore TABLE CHANGE_ID`.

It needs the connection `spark_default`. Give it a `schedule` to run it every night.
"""

from datetime import timedelta

from airflow.sdk import DAG, Param

from airflow_provider_layout.operators import DropPartitionsOperator, MsckRepairOperator
from airflow_provider_layout.sensors import PartitionReadySensor

with DAG(
    dag_id="maintain_partitions",
    schedule=None,
    doc_md=__doc__,
    tags=["layout"],
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},
    params={
        "table": Param("demo.clicks", type="string", description="A table that is partitioned by the date dt"),
        "day": Param(None, type=["null", "string"], format="date", description="The dt to wait for; today if empty"),
        "older_than": Param("90d", type="string", description="Drop partitions whose date is older than this"),
        "dry_run": Param(False, type="boolean", description="Show the plan and write nothing"),
    },
) as dag:
    repair = MsckRepairOperator(task_id="repair", table="{{ params.table }}", dry_run="{{ params.dry_run }}")
    ready = PartitionReadySensor(
        task_id="ready",
        table="{{ params.table }}",
        partitions=[{"dt": "{{ params.day or macros.datetime.now().date() }}"}],
        success_file="_SUCCESS",
    )
    retention = DropPartitionsOperator(
        task_id="retention",
        table="{{ params.table }}",
        older_than="{{ params.older_than }}",
        # Files that stayed would be registered again by the next repair.
        delete_data=True,
        dry_run="{{ params.dry_run }}",
    )
    repair >> ready >> retention
