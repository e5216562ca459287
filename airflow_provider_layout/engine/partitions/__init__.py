"""The parts that repair, add_partitions, drop_partitions and their undoing share."""
