"""The start of every fake spark-submit: it records the call, and gives the test's lines their words."""

import json
import os
import sys
from pathlib import Path

HERE = Path(__file__).parent
# A job in cluster deploy mode is given no files: its courier is.
FILES = {Path(word).name: Path(word) for word in sys.argv if word.endswith(".json")}
ORDER = json.loads(FILES["order.json"].read_text()) if FILES else {}
REPORT = {"operation": ORDER.get("operation"), "summary": "Done.", "warnings": []}


def finish(report=None, kind=None, cause="it broke"):
    error = kind and {"kind": kind, "table": ORDER["request"]["table"], "cause": cause, "remedy": "Mend it."}
    FILES["outcome.json"].write_text(json.dumps({"report": report, "error": error}))


with (HERE / "calls").open("a") as calls:
    print(json.dumps({"argv": sys.argv[1:], "order": ORDER, "pid": os.getpid()}), file=calls)
