"""The two Spark applications of cluster deploy mode. They are shipped with the engine, and need only PySpark.

The driver runs on the cluster, and its output never reaches the submitter. So they share a mailbox: a directory in
storage, which holds the order, the progress and the outcome. The courier tends it from the submitter's machine. It runs
under the same spark-submit with the same settings, so that the submitter needs no client or credentials of its own.
"""
