subdir('lmdb')
