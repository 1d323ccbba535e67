sources += files(
)
subdir('lmdb')
