"""
### A join behind a guard

Waits until two tables join without a shuffle and without missing rows, then runs the join, which prints how many
shuffles it had. The sensor's XCom is its report: each finding has its cause and its cheapest remedy.

It needs the connection `spark_default`.
"""

from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Param

from airflow_provider_layout.sensors import CoPartitioningSensor

# One dict for both tasks, so that the sensor plans the join as the job will. The example's tables are small enough to
# be broadcast, which would hide what the buckets do.
JOIN_CONF = {"spark.sql.autoBroadcastJoinThreshold": "-1"}

with DAG(
    dag_id="guarded_join",
    schedule=None,
    doc_md=__doc__,
    tags=["layout"],
    params={
        "left": Param("demo.orders", type="string"),
        "right": Param("demo.customers", type="string"),
        "join_keys": Param("customer_id", type="string", description="Columns of both tables, with commas between"),
        "on_shuffle": Param("wait", enum=["wait", "fail", "warn"], description="What to do if the join would shuffle"),
    },
) as dag:
    guard = CoPartitioningSensor(
        task_id="guard",
        tables=["{{ params.left }}", "{{ params.right }}"],
        join_keys="{{ params.join_keys }}",
        join_conf=JOIN_CONF,
        on_shuffle="{{ params.on_shuffle }}",
    )
    guard >> SparkSubmitOperator(
        task_id="join",
        application=str(Path(__file__).parent / "jobs" / "join.py"),
        application_args=["{{ params.left }}", "{{ params.right }}", "{{ params.join_keys }}"],
        conf=JOIN_CONF | {"spark.log.level": "WARN"},
    )
