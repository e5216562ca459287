"""Airflow sensors, one for each check."""

from airflow_provider_layout.sensors.copartitioning import CoPartitioningSensor

__all__ = ["CoPartitioningSensor"]
