"""A spark-submit that stands in for Kubernetes. Every other call goes to the real one.

The driver runs under real Spark, apart from the submitter's processes, and its output goes to a file. As on Kubernetes,
the exit code is 0 whatever becomes of the driver.
"""

import os
import subprocess
import sys
from pathlib import Path

POD = Path(os.environ["POD_DIRECTORY"])
command = [os.environ["REAL_SPARK_SUBMIT"], *sys.argv[1:]]
master = command.index("--master") + 1
if not command[master].startswith("k8s://"):
    os.execv(command[0], command)

if (POD / "evicted").exists():
    (POD / "mode").write_text(oct(os.stat(command[-1].removeprefix("file:")).st_mode & 0o777))
else:
    command[master], command[command.index("--deploy-mode") + 1] = "local[2]", "client"
    with (POD / "log").open("w") as log:
        driver = subprocess.Popen(command, stdout=log, stderr=log, cwd=POD, start_new_session=True)
    (POD / "pid").write_text(str(driver.pid))
    driver.wait()
