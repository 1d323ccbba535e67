# Each allocation, thread and I/O call fails in turn.
