"""Airflow sensors, one for each check."""

from airflow_provider_layout.sensors.copartitioning import CoPartitioningSensor
from airflow_provider_layout.sensors.readiness import PartitionReadySensor

__all__ = ["CoPartitioningSensor", "PartitionReadySensor"]
