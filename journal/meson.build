sources += files(
  'backend.c',
  'record.c',
)
subdir('lmdb')
