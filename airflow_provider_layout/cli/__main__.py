"""`python -m airflow_provider_layout.cli`."""

import sys

from airflow_provider_layout.cli.main import main

sys.exit(main())
