"""HDFS, through the library hdfs-native, which needs no JVM."""

CLOSER = "layout-hdfs-close"
"""The name of a thread that may sleep in the library for half a second after its file is closed."""
