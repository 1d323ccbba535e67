# Power loss, on the real command and real LMDB.
