"""Reads, rewrites and verifies ORC with no JVM."""
