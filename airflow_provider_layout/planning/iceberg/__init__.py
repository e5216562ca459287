"""Pure decisions about Iceberg tables."""
