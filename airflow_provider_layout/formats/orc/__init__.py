"""ORC: which of its files merge, and an adapter on pyarrow and on Spark."""
