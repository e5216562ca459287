"""
### Compact a table

Merges a table's small files, verifies them, and swaps them in. The task's XCom is its report, whose `change_id`
undoes the run: `airflow-layout restore TABLE CHANGE_ID`.

It needs the connection `spark_default`. Give it a `schedule` to run it every night: a table in good shape is not
rewritten.
"""

from datetime import timedelta

from airflow.sdk import DAG, Param

from airflow_provider_layout.operators import CompactTableOperator

with DAG(
    dag_id="compact_table",
    schedule=None,
    doc_md=__doc__,
    tags=["layout"],
    params={
        "table": Param("demo.events", type="string", description="A table, or a directory's URI"),
        "target_file_size": Param("256MB", type="string", description="A file under half of this is small"),
        "dry_run": Param(False, type="boolean", description="Show the plan and write nothing"),
    },
) as dag:
    CompactTableOperator(
        task_id="compact",
        table="{{ params.table }}",
        target_file_size="{{ params.target_file_size }}",
        dry_run="{{ params.dry_run }}",
        retries=2,
        retry_delay=timedelta(minutes=1),
    )
