"""`by_duckdb.py FILE` runs the statements in a file, one on each line, as many at once as there are cores."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb

database = duckdb.connect(config={"preserve_insertion_order": False, "autoinstall_known_extensions": False})
with open(sys.argv[1]) as statements, ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(lambda statement: database.cursor().execute(statement).close(), statements))
