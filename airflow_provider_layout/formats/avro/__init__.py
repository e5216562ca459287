"""Avro container files, whose blocks are merged as bytes."""
