"""`stopwatch.py FILE COMMAND…` writes a command's seconds, its CPU seconds, and the peak bytes of its largest process.

A process starts with its parent's peak, so the benchmarks' own large process cannot be that parent.
"""

import os
import sys
import time

file, *command = sys.argv[1:]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - started
with open(file, "w") as figures:
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(seconds, usage.ru_utime + usage.ru_stime, peak, file=figures)
sys.exit(os.waitstatus_to_exitcode(status))
