# The real runtime on one thread, with a seeded scheduler, clock and storage.
