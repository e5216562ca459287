"""The start of every fake spark-submit: it records the call, and gives the test's lines their words."""

import json
import os
import sys
from pathlib import Path

HERE = Path(__file__).parent
ORDER = json.loads(Path(sys.argv[-2]).read_text())
REPORT = {"operation": ORDER["operation"], "summary": "Done.", "warnings": []}


def finish(report=None, kind=None, cause="it broke"):
    error = kind and {"kind": kind, "table": ORDER["request"]["table"], "cause": cause, "remedy": "Mend it."}
    Path(sys.argv[-1]).write_text(json.dumps({"report": report, "error": error}))


with (HERE / "calls").open("a") as calls:
    print(json.dumps({"argv": sys.argv[1:], "order": ORDER, "pid": os.getpid()}), file=calls)
