"""What runs on the Spark driver: observe, rewrite, verify, commit."""
