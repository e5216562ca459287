"""Delta tables. It needs the extra `delta`.

delta-rs says what a table holds, but its own writes are not used. Its `optimize` commits unverified files, and moves
the dates that Spark stored in the Julian calendar. Its commit respells a path with a letter such as `é`, so that the
old file stays beside the new one.
"""
