"""Tables of a format that keeps its own log of snapshots: what Delta and Iceberg share."""
