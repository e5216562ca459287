"""JSON lines, CSV and Hive's text, whose records are merged as bytes."""
