"""`by_method.py METASTORE METHOD TABLE ARGUMENTS` prints the report. The arguments are JSON."""

import json
import sys

from airflow_provider_layout import Layout

metastore, method, table, arguments = sys.argv[1:]
report = getattr(Layout(metastore=metastore), method)(table, **json.loads(arguments))
print(json.dumps(report.to_dict()))
