"""Airflow triggers."""

from airflow_provider_layout.triggers.check import CheckTrigger

__all__ = ["CheckTrigger"]
