"""Iceberg tables: read from their metadata, and changed by Iceberg's own runtime."""
