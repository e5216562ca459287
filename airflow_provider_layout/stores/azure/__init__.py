"""Azure Data Lake Storage, with or without a hierarchical namespace."""
