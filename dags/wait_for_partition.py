"""
### Wait for a partition

Waits until a partition is registered, holds rows, and is not in the middle of a swap. Put the tasks that read it
downstream.

It needs the connection `spark_default`, of type `spark` or `spark_connect`.
"""

from airflow.sdk import DAG, Param

from airflow_provider_layout.sensors import PartitionReadySensor

with DAG(
    dag_id="wait_for_partition",
    schedule=None,
    doc_md=__doc__,
    tags=["layout"],
    params={
        "table": Param("demo.events", type="string"),
        "partition": Param("dt=2024-01-01", type="string", description="In full or in part: dt=2024-01-01/country=RO"),
    },
) as dag:
    PartitionReadySensor(task_id="ready", table="{{ params.table }}", partitions=["{{ params.partition }}"])
