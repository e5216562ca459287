"""What is true of any object store. Nothing here needs a JVM, or a cloud's library."""
