"""Iceberg tables, reached through the catalog that owns them."""
