"""Iceberg tables through the runtime in a Spark session."""
