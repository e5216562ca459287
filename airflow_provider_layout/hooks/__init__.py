"""Airflow hooks."""

from airflow_provider_layout.hooks.layout import LayoutHook

__all__ = ["LayoutHook"]
