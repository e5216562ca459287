"""What Airflow's provider manager reads through the entry point."""

from __future__ import annotations

from typing import Any, NamedTuple


class Option(NamedTuple):
    default: str | None
    description: str


OPTIONS = {
    "spark_conn_id": Option("spark_default", "The connection that tasks reach Spark through."),
    "metastore_conn_id": Option(
        None, "The connection, of type hive_metastore or aws, through which tasks reach tables without Spark."
    ),
    "aws_conn_id": Option(None, "The connection through which tasks reach S3 without Spark."),
    "gcp_conn_id": Option(None, "The connection through which tasks reach Google Cloud Storage without Spark."),
    "azure_conn_id": Option(None, "The connection through which tasks reach Azure Data Lake Storage without Spark."),
    "engine": Option(
        "auto",
        "Where rows are rewritten: auto, local or spark. With auto, Spark gets only what needs it or is large. With"
        " local, what needs Spark is refused.",
    ),
    "max_local_bytes": Option(
        None,
        "The most that engine auto reads or rewrites without Spark. Without it, that is 1GB if there is a Spark master"
        " or connection, and otherwise any amount.",
    ),
    "work_dir": Option(
        None, "The directory for journals, staged files and backups. Without it, they go to _layout/ beside the table."
    ),
    "keep_backups": Option("7d", "How long a change's backup is kept, and so how long the change can be undone."),
    "lease_wait": Option("90s", "How long to wait for another run on the same table to end."),
    "target_file_size": Option(
        "256MB", "The size that new files should have. A file under half of it counts as small."
    ),
    "settle_time": Option(
        "6h",
        "How old the files of Trino, Flink and other writers that commit in place must be before they are touched.",
    ),
    "reader_cache_ttl": Option(
        None,
        "The longest that any Spark application keeps a table's bucket spec in its cache. A change to the buckets of"
        " a partitioned table waits this long. Give 0s if no application outlives the change.",
    ),
}
"""The `[layout]` section of Airflow's configuration.

It repeats each argument's help and default, and a test compares them. Every Airflow process loads this module, and
importing the requests would add 45 ms to each.
"""

PAGE = "layout"
"""Where the Layout page is, under Airflow's base URL."""


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-layout",
        "name": "Layout",
        "description": "Keeps Spark tables in a Hive metastore well laid out.",
        "config": {
            "layout": {
                "description": "Defaults for the Layout provider's tasks and policies.",
                "options": {
                    name: {**option._asdict(), "type": "string", "version_added": None, "example": None}
                    for name, option in OPTIONS.items()
                },
            }
        },
        "operators": [{"integration-name": "Layout", "python-modules": ["airflow_provider_layout.operators"]}],
        "sensors": [{"integration-name": "Layout", "python-modules": ["airflow_provider_layout.sensors"]}],
        "triggers": [{"integration-name": "Layout", "python-modules": ["airflow_provider_layout.triggers"]}],
        "hooks": [{"integration-name": "Layout", "python-modules": ["airflow_provider_layout.hooks"]}],
        "extra-links": ["airflow_provider_layout.operators.links.LayoutLink"],
    }
