"""The `airflow-layout` command."""
