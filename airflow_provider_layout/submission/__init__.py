"""Runs an order through spark-submit, for the hook and the command alike. It needs neither Airflow nor PySpark."""
