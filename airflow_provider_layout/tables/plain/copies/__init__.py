"""Copies of a table under another name: those of `repartition`, and of `rebucket` with `into`."""
